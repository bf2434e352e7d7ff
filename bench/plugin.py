"""Times what the plugin adds to a step of the real Claude Code, against the stand-in.

    python bench/plugin.py [--rounds N]

A step lasts from one request to the next. Two clients take turns, one with the plugin and one without, so
that the machine's load weighs on both alike. Everything runs in a scratch home.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median, quantiles

sys.path.append(str(Path(__file__).parents[1] / "tests"))
sys.path.append(str(Path(__file__).parents[1] / "examples"))

from claude_session import ClaudeSession
from standin import ToolUse

LINES = {"short": 5, "long": 500}
STEPS = 4  # in each prompt


def step_times(session: ClaudeSession, size: str) -> list[float]:
    """In milliseconds."""
    session.prompt("Run it", *[ToolUse("Bash", {"command": f"sh run.sh {size}"})] * STEPS)
    return [1000 * (later - earlier) for earlier, later in pairwise(session.model.times[-STEPS - 1 :])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=scratch, TURNMETER_HOME=f"{scratch}/own", ANTHROPIC_API_KEY="dummy")
        (project := home / "project").mkdir()
        (project / "run.sh").write_text('cat "$1"')
        (policy := home / "policy.toml").write_text("shorten_results = 2000\ntrim = true")
        turnmeter = [sys.executable, "-m", "turnmeter", "plugin"]
        for size, lines in LINES.items():
            (project / size).write_text(
                "".join(f"compiled module {n} of the shop in 12 ms\n" for n in range(lines))
            )
            with (
                ClaudeSession(project, can_idle=False) as without,
                ClaudeSession(project, can_idle=False) as treated,
            ):
                step_times(without, size)
                install = ["install", "--yes", "--holdout", "0", "--policy", str(policy)]
                subprocess.run([*turnmeter, *install], check=True, capture_output=True)
                step_times(treated, size)
                pairs = [(step_times(without, size), step_times(treated, size)) for _ in range(rounds)]
            subprocess.run([*turnmeter, "uninstall", "--yes"], check=True, capture_output=True)
            report(size, [pair for before, after in pairs for pair in zip(before, after, strict=True)])


def report(size: str, pairs: list[tuple[float, float]]) -> None:
    low, middle, high = quantiles(after - before for before, after in pairs)
    plain = median(before for before, _ in pairs)
    print(
        f"{size} result: {plain:.0f} ms a step; the plugin adds {middle:+.1f} ms ({low:+.0f} to {high:+.0f})"
    )


if __name__ == "__main__":
    main()
