"""Times turnmeter beside ccusage and kvleak, in one run, on the same logs.

    python bench/peers.py HOME [--runs N] [--no-kvleak] [--analyses COMMAND...]

HOME is a folder laid out as a home, with logs in .claude/projects. It is not changed: the session that
grows is a copy. The peers are installed into bench/.peers from their packages, which needs npm.
"""

import argparse
import compileall
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median

import turnmeter

PEERS = Path(__file__).parent / ".peers"
CCUSAGE = "20.0.24"
KVLEAK = "0.12.*"
ANALYSES = ("overview", "profile", "cache", "screens", "tasks", "whatif --ttl 1h", "advise --since 2000-01")
TURNMETER = [str(Path(sys.executable).with_name("turnmeter"))]


def install_ccusage():
    package = f"@ccusage/ccusage-{sys.platform}-{'x64' if platform.machine() == 'x86_64' else 'arm64'}"
    program = PEERS / "node_modules" / package / "bin" / "ccusage"
    if not program.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", PEERS, f"{package}@{CCUSAGE}"], check=True)
        program.chmod(0o755)
    return program


def install_kvleak():
    program = PEERS / "venv" / "bin" / "kvleak"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / "venv"], check=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", f"kvleak=={KVLEAK}"], check=True)
    return program


class Bench:
    def __init__(self, logs, scratch):
        self.ledger = scratch / "turnmeter"
        projects = scratch / ".claude" / "projects"
        shutil.copytree(logs / ".claude" / "projects", projects, copy_function=link_or_copy)
        self.files = list(projects.rglob("*.jsonl"))
        self.environment = {
            "HOME": str(scratch),
            "TURNMETER_HOME": str(self.ledger),
            "PATH": os.environ["PATH"],
        }

    def start(self, command):
        return subprocess.Popen(
            command, env=self.environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def seconds(self, command, before=None):
        if before:
            before()
        started = time.perf_counter()
        if self.start(command).wait():
            sys.exit(f"{command} failed")
        return time.perf_counter() - started

    def clear(self):
        shutil.rmtree(self.ledger, ignore_errors=True)

    def grow(self):
        """Adds one call to the largest session."""
        path = max(self.files, key=lambda path: path.stat().st_size)
        content = path.read_bytes()
        last = next(line for line in reversed(content.splitlines()) if b'"type":"assistant"' in line)
        path.unlink()  # it may be a link to the user's file
        path.write_bytes(content + last.replace(b'"msg_', b'"msg_%d' % time.time_ns()) + b"\n")

    def add_session(self):
        """Copies a session of middling size under new ids."""
        sessions = sorted((x for x in self.files if x.parent.parent.name == "projects"), key=os.path.getsize)
        path, name = sessions[len(sessions) // 2], str(uuid.uuid4())
        content = path.read_bytes().replace(path.stem.encode(), name.encode())
        content = re.sub(rb'("(?:msg_|req_)|[uU]uid":")', rb"\g<1>" + name[:8].encode(), content)
        path.with_name(f"{name}.jsonl").write_bytes(content)

    def peak_megabytes(self, command):
        """The resident memory of all its processes together. Linux only."""
        process, peak = self.start(command), 0
        while process.poll() is None:
            try:
                children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                pages = sum(
                    int(Path(f"/proc/{x}/statm").read_text().split()[1]) for x in (process.pid, *children)
                )
                peak = max(peak, pages * os.sysconf("SC_PAGE_SIZE"))
            except OSError:
                pass
            time.sleep(0.01)
        return peak >> 20


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-kvleak", action="store_true")
    parser.add_argument("--analyses", nargs="*", default=ANALYSES, metavar="COMMAND")
    options = parser.parse_args()
    compileall.compile_dir(Path(turnmeter.__file__).parent, quiet=1)
    ccusage = [install_ccusage(), "daily", "--offline", "--json"]
    kvleak = None if options.no_kvleak else [install_kvleak(), "tune", "--since", "2000-01-01"]
    with tempfile.TemporaryDirectory() as scratch:
        bench, report = Bench(options.home, Path(scratch)), [*TURNMETER, "report", "--json"]
        jobs = {
            "ccusage daily": (ccusage, None),
            "report, first run": (report, bench.clear),
            "report, later": (report, None),
            "report, after a session grew": (report, bench.grow),
        }
        for name in options.analyses:
            command = [*TURNMETER, *name.split(), "--json"]
            jobs[f"{name}, first run"] = command, None
            jobs[f"{name}, after a new session"] = command, bench.add_session
        bench.seconds(ccusage)  # brings the files into the page cache
        # Round by round, so that a busy moment costs every job alike.
        rounds = [{name: bench.seconds(*job) for name, job in jobs.items()} for _ in range(options.runs)]
        megabytes = sum(path.stat().st_size for path in bench.files) / 1e6
        seconds = {name: median(times[name] for times in rounds) for name in jobs}
        print(f"{len(bench.files):,} files, {megabytes:,.0f} MB, {os.cpu_count()} cores")
        for name, taken in seconds.items():
            print(f"{name:46} {taken:6.2f} s {taken / seconds['ccusage daily']:6.2f} × ccusage")
        if kvleak:
            taken = bench.seconds(kvleak)
            ratios = ", ".join(
                f"{taken / seconds[name]:.1f} × {name}" for name in seconds if name.startswith("advise")
            )
            print(f"{'kvleak tune':46} {taken:6.2f} s   {ratios}")
        bench.clear()
        print(f"First run: {bench.peak_megabytes(report)} MB of memory; ", end="")
        print(f"ledger: {(bench.ledger / 'ledger.sqlite').stat().st_size >> 20} MB")


if __name__ == "__main__":
    main()
