from math import inf
from typing import Any, Final

import click

from turnmeter.cli.edits import apply_advice, is_advice, undo
from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.common import input_options
from turnmeter.cli.options.policy import require_prices
from turnmeter.cli.output import Output, output_options
from turnmeter.clients.changes import recorded_changes
from turnmeter.clients.editor import is_in_force
from turnmeter.errors import TurnmeterError
from turnmeter.policy.settings import Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.render.terminal.advice import draw_advice
from turnmeter.reports.advice.effects import Applied, effects
from turnmeter.reports.advice.ranking import advise
from turnmeter.reports.recent import recent_if_long
from turnmeter.store.inputs import Inputs

_NOT_IN_CSV: Final = ("policy", "setting")


@click.command("advise")
@click.option("--save", type=click.Path(dir_okay=False), help="Save the advised policy, for the runtime.")
@click.option(
    "--apply", "applies", is_flag=True, help="Edit Claude Code's or Codex's settings, after asking."
)
@click.option("--undo", "undoes", is_flag=True, help="Take back what --apply did, after asking.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@input_options
@output_options
def command(
    inputs: Inputs, scope: Scope, output: Output, save: str | None, applies: bool, undoes: bool, yes: bool
) -> None:
    """What to change, ranked by what it would have saved you.

    A long history is narrowed to its last 30 days, unless you give --since.

    \b
      turnmeter advise
      turnmeter advise --apply
      turnmeter advise traffic.jsonl --save policy.toml
    """
    if applies and undoes:
        raise click.UsageError("Choose one of --apply and --undo.")
    if (applies or undoes) and inputs.demo:
        raise click.UsageError("The demo is made up, so it never changes your settings.")
    if (applies or undoes) and output.format != "text":
        raise click.UsageError(
            f"--apply and --undo show a difference, so they do not go with --{output.format}."
        )
    if undoes:
        return undo(yes, agents=scope.selection.named("agent"))
    with inputs.store() as store:
        recent = recent_if_long(store, scope)
        since = recent.selection.stamp(recent.selection.since)
        result = {"since": since and since[:10], **advise(store, recent), "applied": []}
        if not (inputs.paths or inputs.demo):
            _add_applied(result, store, scope)
        empty = "" if result["billed_usd"] or result["applied"] else why_empty(store, scope)
    require_prices(result)
    if save:
        if len(result["policies"]) > 1:
            raise TurnmeterError(f"choose whose policy to save with --agent: {', '.join(result['policies'])}")
        Policy.of(next(iter(result["policies"].values()), {})).save(save)
    rows = [{key: value for key, value in x.items() if key not in _NOT_IN_CSV} for x in result["advice"]]
    output.emit(result, rows, lambda: empty or draw_advice(result, offer=not (applies or inputs.demo)))
    return apply_advice(result["advice"], yes) if applies else None


def _add_applied(result: dict[str, Any], store: Store, scope: Scope) -> None:
    changes = [change for change in recorded_changes() if is_advice(change)]
    standing = [change for change in changes if is_in_force(change)]
    # One that was overwritten ended at an unknown time. It is not judged, but it bounds the time before.
    known = [
        Applied(x.agent, x.title, x.applied_at, None if x in standing else x.undone_at or inf)
        for x in changes
    ]
    result["applied"] = effects(store, scope, known)
    times = {(change.agent, change.title): change.applied_at for change in standing}
    for advice in result["advice"]:
        advice["applied_at"] = scope.selection.stamp(times.get((advice["agent"], advice["change"])))
