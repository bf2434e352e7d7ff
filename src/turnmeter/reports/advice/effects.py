"""What a change of settings did: the cost of a prompt in the sessions after it, against those before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import exp
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from turnmeter.model.cost import dollars
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.tasks.bootstrap import FEWEST_UNITS, Ratio, margins
from turnmeter.reports.totals import Totals
from turnmeter.reports.usage import priced_calls

BEFORE_SECONDS: Final = 30 * 86400
_TOGETHER_SECONDS: Final = 3600  # changes this close cannot be told apart


class Applied(NamedTuple):
    agent: str
    title: str
    start: float
    end: float | None  # when it was undone


def effects(store: Store, scope: Scope, changes: Sequence[Applied]) -> list[dict[str, Any]]:
    """For each agent, its latest change. The scope's period is ignored: a change sets its own."""
    return [
        _effect(store, scope, batch, since)
        for batch, since in _latest(changes)
        if scope.selection.accepts("agent", batch[0].agent)
    ]


def _latest(changes: Sequence[Applied]) -> Iterator[tuple[list[Applied], float]]:
    """The standing changes that were made last, and since when the settings had been as they were before."""
    for agent in sorted({change.agent for change in changes if change.end is None}):
        own = [change for change in changes if change.agent == agent]
        last = max(change.start for change in own if change.end is None)
        batch = [x for x in own if x.end is None and last - x.start <= _TOGETHER_SECONDS]
        first = min(change.start for change in batch)
        # A change that was taken back at once changed nothing.
        lasting = [x for x in own if x.end is None or x.end - x.start > _TOGETHER_SECONDS]
        earlier = [time for x in lasting for time in (x.start, x.end) if time and time < first]
        yield batch, max([first - BEFORE_SECONDS, *earlier])


def _effect(store: Store, scope: Scope, batch: list[Applied], since: float) -> dict[str, Any]:
    first, last = min(x.start for x in batch), max(x.start for x in batch)
    selection = replace(scope.selection.where(agent=batch[0].agent), since=since, until=None)
    before, after = defaultdict[str, Totals](Totals), defaultdict[str, Totals](Totals)
    older = set()
    for thread, call, tally, rates in priced_calls(store, replace(scope, selection=selection)):
        time = call.time or 0
        if min(time, thread.started or time) < last:
            older.add(thread.session)
        (before if time < first else after)[thread.session].add(tally, rates)
    # A session that was already open may have kept the old settings.
    sides = list(before.values()), [totals for session, totals in after.items() if session not in older]
    figures = [_figures(sessions) for sessions in sides]
    costs = [side["cost_per_prompt_usd"] for side in figures]
    ratio = costs[1] / costs[0] if all(costs) else None
    interval = None
    if ratio and min(map(len, sides)) >= FEWEST_UNITS:
        old, new = (([float(x.cost) for x in side], [float(x.prompts) for x in side]) for side in sides)
        reach = margins([Ratio(old[1:], old[:1]), Ratio(new[:1], new[1:])], seed=0)
        if max(reach) < 100:
            interval = [ratio * exp(-reach.below) - 1, ratio * exp(reach.above) - 1]
    return {
        "agent": batch[0].agent,
        "changes": [change.title for change in batch],
        "applied_at": scope.selection.stamp(last),
        "before": figures[0],
        "after": figures[1],
        "cost_per_prompt_change": ratio and ratio - 1,
        "interval": interval,
    }


def _figures(sessions: list[Totals]) -> dict[str, Any]:
    """Work that has no price would pass for a saving, so with any of it there is no cost."""
    cost, calls, prompts, unpriced = (
        sum(getattr(totals, name) for totals in sessions)
        for name in ("cost", "calls", "prompts", "unpriced_tokens")
    )
    return {
        "sessions": len(sessions),
        "prompts": prompts,
        "calls": calls,
        "cost_usd": dollars(cost),
        "unpriced_tokens": unpriced,
        "cost_per_prompt_usd": dollars(cost / prompts) if prompts and not unpriced else None,
        "cost_per_call_usd": dollars(cost / calls) if calls and not unpriced else None,
        "calls_per_prompt": calls / prompts if prompts else None,
    }
