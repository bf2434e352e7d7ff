"""What the examples share: a metered client for each run, and the `turnmeter` command on what it recorded."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import anthropic
from standin import Clock, StandIn

import turnmeter


class Harness:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options

    @contextmanager
    def run(self, task: str, config: str, script) -> Iterator[tuple]:
        """Yields a client and an attempt. Each run has a folder of its own, so your ledger stays as it is."""
        os.environ["TURNMETER_HOME"] = str(self.folder / config)
        with ExitStack() as stack:
            place = {}
            if not self.options.live:
                provider = stack.enter_context(StandIn(script, Clock(time.time())))
                place = {"base_url": provider.url, "api_key": "none"}
            client = stack.enter_context(turnmeter.meter(anthropic.Anthropic(**place)))
            yield client, stack.enter_context(turnmeter.task(task, config=config, budget_usd=15))

    def show(self, command: str) -> None:
        print(f"\n$ turnmeter {command}\n{self._output(command)}", end="")

    def predicted(self, arguments: str) -> float:
        return json.loads(self._output(f"whatif {arguments} --json"))["replayed_usd"]

    def _output(self, command: str) -> str:
        environment = os.environ | {"TURNMETER_HOME": str(self.folder / "home"), "PYTHONUTF8": "1"}
        return subprocess.run(
            [sys.executable, "-m", "turnmeter", *command.split()],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            check=True,
        ).stdout


@contextmanager
def started(parser: argparse.ArgumentParser) -> Iterator[Harness]:
    parser.add_argument("--live", action="store_true", help="call the real API with your key, at its prices")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the recordings")
    options = parser.parse_args()
    sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows cannot otherwise take the tables' lines
    if options.live and not os.environ.get("ANTHROPIC_API_KEY"):
        parser.error("--live needs ANTHROPIC_API_KEY")
    if options.keep and options.keep.exists() and any(options.keep.iterdir()):
        parser.error(f"{options.keep} is not empty")
    if not options.live:
        print("No live API is called: a scripted model answers from a stand-in provider on loopback.")
    with TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        yield Harness(folder, options)


def print_gaps(rows: dict[str, tuple[float, float]]) -> None:
    print(f"\n{'run':<14}{'predicted':>10}{'measured':>10}{'gap':>8}")
    for name, (predicted, measured) in rows.items():
        print(f"{name:<14}{f'${predicted:.4f}':>10}{f'${measured:.4f}':>10}{predicted / measured - 1:>+8.1%}")
