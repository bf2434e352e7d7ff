from datetime import UTC

import click
from msgspec.structs import replace

from turnmeter.analysis.reconcile import reconcile
from turnmeter.analysis.selection import Scope
from turnmeter.cli.inputs import Inputs
from turnmeter.cli.options import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.sources.statements import read_statement
from turnmeter.views.reconcile import draw_reconciliation


@click.command("reconcile")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, file: str) -> None:
    """Show what a provider billed that the logs do not account for.

    FILE is a usage or cost report from Anthropic or OpenAI: their API's JSON, or their console's CSV.
    Its days are UTC, and so are --since and --until here.
    """
    statement = read_statement(file)
    selection = scope.selection
    since, until = (
        time and selection.local(time).replace(tzinfo=UTC).timestamp()
        for time in (selection.since, selection.until)
    )
    scope = replace(scope, selection=replace(selection, since=since, until=until, zone=UTC))
    with inputs.books() as books:
        result = reconcile(books, scope, statement)
    output.emit(result._asdict(), result.rows, lambda: draw_reconciliation(result))
