import os

import click
from msgspec.structs import replace

from turnmeter.cli.options.common import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.session import draw_session
from turnmeter.reports.results import cells_of
from turnmeter.reports.timeline import choose_session, timeline
from turnmeter.store.inputs import Inputs


@click.command("session", options_metavar="[OPTIONS] [ID]")
@click.option("--follow", "-f", is_flag=True, help="Keep watching it, with the price of its next call.")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, follow: bool) -> None:
    """One session's context, call by call. The default is the latest.

    \b
      turnmeter session
      turnmeter session 1e0a84da
      turnmeter session --follow --agent codex
    """
    first = inputs.paths[0] if inputs.paths else ""
    if first and not os.path.exists(first) and "://" not in first:
        inputs = replace(inputs, paths=inputs.paths[1:])
        scope = replace(scope, selection=scope.selection.where(session=(first,)))
    if follow:
        from turnmeter.cli.follow import follow_session

        return follow_session(inputs, scope, output)
    with inputs.store() as store:
        session = timeline(store, scope, choose_session(store, scope))
    rows = [
        {"thread": thread.thread, **{key: value for key, value in cells_of(call).items() if key != "kinds"}}
        for thread in session.threads
        for call in thread.calls
    ]
    return output.emit(session, rows, lambda: draw_session(session))
