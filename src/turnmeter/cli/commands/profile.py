from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from turnmeter.cli.options.common import by_option, input_options
from turnmeter.cli.options.sharing import FILE, anonymize_option, anonymized, created, spare_inputs
from turnmeter.cli.output import Output, notice, output_options
from turnmeter.query.selection import Scope
from turnmeter.render.exports.speedscope import speedscope
from turnmeter.render.terminal.profile import draw_profile
from turnmeter.reports.page.flame import LEVELS
from turnmeter.reports.profile import GROUPS, profile
from turnmeter.reports.usage import grand_total
from turnmeter.store.inputs import Inputs


@click.command("profile")
@by_option(GROUPS, default="kind")
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="Rows to draw.")
@click.option("--speedscope", "target", type=FILE, help="Write a file for speedscope instead.")
@anonymize_option
@input_options
@output_options
def command(
    inputs: Inputs,
    scope: Scope,
    output: Output,
    by: tuple[str, ...],
    top: int,
    target: Path | None,
    secret: str | None,
) -> None:
    """Which content carried the cost.

    \b
      turnmeter profile --by tool,target
      turnmeter profile --by server --since 7d
      turnmeter profile --speedscope bill.json --anonymize
    """
    spare_inputs(target, inputs)
    if target and output.format != "text":
        raise click.UsageError(f"Choose one of --speedscope and --{output.format}.")
    if target and click.get_current_context().get_parameter_source("by") is ParameterSource.DEFAULT:
        by = LEVELS
    with inputs.store() as store:
        store, scope = anonymized(store, scope, secret)
        notes = grand_total(store, scope).notes()
        groups = profile(store, scope, by)
    if target:
        with created(target) as file:
            file.write(speedscope(groups))
        for note in (*notes, f"Wrote {target}."):
            notice(note)
        return
    result: dict[str, Any] = groups.figures() | {"notes": notes}
    output.emit(
        result, result["rows"], lambda: draw_profile(result, by, top) if result["rows"] else "No calls."
    )
