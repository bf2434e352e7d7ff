"""What a change of settings did: the cost of a prompt in the sessions after it, against those before."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import Final, NamedTuple

from msgspec.structs import replace

from turnmeter.engine.samples import sample_of_calls
from turnmeter.model.sample import Sample
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.results import Effect
from turnmeter.reports.per_prompt import cost_difference, side_of

BEFORE_SECONDS: Final = 30 * 86400
_TOGETHER_SECONDS: Final = 3600  # changes this close cannot be told apart


class Applied(NamedTuple):
    agent: str
    title: str
    start: float
    end: float | None  # when it was undone


def effects(store: Store, scope: Scope, changes: Sequence[Applied]) -> list[Effect]:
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


def _effect(store: Store, scope: Scope, batch: list[Applied], since: float) -> Effect:
    first = min(change.start for change in batch)
    last = max(change.start for change in batch)
    selection = replace(scope.selection.where(agent=batch[0].agent), since=since, until=None)
    before = defaultdict[str, list[Sample]](list)
    after = defaultdict[str, list[Sample]](list)
    already_open = set()  # these sessions may have kept the old settings
    for thread in store.threads(selection, blocks=False):
        calls = selection.calls_of(thread)
        if earlier := [call for call in calls if (call.time or 0) < first]:
            before[thread.session].append(sample_of_calls(earlier, scope.prices))
        if any(min(call.time or 0, thread.started or inf) < last for call in calls):
            already_open.add(thread.session)
        elif calls:
            after[thread.session].append(sample_of_calls(calls, scope.prices))
    old = [Sample.sum(samples) for samples in before.values()]
    new = [Sample.sum(samples) for session, samples in after.items() if session not in already_open]
    difference = cost_difference(old, new)
    return Effect(
        agent=batch[0].agent,
        changes=list(dict.fromkeys(change.title for change in batch)),
        applied_at=scope.selection.stamp(last) or "",
        before=side_of(old),
        after=side_of(new),
        cost_per_prompt_change=difference.change if difference else None,
        interval=difference.interval if difference else None,
    )
