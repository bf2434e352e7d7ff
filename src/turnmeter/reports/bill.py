"""What the selected calls cost, as samples. It prices tallies, and so seldom reads a call."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from turnmeter.engine.samples import added_up, priced, sample_of
from turnmeter.errors import UsageError
from turnmeter.model.sample import Labels, Sample
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Setup, Thread
from turnmeter.query.labels import Labeller
from turnmeter.query.marks import head_for
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Grain, Store
from turnmeter.reports.notes import notes_on
from turnmeter.rules.prices.rates import Rates


class Bill(NamedTuple):
    samples: list[Sample]  # labelled in the dimensions that were asked for
    total: Sample
    notes: list[str]  # for any figure that is derived from these
    missing_subagents: int = 0  # that were spawned and left no log


def bill(store: Store, scope: Scope, by: Sequence[str] = ()) -> Bill:
    labeller = Labeller(by, scope.selection.zone)
    if labeller.of_blocks:
        raise UsageError(
            f"content has no calls of its own; use a profile to group by {min(labeller.of_blocks)}"
        )
    entries = _labelled(priced_tallies(store, scope, tuple(by)), labeller)
    return _bill(entries, _count_missing_subagents(store, scope.selection))


def _count_missing_subagents(store: Store, selection: Selection) -> int:
    spawns = (spawn for thread in store.lacking_subagents(selection) for spawn in thread.spawns)
    of_times = selection.of_times()
    return len({spawn.id for spawn in spawns if of_times.has(spawn.time, Setup())})


def bill_of(tallies: Iterable[tuple[Tally, Rates]]) -> Bill:
    """Of tallies that the caller has chosen."""
    return _bill(({}, tally, rates) for tally, rates in tallies)


def _bill(entries: Iterable[tuple[Labels, Tally, Rates]], missing_subagents: int = 0) -> Bill:
    sums = added_up(entries)
    samples = [sample_of(tally, rates, labels) for labels, tally, rates in sums]
    total = Sample.sum(samples)
    notes = notes_on([(tally, rates) for _, tally, rates in sums], total, missing_subagents)
    return Bill(samples, total, notes, missing_subagents)


def _labelled(
    tallies: Iterable[tuple[Thread, Tally, Rates]], labeller: Labeller
) -> Iterator[tuple[Labels, Tally, Rates]]:
    previous = None
    of_thread: Labels = {}
    for thread, tally, rates in tallies:
        if thread is not previous or thread.branch_attempts:
            previous = thread
            of_thread = labeller.thread(head_for(thread, tally.setup))
        yield of_thread | labeller.call(thread, tally) if labeller.splits_threads else of_thread, tally, rates


def priced_tallies(
    store: Store, scope: Scope, by: tuple[str, ...] | None = None
) -> Iterator[tuple[Thread, Tally, Rates]]:
    """The selected tallies with their rates. With `by`, a store may add up those that share their labels."""
    selection, rates_at = scope.selection, scope.prices.rates
    too_coarse: set[tuple[str, str]] = set()  # sessions in which a price steps inside a tally
    entries = []
    for thread, tallies in store.tallies(selection, None if by is None else Grain(by, scope.prices)):
        for tally in selection.tallies_in(thread, tallies):
            rates = rates_at(tally.setup, tally.time, tally.largest)
            if rates is not rates_at(tally.setup, tally.time, tally.smallest):
                too_coarse.add((thread.agent, thread.session))
            entries.append((thread, tally, rates))
    if not too_coarse:
        yield from entries
        return
    yield from (entry for entry in entries if (entry[0].agent, entry[0].session) not in too_coarse)
    for thread in store.threads(selection, blocks=False):
        if (thread.agent, thread.session) in too_coarse:
            calls = filter(selection.bills, thread.calls)
            yield from ((thread, tally, rates) for tally, rates in priced(calls, scope.prices))
