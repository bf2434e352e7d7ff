"""Times `turnmeter statusline` beside `ccusage statusline` on a made-up transcript of 100 MB, then `report`.

    python bench/statusline.py [PATH_OF_CCUSAGE]

Each run is a new process, as under Claude Code, in a scratch home with only this transcript. Not for Windows.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from statistics import median

SESSION = "00000000-0000-4000-8000-000000000000"
MODEL = "claude-opus-5"
RESULT = "    total = sum(line.price for line in order.lines)\n" * 120
STEP_USD = (3000 * 6.25 + 150_000 * 0.5 + 300 * 25) / 1e6


class Transcript:
    def __init__(self, home):
        self.path = home / ".claude" / "projects" / "-code-shop" / f"{SESSION}.jsonl"
        self.path.parent.mkdir(parents=True)
        self.steps = 0

    def add_step(self):
        """A reply of two lines, and a result that is logged twice over, as Claude Code logs it."""
        self.steps += 1
        name = f"{self.steps:024}"
        usage = {"input_tokens": 0, "cache_creation_input_tokens": 3000, "cache_read_input_tokens": 150_000}
        reply = {
            "id": f"msg_{name}",
            "model": MODEL,
            "stop_reason": "tool_use",
            "usage": usage | {"output_tokens": 300},
        }
        blocks = [
            {"type": "text", "text": "Reading."},
            {"type": "tool_use", "id": name, "name": "Read", "input": {}},
        ]
        lines = [
            {"type": "assistant", "requestId": f"req_{name}", "message": reply | {"content": [x]}}
            for x in blocks
        ]
        content = [{"type": "tool_result", "tool_use_id": name, "content": RESULT}]
        lines.append(
            {"type": "user", "message": {"role": "user", "content": content}, "toolUseResult": RESULT}
        )
        stamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        header = {"isSidechain": False, "sessionId": SESSION, "version": "2.1.200", "timestamp": stamp}
        with self.path.open("a") as file:
            for number, line in enumerate(lines):
                print(
                    json.dumps(header | line | {"uuid": f"{name}-{number}"}, separators=(",", ":")), file=file
                )


def measure(home, ccusage, megabytes, runs):
    transcript = Transcript(home)
    while not transcript.steps or transcript.path.stat().st_size < megabytes * 10**6:
        transcript.add_step()
    sent = {"session_id": SESSION, "transcript_path": str(transcript.path), "cwd": "/code/shop"}
    sent |= {
        "model": {"id": MODEL, "display_name": "Opus 5"},
        "workspace": {"current_dir": "/code/shop", "project_dir": "/code/shop"},
    }
    places = dict.fromkeys(("HOME", "TMPDIR"), str(home))
    places["TURNMETER_HOME"] = str(home / "turnmeter")
    environment = places | {x: os.environ[x] for x in ("PATH", "PYTHONPATH") if x in os.environ}

    def run(command):
        done = subprocess.run(
            command, input=json.dumps(sent).encode(), env=environment, capture_output=True, check=True
        )
        assert not done.stderr, done.stderr
        return done.stdout

    def timed(command, copies=1):
        """Until the last copy ends, and the processor time of one."""
        start, used = time.perf_counter(), sum(getrusage(RUSAGE_CHILDREN)[:2])
        with ThreadPoolExecutor(copies) as pool:
            list(pool.map(run, [command] * copies))
        return 1000 * (time.perf_counter() - start), 1000 * (
            sum(getrusage(RUSAGE_CHILDREN)[:2]) - used
        ) / copies

    def row(title, repeats=1, steps=0, copies=1):
        times = {name: [] for name in tools}
        for _ in range(repeats):
            for _ in range(steps):
                transcript.add_step()
            for name, command in tools.items():
                times[name].append(timed(command, copies))
        cells = ""
        for results in times.values():
            elapsed, used = zip(*results, strict=True)
            cells += f"{min(elapsed):,.0f} / {median(elapsed):,.0f} / {median(used):,.0f}".rjust(26)
        print(f"{title:14}{cells}")

    ours = [sys.executable, "-P", "-m", "turnmeter", "statusline"]
    tools = {"turnmeter": ours} | ({"ccusage": [ccusage, "statusline"]} if ccusage else {})
    print(f"{transcript.path.stat().st_size / 1e6:.0f} MB, {transcript.steps:,} calls")
    print("Milliseconds: fastest / median / median processor time\n")
    print(" " * 14 + "".join(f"{name:>26}" for name in tools))
    row("first sight")
    refreshes = next(n for n in count(2) if not json.loads(run([*ours, "--json"]))["unread_share"])
    row("nothing new", runs)
    row("one new step", runs, steps=1)
    row("20 at once", steps=1, copies=20)
    tools = {"turnmeter": [*ours[:-1], "report"]}
    shutil.rmtree(home / "turnmeter")
    row("first report")
    row("report again", runs)
    row("after a step", runs, steps=1)
    cost = json.loads(run([*ours, "--json"]))["session_usd"]
    print(f"\nturnmeter had read it all after {refreshes} refreshes.")
    print(f"Its session cost is ${cost:,.4f}; by hand it is ${transcript.steps * STEP_USD:,.4f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ccusage", nargs="?", type=os.path.abspath)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--runs", type=int, default=21)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), **vars(parser.parse_args()))
