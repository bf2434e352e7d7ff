"""Writes tests/fixtures/ledger-v<format>.sqlite from made-up logs: `python tests/store/make_ledger.py`.

Once a format is released its file stays as it is, since every later version must open it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS))

from transcripts import claude_log, codex_log, counts, growing, reply, token_count, usage  # noqa: E402

from turnmeter.store.ledger.schema import FORMAT_VERSION  # noqa: E402


def main():
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        variables = {"HOME": folder, "USERPROFILE": folder, "TURNMETER_HOME": str(home / "turnmeter")}
        variables["SYSTEMROOT"] = os.environ.get("SYSTEMROOT", "")

        def turnmeter(*arguments):
            subprocess.run([sys.executable, "-m", "turnmeter", *arguments], env=variables, check=True)

        # 24,000 written at 6.25, 42,000 read at 0.50 and 300 out at 25: $0.1785. Its fork adds $0.0005.
        claude_log(home, "main", steps := growing(3))
        claude_log(home, "main-fork", [*steps, reply("fork", usage(100), 90)])
        # A call that stays when its log is rewritten without it: $0.001.
        claude_log(home, "rewritten", [reply("rewritten", usage(200))])
        claude_log(home, "forgotten", [reply("forgotten", usage(999))])
        # 800 in at 2.50, 200 read at 0.25 and 10 out at 15: $0.0022.
        codex_log(home, "codex", [token_count(5, counts(1000, 200, 10), counts(1000, 200, 10))])
        turnmeter("ledger", "forget", "--session", "forgotten", "--yes")
        claude_log(home, "rewritten", [{"type": "summary"}])
        turnmeter("tasks", "mark", "fix-login", "--session", "codex", "--success")
        shutil.copyfile(home / "turnmeter/ledger.sqlite", TESTS / f"fixtures/ledger-v{FORMAT_VERSION}.sqlite")


if __name__ == "__main__":
    main()
