"""Draws what the plugin will do, and what it has done."""

from collections.abc import Iterator
from typing import Final

from turnmeter.clients.plugin.aside import FOLDER_NAME, KEPT_DAYS
from turnmeter.clients.plugin.setup import Setup
from turnmeter.clients.plugin.start import OLDEST_VERSION
from turnmeter.clients.plugin.status import AgentStatus, PluginStatus, Results
from turnmeter.policy.settings import Policy
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, table
from turnmeter.reports.advice.plugin import PluginChoice
from turnmeter.reports.per_prompt import Difference
from turnmeter.reports.results import cells_of
from turnmeter.reports.tasks.bootstrap import FEWEST_UNITS

_VERSIONS: Final = "Claude Code {}.{}.{} or a later {}.{}".format(*OLDEST_VERSION, *OLDEST_VERSION)
_ACTIONS: Final = {
    "deferred": "tools deferred",
    "listed": "listings shortened",
    "shortened": "results shortened",
    "trimmed": "histories trimmed",
    "fetched": "fetched back",
}
_ACTIVITY: Final = (
    Column("action", ""),
    Column("times", "times", text.whole),
    Column("tokens", "tokens", text.count),
)
_SIDES: Final = (
    Column("side", ""),
    Column("sessions", "sessions", text.whole),
    Column("prompts", "prompts", text.whole),
    Column("calls_per_prompt", "calls a prompt", "{:.1f}".format),
    Column("cost_per_prompt_usd", "a prompt", text.money),
)


def describe_choice(choice: PluginChoice) -> str:
    if not choice.billed_usd:
        return "There are no priced sessions to choose a policy from, so it uses the usual one."
    if choice.saving_usd <= 0:
        return f"On your recent sessions, billed {text.money(choice.billed_usd)}, a replay shows no saving."
    low, high = map(text.money, choice.range_usd)
    share = text.percent(choice.saving_usd / choice.billed_usd)
    return (
        f"On your recent sessions this would have saved {text.money(choice.saving_usd)} ({low} to {high}), "
        f"or {share} of {text.money(choice.billed_usd)}."
    )


def draw_setup(setup: Setup) -> str:
    installation = setup.installation
    actions = [
        *_policy_actions(installation.policy),
        "Warn you when a prompt would go into a large cold context.",
    ]
    if setup.agent == "codex":
        notes = ["Codex will ask you to trust the warning's hook when it next starts."]
    else:
        actions.append(
            "Add /turnmeter:cost, which explains a session's bill and takes no context until used."
        )
        if installation.holdout:
            actions.append(
                f"Leave {text.percent(installation.holdout)} of sessions untouched, to compare with."
            )
        notes = [
            f"It adds the folder {installation.folder}, and needs {_VERSIONS}.",
            f"Removed text is kept beside each session's log, in tool-results/{FOLDER_NAME}, where the model "
            f"can read it back. It is private to you, and deleted after {KEPT_DAYS} days without use.",
        ]
    return "\n".join([*(text.paragraph(x, "- ") for x in actions), *map(text.paragraph, notes)])


def _policy_actions(policy: Policy) -> Iterator[str]:
    if policy.defer_tools:
        yield f"Load these tools only when they are needed: {', '.join(policy.defer_tools)}."
    if policy.shorten_listings:
        kept = f", except the {len(policy.keep_listed)} that you use" if policy.keep_listed else ""
        yield f"List skills and agents in {policy.shorten_listings} tokens each{kept}."
    if policy.shorten_results:
        yield (
            f"Shorten long tool results to {text.count(policy.shorten_results)} tokens: their start, end and "
            "error lines. What the model asked to read stays whole."
        )
    if policy.trim:
        yield (
            "When it pays, drop thinking and replace old tool results and large inputs by pointers. Prompts, "
            f"answers and the last {text.counted(policy.trim_keep, 'step')} stay word for word."
        )
    if policy.trim and policy.trim_fold:
        yield f"At the same time, move tool calls more than {policy.trim_fold} steps old to a file."
    if policy.tool_output_limit:
        yield f"Have Codex cut the middle of results over {text.count(policy.tool_output_limit)} tokens."


def draw_plugin_status(status: PluginStatus) -> str:
    agents = sorted(status.agents, key=lambda agent: agent.results is None)  # a loss must come first
    if not any(agent.installed for agent in agents):
        return text.paragraph(
            "The plugin is not installed. `turnmeter plugin install` shows what it would do."
        )
    return "\n\n".join(filter(None, (part for agent in agents for part in _agent_parts(agent))))


def _agent_parts(status: AgentStatus) -> Iterator[str]:
    if not status.installed:
        return
    if status.results and status.results.costs_more:
        alarm = "The plugin costs you more than it saves. `turnmeter plugin uninstall` removes it."
        yield text.paragraph(alarm, fg="red", bold=True)
    elif status.results and (cost := status.results.cost_per_prompt) and cost.interval and cost.change > 0:
        doubt = f"So far a prompt costs {_change(cost, 'less')} with the plugin, which may be chance."
        yield text.paragraph(doubt, fg="yellow", bold=True)
    heading = text.heading(f"Installed on {text.minute(status.installed_at or '')} [{status.agent}]")
    flags = Policy.of(status.policy or {}).flags()
    problems = [text.paragraph(problem, fg="yellow") for problem in status.problems]
    yield "\n".join([heading, text.paragraph(flags or "It only warns.", dim=True), *problems])
    if status.results is None:
        yield text.paragraph("Its settings hold for every session, so there are none to compare with.")
    elif not status.results.sessions:
        yield text.paragraph(f"No session has started since. It needs {_VERSIONS}.")
    else:
        yield from _result_parts(status.results, bool(status.holdout))


def _result_parts(results: Results, has_holdout: bool) -> Iterator[str]:
    activity = [{**cells_of(x), "action": _ACTIONS[x.action]} for x in results.activity]
    yield f"{text.paragraph(_direct_saving(results), bold=True)}\n{table(_ACTIVITY, activity)}"
    if has_holdout:
        sides = {"with the plugin": results.treated, "untouched": results.untouched}
        rows = [{"side": name, **cells_of(side)} for name, side in sides.items()]
        yield "\n".join([table(_SIDES, rows), *map(text.paragraph, _comparison(results))])
    if unsupported := results.sessions.get("unsupported"):
        needs = f"It needs {_VERSIONS}, a saved log and the Read tool."
        yield text.paragraph(f"The plugin left {text.counted(unsupported, 'session')} alone. {needs}")


def _direct_saving(results: Results) -> str:
    saving, without = results.direct_saving_usd, results.billed_usd + results.direct_saving_usd
    unpriced = f" {text.count(results.unpriced_tokens)} tokens have no price." * bool(results.unpriced_tokens)
    if not without:
        return f"There is no priced call to show a saving for yet.{unpriced}"
    share = f"{text.percent(abs(saving) / without)} of {text.money(without)}"
    kind = "loss" if saving < 0 else "saving"
    return f"Direct {kind}: {text.money(abs(saving))}, {share}, after rewrites and fetches.{unpriced}"


def _comparison(results: Results) -> Iterator[str]:
    cost, calls = results.cost_per_prompt, results.calls_per_prompt
    if not (calls and calls.interval):
        yield f"There are too few sessions to compare; each side needs {FEWEST_UNITS}."
        return
    if cost:
        yield f"A prompt costs {_change(cost, 'less')}."
    yield f"It takes {_change(calls, 'fewer', ' calls')}."
    if cost and cost.interval and cost.interval[0] <= 0 <= cost.interval[1]:
        yield "So far, chance alone could explain the difference in cost."


def _change(difference: Difference, less: str, noun: str = "") -> str:
    words = f"{text.percent(abs(difference.change))} {less if difference.change < 0 else 'more'}{noun}"
    return words + (" (95%: {:+.0%} to {:+.0%})".format(*difference.interval) if difference.interval else "")
