from math import inf
from pathlib import Path
from typing import Final

import click

from turnmeter.cli.edits import Proposal, apply_proposals, is_advice, undo
from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.common import input_options
from turnmeter.cli.options.policy import require_prices
from turnmeter.cli.output import Output, output_options, waiting
from turnmeter.clients.changes import recorded_changes
from turnmeter.clients.editor import is_in_force
from turnmeter.clients.in_force import in_force, setting_of
from turnmeter.errors import TurnmeterError
from turnmeter.policy.settings import Policy
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.advice import draw_advice
from turnmeter.reports.advice.effects import Applied, effects
from turnmeter.reports.advice.options import InForce
from turnmeter.reports.advice.ranking import advise
from turnmeter.reports.advice.results import Advice, AdviceReport
from turnmeter.reports.recent import recent_if_long
from turnmeter.reports.results import cells_of
from turnmeter.store.inputs import Inputs

_NOT_IN_CSV: Final = ("policy", "setting", "settings")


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
    is_own = not (inputs.paths or inputs.demo)
    with inputs.store() as store, waiting("Replaying your sessions; the first run is the slow one."):
        report = advise(store, recent_if_long(store, scope), in_force() if is_own or applies else InForce())
        report.applied = effects(store, scope, _applied_changes()) if is_own else []
        empty = "" if report.billed_usd or report.applied else why_empty(store, scope)
    require_prices(report)
    if save:
        _only_policy(report).save(save)
    rows = [
        {key: x for key, x in cells_of(advice).items() if key not in _NOT_IN_CSV} for advice in report.advice
    ]
    output.emit(report, rows, lambda: empty or draw_advice(report, offer=not (applies or inputs.demo)))
    if applies:
        # Only the user's whole history can show that a skill or a tool is never used.
        sure = (advice for advice in report.advice if is_own or "remove_tools" not in advice.policy)
        apply_proposals([_proposal(advice) for advice in sure if advice.settings], yes)
    return None


def _only_policy(report: AdviceReport) -> Policy:
    if len(report.policies) > 1:
        raise TurnmeterError(f"choose whose policy to save with --agent: {', '.join(report.policies)}")
    return Policy.of(next(iter(report.policies.values()), {}))


def _proposal(advice: Advice) -> Proposal:
    project = Path(advice.project) if advice.project else None
    return Proposal(advice.agent, advice.change, list(map(setting_of, advice.settings)), project)


def _applied_changes() -> list[Applied]:
    """One that was overwritten ended at an unknown time. It is not judged, but it bounds the time before."""
    return [
        Applied(x.agent, x.title, x.applied_at, None if is_in_force(x) else x.undone_at or inf)
        for x in recorded_changes()
        if is_advice(x)
    ]
