"""Results go to stdout as a drawing, JSON or CSV. Notices go to stderr."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import click
from msgspec import json

from turnmeter.views import text
from turnmeter.views.table import Row, as_csv


class Output(NamedTuple):
    format: str  # text, json or csv

    def emit(self, result: Mapping[str, Any], rows: Sequence[Row], draw: Callable[[], str]) -> None:
        """`rows` is the part of the result that makes sense as CSV."""
        if self.format == "json":
            click.echo(json.format(json.encode(result)))
        elif self.format == "csv":
            click.echo(as_csv(rows), nl=False)
            for note in result.get("notes", ()):
                notice(note)
        else:
            click.echo(draw())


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
