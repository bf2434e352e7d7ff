"""A short ranked list of changes, each priced on top of those above it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Final, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.trials import surroundings_of
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Kind, Setup, Thread
from turnmeter.providers.targets import server_of
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.options import CODING_AGENTS, Option, Traits, options_for
from turnmeter.reports.advice.search import Search, policy_of
from turnmeter.reports.usage import GrandTotal, priced_tallies
from turnmeter.reports.whatif import CAVEAT
from turnmeter.rules.caching.table import cache_rules
from turnmeter.rules.images.limits import advised_frames
from turnmeter.rules.models import plain_name
from turnmeter.rules.units import name_tokens

Contents: TypeAlias = set[tuple[str, Kind, str]]  # agent, kind and tool

LITTLE_HISTORY_CALLS: Final = 200
_SEARCHED_CALLS: Final = 6000  # options are chosen on a sample of this size, then priced on everything
_POOR_HIT_RATE: Final = 0.5
_QUOTA: Final = "Savings are simulated at list prices, and are no promise about a plan's quota."
_NEXT_SIZE_DOWN: Final = {
    "fable": "claude-opus-5-5",
    "opus": "claude-sonnet-5-5",
    "sonnet": "claude-haiku-5-5",
}


class _History(Struct):
    """One agent's."""

    calls: Counter[str]  # by session
    costs: Counter[str]  # by session
    setups: Counter[Setup]  # with their costs
    peak: int = 0
    window: int = 0


def advise(store: Store, scope: Scope) -> dict[str, Any]:
    total = GrandTotal()
    histories = defaultdict[str, _History](lambda: _History(Counter(), Counter(), Counter()))
    for thread, tally, rates in priced_tallies(store, scope):
        history, cost = histories[thread.agent], rates.cost(tally)
        history.calls[thread.session] += tally.calls
        history.costs[thread.session] += cost
        history.setups[tally.setup] += cost
        history.peak = max(history.peak, tally.peak)
        history.window = max(history.window, tally.setup.window or rates.window)
        total.add(tally, rates)
    contents: Contents = set().union(*store.map(_contents, scope.selection))
    candidates = [
        x for agent in sorted(histories) for x in _candidates(agent, histories[agent], contents, scope)
    ]
    around = surroundings_of(store, scope, [policy_of([option]) for option in candidates])
    search = Search(store, scope, around, Counter({agent: x.costs.total() for agent, x in histories.items()}))
    entries = search.priced(_on_a_sample(search, histories).choose(candidates))
    left = search.bills.copy()
    for option, saving in entries:
        left[option.agent] -= saving.cost
    # A change of model needs a trial of its own, so it is never part of a saved policy.
    saved = [option for option, _ in entries if option.threads != "subagents" and option.family != "model"]
    is_missing = (total.totals.hit_rate or 0) < _POOR_HIT_RATE and total.totals.cache_write and not entries
    return {
        "billed_usd": dollars(total.totals.cost),
        "saving_usd": dollars(sum(saving.cost for _, saving in entries)),
        "unpriced_tokens": total.totals.unpriced_tokens,
        "advice": [
            _advice(
                option,
                saving,
                total.totals.cost,
                left[option.agent] / max(1, histories[option.agent].calls.total()),
            )
            for option, saving in entries
        ],
        "rules_of_thumb": list(_rules_of_thumb(histories, [option for option, _ in entries])),
        "policies": {
            one.agent: policy_of(x for x in saved if x.agent == one.agent).written() for one in saved
        },
        "notes": [
            *["Little is read from the cache; `turnmeter cache` says why."] * bool(is_missing),
            _QUOTA,
            CAVEAT,
            *total.notes(),
        ],
    }


def _contents(threads: Iterable[Thread]) -> Contents:
    wanted = Kind.TOOL_DEFINITION, Kind.TOOL_CALL, Kind.IMAGE
    return {
        (thread.agent, x.kind, x.tool)
        for thread in threads
        for x in thread.blocks
        if x.kind in wanted and (x.size or x.image)
    }


def _candidates(agent: str, history: _History, contents: Contents, scope: Scope) -> Iterator[Option]:
    """Only what the model that it spends most on allows."""
    defined, called, images = (
        {server_of(tool) for own, kind, tool in contents if (own, kind) == (agent, wanted)}
        for wanted in (Kind.TOOL_DEFINITION, Kind.TOOL_CALL, Kind.IMAGE)
    )
    setup = scope.prices.aliased(history.setups.most_common(1)[0][0])
    rules, words = cache_rules(setup), plain_name(setup.model).split("-")
    traits = Traits(
        lifetimes=frozenset(rules.lifetimes if rules.long_lifetime else ()),
        peak=history.peak,
        unused_servers=tuple(sorted(defined - called - {""})),
        defines_tools=bool(defined) and rules.defers_tools,
        frames=advised_frames(setup.model) if images else (),
        cheaper_model=next(
            (model for size, model in _NEXT_SIZE_DOWN.items() if images and size in words), ""
        ),
    )
    for option in options_for(agent, traits):
        # The server clears by one rule, which pruning the images needs.
        clashes = "clear_at" in option.settings and images and rules.refuses_edits
        if not clashes and (rules.needs_markers or option.family != "cache"):
            yield option


def _on_a_sample(search: Search, histories: dict[str, _History]) -> Search:
    """Every n-th session by size, so that the few long ones that decide the result are represented."""
    if all(history.calls.total() <= _SEARCHED_CALLS for history in histories.values()):
        return search
    sessions, bills = list[str](), Counter[str]()
    for agent, history in histories.items():
        ranked = [name for _, name in sorted((-calls, name) for name, calls in history.calls.items())]
        stride = history.calls.total() // _SEARCHED_CALLS + 1
        sessions += (own := ranked[min(stride // 2, len(ranked) - 1) :: stride])
        bills[agent] = sum(history.costs[name] for name in own)
    selection = search.scope.selection.where(session=tuple(sessions))
    return search._replace(scope=replace(search.scope, selection=selection), bills=bills)


def _advice(option: Option, saving: Bill, billed: int, cost_per_step: float) -> dict[str, Any]:
    extra_steps = round(saving.cost / cost_per_step) if option.lossy and cost_per_step > 0 else None
    return {
        "change": option.change,
        "agent": option.agent,
        "kind": option.kind,
        "lossless": not option.lossy,
        "saving_usd": dollars(saving.cost),
        "saving_share": saving.cost / billed if billed else None,
        "compactions": -saving.compactions,
        "restarts": -saving.restarts,
        "seconds_waited": -saving.seconds_waited or 0,
        "tokens_lost": -saving.tokens_lost,
        "extra_steps_to_erase": extra_steps,
        "policy": policy_of([option]).written(),
        "threads": option.threads,
        "how": option.how,
        "setting": option.setting and {"key": option.setting[0], "value": option.setting[1]},
    }


def _rules_of_thumb(histories: dict[str, _History], chosen: list[Option]) -> Iterator[str]:
    if sum(history.calls.total() for history in histories.values()) < LITTLE_HISTORY_CALLS:
        for agent in sorted(
            CODING_AGENTS & histories.keys() - {x.agent for x in chosen if x.family == "compaction"}
        ):
            if third := round(histories[agent].window // 3, -4):
                rule = f"compact at a third of the window, {name_tokens(third)}"
                yield f"Rule of thumb, as {agent} has too little history here: {rule}."
