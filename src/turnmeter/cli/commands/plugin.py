from collections.abc import Sequence
from pathlib import Path
from typing import Final

import click

from turnmeter.cli.edits import Failures, announce, say, show_difference
from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.options.amounts import Amount
from turnmeter.cli.output import Output, notice, output_options, waiting
from turnmeter.clients.agents import AGENTS
from turnmeter.clients.changes import Change
from turnmeter.clients.editor import plan_undo
from turnmeter.clients.plugin import setup
from turnmeter.clients.plugin.installation import Installation, enforced_part, installation_of
from turnmeter.clients.plugin.status import AgentStatus, PluginStatus, results_of
from turnmeter.policy.settings import Policy, flag_of
from turnmeter.query.selection import Scope, Selection, zone_named
from turnmeter.render.terminal.plugin import describe_choice, draw_plugin_status, draw_setup
from turnmeter.reports.advice.plugin import plugin_policy
from turnmeter.reports.recent import recent_if_long
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

_agent_option: Final = click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(list(AGENTS), case_sensitive=False),
    help="Only this agent.",
)
_yes_option: Final = click.option("--yes", is_flag=True, help="Do not ask.")


@click.group("plugin")
def command() -> None:
    """Cut Claude Code's and Codex's bills while they run.

    \b
      turnmeter plugin install
      turnmeter plugin status
    """


@command.command()
@click.option(
    "--policy",
    "policy_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Use this policy, not one chosen from your sessions.",
)
@click.option(
    "--holdout",
    type=Amount("share", "10% or 0.1", most=1),
    default=0.1,
    show_default=True,
    help="The share of sessions to leave untouched, to compare with.",
)
@_agent_option
@_yes_option
def install(policy_file: Path | None, holdout: float, agents: Sequence[str], yes: bool) -> None:
    """Show what the plugin would do, and install it if you agree."""
    given = Policy.load(policy_file) if policy_file else None
    agents = agents or [name for name, x in AGENTS.items() if x.path.parent.is_dir()] or ["claude-code"]
    if given is not None:
        _note_left_out(given, agents)
    failures = Failures()
    for agent in agents:
        with failures.collected():
            announce("Install the plugin", agent)
            policy = _chosen_policy(agent) if given is None else given
            _offer(setup.plan_setup(agent, enforced_part(policy, agent), holdout), yes)
    failures.raise_any()


def _note_left_out(policy: Policy, agents: Sequence[str]) -> None:
    used = {name for agent in agents for name in enforced_part(policy, agent).written()}
    if unused := [flag_of(name) for name in policy.written() if name not in used]:
        notice(f"Left out, since the plugin cannot do it in {' or '.join(agents)}: {', '.join(unused)}.")


def _chosen_policy(agent: str) -> Policy:
    scope = _whole_scope()
    with inputs_of().store() as store, waiting("Replaying your sessions to choose a policy."):
        own = Scope(scope.selection.where(agent=agent), scope.prices)
        choice = plugin_policy(store, recent_if_long(store, own), agent)
    say(describe_choice(choice))
    return choice.policy


def _whole_scope() -> Scope:
    settings = load_settings()
    return Scope(Selection(zone=zone_named(settings.timezone)), Prices(settings))


def _offer(planned: setup.Setup, yes: bool) -> None:
    click.echo(draw_setup(planned))
    for obstacle in setup.obstacles(planned.agent, planned.installation.policy):
        notice(obstacle)
    for edit in planned.edits:
        show_difference(edit)
    _show_undoing(planned.outdated)
    if yes or click.confirm("Install it?", err=True):
        setup.install(planned)
        say("Done. New sessions use it, and `turnmeter plugin status` shows what it does.")
    else:
        say("Nothing was changed.")


@command.command()
@_agent_option
@_yes_option
def uninstall(agents: Sequence[str], yes: bool) -> None:
    """Remove the plugin, its records and the text that it set aside."""
    installed = {agent: found for agent in agents or AGENTS if (found := installation_of(agent))}
    if not installed:
        say("The plugin is not installed.")
    failures = Failures()
    for agent, installation in installed.items():
        with failures.collected():
            announce("Uninstall the plugin", agent)
            _offer_removal(agent, installation, yes)
    failures.raise_any()


def _show_undoing(changes: Sequence[Change]) -> None:
    for change in changes:
        if (edit := plan_undo([change])).changes:
            show_difference(edit)


def _offer_removal(agent: str, installation: Installation, yes: bool) -> None:
    if installation.folder:
        say(f"This removes {installation.folder}, the plugin's records, and the text that it set aside.")
        say("Earlier sessions can still be resumed, but their pointers will lead nowhere.")
    _show_undoing(setup.plugin_changes(agent))
    if yes or click.confirm("Uninstall it?", err=True):
        setup.uninstall(agent, installation)
        say("Done.")
    else:
        say("Nothing was changed.")


@command.command()
@_agent_option
@output_options
def status(agents: Sequence[str], output: Output) -> None:
    """What the plugin saved, and how its sessions compare with untouched ones."""
    scope = _whole_scope()
    result = PluginStatus([_status_of(agent, scope) for agent in agents or AGENTS])
    rows = [row for agent in result.agents if agent.results for row in agent.results.activity]
    output.emit(result, rows, lambda: draw_plugin_status(result))


def _status_of(agent: str, scope: Scope) -> AgentStatus:
    installation = installation_of(agent)
    if installation is None:
        return AgentStatus(agent, installed=False)
    results = None
    if installation.folder:
        with inputs_of().store() as store:
            results = results_of(store, scope, installation)
    return AgentStatus(
        agent,
        installed=True,
        installed_at=scope.selection.stamp(installation.installed_at),
        policy=installation.policy.written(),
        holdout=installation.holdout,
        problems=[*setup.damage(agent, installation), *setup.obstacles(agent, installation.policy)],
        results=results,
    )
