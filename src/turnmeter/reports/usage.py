"""Measures: what the selected calls cost, by period, session, model and so on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import date, timedelta
from typing import Any, Final, NamedTuple, TypeAlias

from turnmeter.engine.tallies import Tally, merged, tallies_of
from turnmeter.model.thread import Call, Thread
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Grain, Store
from turnmeter.reports.totals import Totals
from turnmeter.rules.prices.rates import Rates

_Key: TypeAlias = tuple[str, ...]

UNKNOWN: Final = "unknown"
LIST_PRICES: Final = "Dollars are list-price equivalents; a subscription is billed differently."

PERIODS: Final[dict[str, Callable[[date], str]]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}
GROUPS: Final[dict[str, Callable[[Thread, Tally], str]]] = {
    "session": lambda thread, _: thread.session,
    "project": lambda thread, _: thread.project,
    "branch": lambda _, tally: tally.setup.branch,
    "model": lambda _, tally: tally.setup.model,
    "effort": lambda _, tally: tally.setup.effort,
    "agent": lambda thread, _: thread.agent,
    "version": lambda thread, tally: f"{thread.agent} {tally.setup.version or UNKNOWN}",
    "subagent": lambda thread, _: thread.subagent or "main",
    "user": lambda thread, _: thread.user,
}


class Report(NamedTuple):
    """Rows and a total under their JSON names, and what a reader should know about them."""

    rows: list[dict[str, Any]]
    total: dict[str, Any]
    notes: list[str]


class GrandTotal:
    """The total of a selection, with the notes that go under any figure derived from it."""

    def __init__(self) -> None:
        self.totals = Totals()
        self._unpriced: set[str] = set()
        self._assumptions: set[str] = set()

    def add(self, tally: Tally, rates: Rates) -> None:
        self.totals.add(tally, rates)
        if rates.missing and rates.unpriced_tokens(tally):
            self._unpriced.add(tally.setup.model or "an unnamed model")
        if tally.meters:
            self._assumptions.update(
                f"{fee.capitalize()} has no price here." for fee in rates.unpriced_fees(tally)
            )
        self._assumptions.update(rates.assumptions)

    def notes(self) -> list[str]:
        notes = [LIST_PRICES, *self.totals.caveats(), *sorted(self._assumptions)]
        if self._unpriced:
            models = sorted(self._unpriced)
            named = ", ".join(models[:5]) + (f" and {len(models) - 5} more" if len(models) > 5 else "")
            tokens = f"{self.totals.unpriced_tokens:,} tokens"
            notes.insert(0, f"{tokens} are unpriced ({named}); add rates or aliases in the settings file.")
        return notes


def priced_tallies(
    store: Store, scope: Scope, by: tuple[str, ...] | None = None
) -> Iterator[tuple[Thread, Tally, Rates]]:
    selection, rates_at = scope.selection, scope.prices.rates
    finer: set[tuple[str, str]] = set()
    priced = []
    for thread, tallies in store.tallies(selection, None if by is None else Grain(by, scope.prices)):
        for tally in tallies:
            if selection.has(tally.time, tally.setup):
                rates = rates_at(tally.setup, tally.time, tally.largest)
                if rates is not rates_at(tally.setup, tally.time, tally.smallest):
                    finer.add((thread.agent, thread.session))
                priced.append((thread, tally, rates))
    yield from (entry for entry in priced if not finer or (entry[0].agent, entry[0].session) not in finer)
    if finer:  # a price steps inside one of these sessions' tallies
        for thread, _, tally, rates in priced_calls(store, scope):
            if (thread.agent, thread.session) in finer:
                yield thread, tally, rates


def priced_calls(store: Store, scope: Scope) -> Iterator[tuple[Thread, Call, Tally, Rates]]:
    for thread in store.threads(scope.selection, blocks=False):
        for call in filter(scope.selection.bills, thread.calls):
            yield thread, call, tallies_of([call])[0], scope.prices.of(call)


def grand_total(store: Store, scope: Scope) -> GrandTotal:
    total = GrandTotal()
    for _, tally, rates in _added_up(
        ((), tally, rates) for _, tally, rates in priced_tallies(store, scope, by=())
    ):
        total.add(tally, rates)
    return total


def _added_up(entries: Iterable[tuple[_Key, Tally, Rates]]) -> Iterator[tuple[_Key, Tally, Rates]]:
    """Adding tokens is quicker than pricing them, so all that share a key and their rates become one."""
    alike: dict[object, tuple[_Key, list[Tally], Rates]] = {}
    for key, tally, rates in entries:
        # Unpriced models share one Rates, and must still be named.
        kind = key, id(rates), tally.setup.model, tally.setup.window, tally.time is None
        (alike.get(kind) or alike.setdefault(kind, (key, [], rates)))[1].append(tally)
    return ((key, merged(tallies), rates) for key, tallies, rates in alike.values())


def report(store: Store, scope: Scope, by: tuple[str, ...]) -> Report:
    return report_of(priced_tallies(store, scope, by), scope.selection, by)


def report_of(
    priced: Iterable[tuple[Thread, Tally, Rates]], selection: Selection, by: tuple[str, ...]
) -> Report:
    """Periods come in order of time, and other groups costliest first."""
    namers = [GROUPS.get(name) or _period_namer(PERIODS[name], selection) for name in by]
    groups: defaultdict[tuple[str, ...], Totals] = defaultdict(Totals)
    firsts: dict[tuple[str, ...], tuple[float, Thread]] = {}
    total = GrandTotal()

    def keyed() -> Iterator[tuple[_Key, Tally, Rates]]:
        for thread, tally, rates in priced:
            key = tuple([name(thread, tally) or UNKNOWN for name in namers])
            if "session" in by and (key not in firsts or (tally.time or 0) < firsts[key][0]):
                firsts[key] = tally.time or 0, thread
            yield key, tally, rates

    for key, tally, rates in _added_up(keyed()):
        groups[key].add(tally, rates)
        total.add(tally, rates)
    periods = [index for index, name in enumerate(by) if name in PERIODS]
    rows = []
    for key in sorted(groups, key=lambda key: ([key[index] for index in periods], -groups[key].cost, key)):
        row = dict(zip(by, key, strict=True)) | groups[key].figures()
        if key in firsts:
            started, thread = firsts[key]
            row |= {
                "agent": thread.agent,
                "project": thread.project,
                "started": selection.stamp(started or None),
            }
        rows.append(row)
    return Report(rows, total.totals.figures(), total.notes())


def _period_namer(label: Callable[[date], str], selection: Selection) -> Callable[[Thread, Tally], str]:
    return lambda _, tally: "" if tally.time is None else label(date_of(tally.time, selection))


def date_of(time: float, selection: Selection) -> date:
    return selection.local(time).date() if selection.zone else date.fromtimestamp(time)
