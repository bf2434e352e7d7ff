"""Usage beside the plan limits that a vendor logged. A quota is never guessed."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Final, NamedTuple, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from turnmeter.engine.samples import sample_of_calls
from turnmeter.model.sample import Sample
from turnmeter.model.thread import Call, Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill
from turnmeter.reports.results import Row
from turnmeter.reports.usage import Figures, Report, total_of

_Percentage: TypeAlias = tuple[float, float]  # when, and the percentage used

_JITTER_SECONDS: Final = 600  # readings of one window disagree a little about when it resets
_OVERLAP: Final = (
    "A call counts in each window that covers it. Use on other devices is in the quota, not the tokens."
)


class _Limit(NamedTuple):
    user: str
    agent: str
    name: str
    minutes: int


class _Window(Struct):
    resets_at: float
    first: _Percentage
    last: _Percentage
    used: Sample = field(default_factory=lambda: Sample.sum([]))

    def add(self, first: _Percentage, last: _Percentage) -> None:
        self.first = min(self.first, first)
        self.last = max(self.last, last)


class WindowFigures(Figures):
    agent: str
    user: str | None
    window_minutes: int
    resets_at: str | None
    first_used_percent: float
    used_percent: float


def report_limit_windows(store: Store, scope: Scope) -> Report[Figures]:
    limits = _limits_in(store, scope)
    of_account = defaultdict(list)
    for limit, windows in limits.items():
        of_account[limit.user, limit.agent].append((limit, windows))
    outside = Sample.sum([])
    for thread in store.threads(scope.selection, blocks=False):
        calls = list(filter(scope.selection.bills, thread.calls))
        covered: set[int] = set()
        for limit, windows in of_account[thread.user, thread.agent]:
            for window, own in groupby(calls, partial(_window_of, windows, limit)):
                if window:
                    some = list(own)
                    covered.update(map(id, some))
                    window.used = Sample.sum([window.used, sample_of_calls(some, scope.prices)])
        others = (call for call in calls if id(call) not in covered)
        outside = Sample.sum([outside, sample_of_calls(others, scope.prices)])
    rows: list[Row[Figures]] = [_row(x, window, scope) for x in sorted(limits) for window in limits[x]]
    if outside.usage.calls:
        rows.append(Row({"limit-window": "no reading"}, Figures.of(outside)))
    billed = bill(store, scope)
    return Report(rows, total_of(billed), [*billed.notes, _OVERLAP])


def _limits_in(store: Store, scope: Scope) -> dict[_Limit, list[_Window]]:
    by_reset: defaultdict[_Limit, dict[float, _Window]] = defaultdict(dict)
    for thread, call in _calls_and_readings(store, scope):
        for quota in call.quotas:
            if quota.resets_at and call.time:
                reading = call.time, quota.used_percent
                seen = by_reset[_Limit(thread.user, thread.agent, quota.name, quota.minutes)]
                window = seen.setdefault(quota.resets_at, _Window(quota.resets_at, reading, reading))
                window.add(reading, reading)
    return {limit: _joined(seen[time] for time in sorted(seen)) for limit, seen in by_reset.items()}


def _calls_and_readings(store: Store, scope: Scope) -> Iterator[tuple[Thread, Call]]:
    """A reading that came with no call is the account's, whatever project or model is selected."""
    chosen = scope.selection
    of_account = replace(chosen.of_times().where(agent=chosen.named("agent")), readings=True)
    for selection in chosen, of_account:
        for thread in store.threads(selection, blocks=False):
            yield from ((thread, call) for call in thread.calls if call.quotas and selection.bills(call))


def _joined(in_order: Iterable[_Window]) -> list[_Window]:
    windows: list[_Window] = []
    for window in in_order:
        if windows and window.resets_at - windows[-1].resets_at <= _JITTER_SECONDS:
            windows[-1].add(window.first, window.last)
        else:
            windows.append(window)
    return windows


def _window_of(windows: list[_Window], limit: _Limit, call: Call) -> _Window | None:
    """The window that the call's own reading names; with no reading, the one that covers its time."""
    for quota in call.quotas:
        if (quota.name, quota.minutes) == (limit.name, limit.minutes) and quota.resets_at:
            return windows[bisect_right(windows, quota.resets_at, key=lambda window: window.resets_at) - 1]
    if call.quotas or call.time is None:
        return None
    index = bisect_right(windows, call.time, key=lambda window: window.resets_at)
    if index < len(windows) and windows[index].resets_at - limit.minutes * 60 <= call.time:
        return windows[index]
    return None


def _row(limit: _Limit, window: _Window, scope: Scope) -> Row[WindowFigures]:
    minutes = limit.minutes
    length = f"{minutes / 1440:.0f}d" if minutes > 1440 else f"{minutes / 60:.0f}h"
    figures = WindowFigures.of(
        window.used,
        agent=limit.agent,
        user=limit.user or None,
        window_minutes=minutes,
        resets_at=scope.selection.stamp(window.resets_at),
        first_used_percent=window.first[1],
        used_percent=window.last[1],
    )
    resets = scope.selection.local(window.resets_at)
    return Row({"limit-window": f"{limit.name} {length} to {resets:%Y-%m-%d %H:%M}"}, figures)
