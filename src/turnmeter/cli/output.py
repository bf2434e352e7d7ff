"""Results go to stdout as a drawing, JSON or CSV. Notices go to stderr."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Final, NamedTuple

import click
from msgspec import Struct, json

from turnmeter.query.disk_rows import DiskRows
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import write_csv
from turnmeter.reports.results import Row, as_json, cells_of


class Output(NamedTuple):
    format: str  # text, json or csv

    def emit(
        self,
        result: Struct | Mapping[str, Any],
        rows: Sequence[Row[Struct] | Struct | Mapping[str, Any]] | DiskRows,
        draw: Callable[[], str],
    ) -> None:
        """`rows` is the part of the result that makes sense as CSV."""
        if self.format == "json" and isinstance(rows, DiskRows):
            _stream_json(rows, cells_of(result))
        elif self.format == "json":
            click.echo(json.format(as_json(result)))
        elif self.format == "csv":
            write_csv(rows if isinstance(rows, DiskRows) else list(map(cells_of, rows)), sys.stdout)
            notices(cells_of(result).get("notes", ()))
        else:
            click.echo(draw())


def _stream_json(rows: DiskRows, result: Mapping[str, Any]) -> None:
    others = json.format(as_json({key: value for key, value in result.items() if key != "rows"}))
    write = sys.stdout.buffer.write
    write(b'{\n  "rows": [')
    for number, row in enumerate(rows):
        write((b",\n    " if number else b"\n    ") + json.encode(row))
    click.echo(b"\n  ]," + others.removeprefix(b"{"))


def notice(message: object) -> None:
    click.echo(text.style(text.safe(message), fg="yellow"), err=True)


@contextmanager
def waiting(message: str) -> Iterator[None]:
    """Shows a line on a terminal while the work runs, and then takes it away."""
    shown = message if sys.stderr.isatty() else ""
    click.echo(shown, err=True, nl=False)
    try:
        yield
    finally:
        click.echo(shown and f"\r{' ' * len(shown)}\r", err=True, nl=False)


def notices(notes: Iterable[str]) -> None:
    for note in text.folded(notes):
        notice(note)


notes_option: Final = click.option(
    "--notes",
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, param, given: text.SHOWS_ALL_NOTES.set(given),
    help="Show the minor notes too.",
)


def output_options(function: Callable[..., None]) -> Callable[..., None]:
    """Adds --json, --csv and --notes, and passes the command an `output`."""

    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
    @notes_option
    @functools.wraps(function)
    def command(as_json: bool, as_csv: bool, **options: Any) -> None:
        if as_json and as_csv:
            raise click.UsageError("Choose one of --json and --csv.")
        function(output=Output("json" if as_json else "csv" if as_csv else "text"), **options)

    return command
