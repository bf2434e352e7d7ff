from datetime import UTC

import click
from msgspec.structs import replace

from turnmeter.cli.options.common import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.ingest.formats.statements import read_statement
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.reconcile import draw_reconciliation
from turnmeter.reports.reconcile import reconcile
from turnmeter.store.inputs import Inputs


@click.command("reconcile")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, file: str) -> None:
    """Show what a provider billed that the logs do not account for.

    FILE is a usage or cost report from Anthropic, OpenAI or OpenRouter: the API's JSON, or the console's CSV.
    Its days are UTC, and so are --since and --until here.
    """
    statement = read_statement(file)
    selection = scope.selection
    since, until = (
        time and selection.local(time).replace(tzinfo=UTC).timestamp()
        for time in (selection.since, selection.until)
    )
    scope = replace(scope, selection=replace(selection, since=since, until=until, zone=UTC))
    with inputs.store() as store:
        result = reconcile(store, scope, statement)
    output.emit(result, result.rows, lambda: draw_reconciliation(result))
