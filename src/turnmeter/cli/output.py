"""Results go to stdout as a drawing, JSON or CSV. Notices go to stderr."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import click
from msgspec import json

from turnmeter.query.disk_rows import DiskRows
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Row, write_csv


class Output(NamedTuple):
    format: str  # text, json or csv

    def emit(
        self, result: Mapping[str, Any], rows: Sequence[Row] | DiskRows, draw: Callable[[], str]
    ) -> None:
        """`rows` is the part of the result that makes sense as CSV."""
        if self.format == "json":
            _print_json(result)
        elif self.format == "csv":
            write_csv(rows, sys.stdout)
            for note in result.get("notes", ()):
                notice(note)
        else:
            click.echo(draw())


def _print_json(result: Mapping[str, Any]) -> None:
    rows = result.get("rows", [])
    if not isinstance(rows, DiskRows):
        click.echo(json.format(json.encode(result)))
        return
    others = json.format(json.encode({key: value for key, value in result.items() if key != "rows"}))
    write = sys.stdout.buffer.write
    write(b'{\n  "rows": [')
    for number, row in enumerate(rows):
        write((b",\n    " if number else b"\n    ") + json.encode(row))
    click.echo(b"\n  ]," + others.removeprefix(b"{"))


def notice(message: object) -> None:
    click.echo(text.style(text.safe(message), fg="yellow"), err=True)


def output_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds --json and --csv, and passes the command an `output`."""

    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
    @functools.wraps(function)
    def command(as_json: bool, as_csv: bool, **options: Any) -> None:
        if as_json and as_csv:
            raise click.UsageError("Choose one of --json and --csv.")
        function(output=Output("json" if as_json else "csv" if as_csv else "text"), **options)

    return command
