"""The inputs of a command, with progress and notices on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

import click

from turnmeter.cli.output import notice
from turnmeter.render.terminal import text
from turnmeter.settings import load_settings
from turnmeter.store.inputs import Inputs, Listener

_PATIENCE_SECONDS: Final = 0.4
_REDRAW_SECONDS: Final = 0.1


class Terminal(Listener):
    skipped_records = 0

    def skipped(self, records: int) -> None:
        self.skipped_records += records

    def notice(self, message: str) -> None:
        notice(message)

    @contextmanager
    def progress(self) -> Iterator[Callable[[int, int], None]]:
        """A bar, once the work has taken long enough to need one."""
        due = time.monotonic() + _PATIENCE_SECONDS if sys.stderr.isatty() else float("inf")
        shown = ""

        def show(done: int, total: int) -> None:
            nonlocal due, shown
            if time.monotonic() >= due:
                due = time.monotonic() + _REDRAW_SECONDS
                shown = f"Reading logs {text.bar(done / total, 24)} {done >> 20:,} of {total >> 20:,} MB"
                click.echo(f"\r{shown}", err=True, nl=False)

        try:
            yield show
        finally:
            if shown:
                click.echo(f"\r{' ' * len(shown)}\r", err=True, nl=False)


TERMINAL: Final = Terminal()


def inputs_of(paths: tuple[str, ...] = (), demo: bool = False, spark: str | None = None) -> Inputs:
    return Inputs(paths, demo, load_settings().logs, spark, TERMINAL)
