import click

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.output import Output, output_options
from turnmeter.render.terminal.sources import draw_sources
from turnmeter.store.ledger.inventory import inventory


@click.command("sources")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path())
@click.option("--demo", is_flag=True, help="Use made-up sessions.")
@output_options
def command(output: Output, paths: tuple[str, ...], demo: bool) -> None:
    """What was found and where, what was skipped, and why."""
    with inputs_of(paths, demo).ledger() as ledger:
        result = inventory(ledger)
    output.emit(result, result.rows, lambda: draw_sources(result))
