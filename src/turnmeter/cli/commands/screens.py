import click

from turnmeter.cli.options.common import by_option, input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.query.dimensions import OF_CALLS
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.screens import draw_screens
from turnmeter.reports.images.screens import DEFAULT_GROUPS, screens
from turnmeter.store.inputs import Inputs


@click.command("screens")
@by_option(OF_CALLS, default=",".join(DEFAULT_GROUPS))
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, by: tuple[str, ...]) -> None:
    """What screenshots cost, and whether they hit the cache.

    \b
      turnmeter screens --since 7d
      turnmeter screens --by config
    """
    with inputs.store() as store:
        result = screens(store, scope, by)
    output.emit(result, result.rows, lambda: draw_screens(result, by))
