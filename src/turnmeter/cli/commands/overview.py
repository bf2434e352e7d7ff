import re

import click

from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.common import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.ingest.discovery import places_of
from turnmeter.ingest.formats import SOURCES
from turnmeter.query.selection import Scope, Selection
from turnmeter.render.terminal.overview import draw_nothing_found, draw_overview
from turnmeter.reports.advice.options import InForce
from turnmeter.reports.overview import overview
from turnmeter.reports.recent import recent_if_long
from turnmeter.store.inputs import Inputs


@click.command("overview")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output) -> None:
    """The trend and where the money went; also plain `turnmeter`."""
    with inputs.store() as store:
        result = overview(store, recent_if_long(store, scope), lambda: _in_force(inputs))
        is_empty = not result.sessions and not inputs.paths and not any(store.tallies(Selection()))
        empty = "" if result.sessions else why_empty(store, scope)

    def draw() -> str:
        if is_empty:
            return draw_nothing_found(
                [*(x for source in SOURCES for x in places_of(source)), *inputs.extra_folders]
            )
        return draw_overview(result, _same_data(inputs)) if result.sessions else empty or "No calls."

    output.emit(result, result.rows, draw)


def _in_force(inputs: Inputs) -> InForce:
    from turnmeter.clients.in_force import in_force_for  # a long history gets no advice here

    return in_force_for(inputs)


def _same_data(inputs: Inputs) -> str:
    """A path is repeated only if it is short, and no shell needs it quoted."""
    if not inputs.paths:
        return " --demo" * inputs.demo
    is_plain = len(inputs.paths) == 1 and re.fullmatch(r"[\w.][\w./-]{0,15}", inputs.paths[0], re.ASCII)
    return f" {inputs.paths[0]}" if is_plain else " PATH"
