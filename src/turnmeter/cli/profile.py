import click

from turnmeter.analysis.profile import GROUPS, profile
from turnmeter.analysis.report import grand_total
from turnmeter.analysis.selection import Scope
from turnmeter.cli.inputs import Inputs
from turnmeter.cli.options import by_option, input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.views.profile import draw_profile


@click.command("profile")
@by_option(GROUPS, default="kind")
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="Rows to draw.")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, by: tuple[str, ...], top: int) -> None:
    """Which content carried the cost.

    \b
      turnmeter profile --by tool,target
      turnmeter profile --by server --since 7d
    """
    with inputs.books() as books:
        notes = grand_total(books, scope).notes()
        result = profile(books, scope, by).figures() | {"notes": notes}
    output.emit(
        result, result["rows"], lambda: draw_profile(result, by, top) if result["rows"] else "No calls."
    )
