from pathlib import Path

import click
from click.core import ParameterSource

from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.common import by_option, dimension_filters, input_options
from turnmeter.cli.options.sharing import FILE, anonymize_option, anonymized, created, spare_inputs
from turnmeter.cli.output import Output, notices, output_options
from turnmeter.query.dimensions import OF_CALLS, OF_CONTENT
from turnmeter.query.selection import Scope
from turnmeter.render.exports.speedscope import speedscope
from turnmeter.render.terminal.profile import draw_profile
from turnmeter.reports.page.flame import LEVELS
from turnmeter.reports.profile import profile
from turnmeter.store.inputs import Inputs

_ROWS_DRAWN = 20


@click.command("profile")
@by_option([*OF_CONTENT, *OF_CALLS], default="kind")
@click.option(
    "--top", type=click.IntRange(1), metavar="N", help="Only the costliest rows.  [default: 20 drawn]"
)
@click.option("--speedscope", "target", type=FILE, help="Write a file for speedscope instead.")
@anonymize_option
@dimension_filters(OF_CONTENT)
@input_options
@output_options
def command(
    inputs: Inputs,
    scope: Scope,
    output: Output,
    by: tuple[str, ...],
    top: int | None,
    target: Path | None,
    secret: str | None,
) -> None:
    """Which content carried the cost.

    \b
      turnmeter profile --by tool,target
      turnmeter profile --by server --since 7d
      turnmeter profile --by week,target --tool Read
      turnmeter profile --speedscope bill.json --anonymize
    """
    spare_inputs(target, inputs)
    if target and output.format != "text":
        raise click.UsageError(f"Choose one of --speedscope and --{output.format}.")
    if target and click.get_current_context().get_parameter_source("by") is ParameterSource.DEFAULT:
        by = LEVELS
    with inputs.store() as store:
        store, scope = anonymized(store, scope, secret)
        # A drawing adds up the rest at each level of its tree, and so needs every row.
        result = profile(store, scope, by, None if output.format == "text" else top)
        empty = "" if result.rows else why_empty(store, scope) or "No content passes the filters."
    if target:
        with created(target) as file:
            file.write(speedscope(result, by))
        return notices([*result.notes, f"Wrote {target}."])
    return output.emit(result, result.rows, lambda: empty or draw_profile(result, by, top or _ROWS_DRAWN))
