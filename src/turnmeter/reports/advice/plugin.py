"""Chooses the plugin's policy from the user's own sessions."""

from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from turnmeter.model.cost import dollars
from turnmeter.policy.settings import Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.coding_agents import output_limit_options
from turnmeter.reports.advice.options import Option, as_one, policy_of
from turnmeter.reports.advice.savings import PRICED_CALLS, SEARCHED_CALLS, Pricer, Stack, sample_of
from turnmeter.reports.advice.search import Search
from turnmeter.reports.advice.survey import LITTLE_HISTORY_CALLS, Survey, surveys_of
from turnmeter.reports.advice.unused import OPTIONAL_TOOLS

SHORTENED_RESULT: Final = 2000  # tokens
SHORTENED_ENTRY: Final = 20
_NOISE_SHARE: Final = 0.005  # of the bill; a smaller loss in a replay proves nothing
_NEVER_DEFERRED: Final = frozenset(("Bash", "PowerShell", "Read", "Edit", "Write", "Skill", "ToolSearch"))
_HOW: Final = "turnmeter plugin install (it leaves a tenth of the sessions untouched, to measure the saving)"


class PluginChoice(NamedTuple):
    policy: Policy
    billed_usd: float = 0  # of the sessions that it was replayed on; zero if there are none
    saving_usd: float = 0
    range_usd: tuple[float, float] = (0, 0)


def plugin_policy(store: Store, scope: Scope, agent: str) -> PluginChoice:
    """What the plugin should do in this agent, and what that would have saved."""
    scope = replace(scope, selection=scope.selection.where(agent=agent))
    survey = surveys_of(store, scope).get(agent, Survey())
    search = Search(Pricer(store, scope, sample_of(survey, SEARCHED_CALLS)), survey.bill)
    if agent == "codex":
        limits = list(output_limit_options(""))
        chosen = search.best_of_families((), limits) if _is_telling(survey) else (limits[-1],)
    else:
        chosen = _paying_levers(search, survey)
    if not (chosen and survey.bill):
        return PluginChoice(policy_of(chosen), dollars(survey.bill))
    (saving,) = Pricer(store, scope, sample_of(survey, PRICED_CALLS)).savings([chosen], ranged=True)
    low, high = saving.range
    return PluginChoice(
        policy_of(chosen), dollars(survey.bill), dollars(saving.middle), (dollars(low), dollars(high))
    )


def _levers(survey: Survey) -> tuple[Option, Option, Option]:
    """Their sizes are those that the backtest of the cuts chose."""
    return (
        _lever("Trim spent context", {"trim": True}),
        _lever("Shorten long results", {"shorten_results": SHORTENED_RESULT}),
        _lever("Start lean", _lean_start(survey)),
    )


def _paying_levers(search: Search, survey: Survey) -> Stack:
    """All, unless together they would have cost this user money. A lean start never does."""
    trim, shorten, lean = _levers(survey)
    stacks: list[Stack] = [(as_one((trim, shorten, lean)),), (as_one((shorten, lean)),)]
    least = -_NOISE_SHARE * search.bill
    paying = (x for x in stacks if not _is_telling(survey) or search.pricer.savings([x])[0].middle >= least)
    return next(paying, (lean,))


def with_plugin(search: Search, survey: Survey, base: Stack, chosen: Stack, lifetimes: list[Option]) -> Stack:
    """The chosen options and the plugin, beside which another cache lifetime may pay."""
    plugin = as_one(_levers(survey))
    stack = *base, *(option for option in chosen if option.is_removal), plugin
    own, *beside = search.pricer.savings([stack, *((*stack, lifetime) for lifetime in lifetimes)])
    if not search.is_worthwhile(plugin, own):
        return chosen
    new = [option for option in search.best_of(lifetimes, beside) if option not in chosen]
    replaced = {option.family for option in new}
    return *(option for option in chosen if option.family not in replaced), plugin, *map(_after_plugin, new)


def _after_plugin(lifetime: Option) -> Option:
    """It is not applied yet, since without the plugin it could cost more."""
    return replace(
        lifetime,
        change=f"With the plugin, {lifetime.change[0].lower()}{lifetime.change[1:]}",
        loses="recoverable",
        how=("Install the plugin first; `turnmeter advise --apply` then offers this.", *lifetime.how),
        settings=(),
    )


def installed_option(agent: str, policy: Policy) -> Option:
    settings = {name: getattr(policy, name) for name in policy.changed()}
    family = "tool_output_token_limit" if agent == "codex" else "plugin"
    return replace(_lever("", settings), agent=agent, family=family)


def _is_telling(survey: Survey) -> bool:
    return survey.calls.total() >= LITTLE_HISTORY_CALLS


def _lever(change: str, policy: dict[str, Any]) -> Option:
    return Option(
        family="plugin",
        agent="claude-code",
        change=change,
        policy=policy,
        kind="plugin",
        how=(_HOW,),
        loses="recoverable",
    )


def _lean_start(survey: Survey) -> dict[str, Any]:
    """Older logs show no definitions, so the optional tools are deferred even where none is seen."""
    used = {offer.name for offer in survey.used}
    offered = {offer.name for offer in survey.offer_calls} if _is_telling(survey) else set()
    tools = {name for name in offered if name.isalnum()}.union(OPTIONAL_TOOLS) - used - _NEVER_DEFERRED
    listed = {name.partition("(")[2].removesuffix(")") for name in used if name.endswith(")")}
    return {
        "defer_tools": tuple(sorted(tools)),
        "shorten_listings": SHORTENED_ENTRY,
        "keep_listed": tuple(sorted(listed - {""})),
    }
