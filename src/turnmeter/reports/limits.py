"""Usage beside the plan limits that a vendor logged. A quota is never guessed."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple, TypeAlias

from msgspec import Struct, field

from turnmeter.model.thread import Call, Quota, Thread
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.totals import Totals
from turnmeter.reports.usage import GrandTotal, Report, priced_calls

_Reading: TypeAlias = tuple[float, float]  # when, and the percentage used

_JITTER_SECONDS: Final = 600  # readings of one window disagree a little about when it resets


class _Limit(NamedTuple):
    user: str
    agent: str
    name: str
    minutes: int


class _Window(Struct):
    resets_at: float
    first: _Reading
    last: _Reading
    totals: Totals = field(default_factory=Totals)

    def add(self, first: _Reading, last: _Reading) -> None:
        self.first, self.last = min(self.first, first), max(self.last, last)


def report_limit_windows(store: Store, scope: Scope) -> Report:
    limits = _limits_in(store, scope)
    of_account = defaultdict(list)
    for limit, windows in limits.items():
        of_account[limit.user, limit.agent].append((limit, windows))
    total, outside = GrandTotal(), Totals()
    for thread, call, tally, rates in priced_calls(store, scope):
        total.add(tally, rates)
        covering = [
            window.totals
            for limit, windows in of_account[thread.user, thread.agent]
            if (window := _window_of(windows, limit.name, limit.minutes, call.time, call.quotas))
        ]
        for totals in covering or [outside]:
            totals.add(tally, rates)
    rows = [_row(limit, window, scope) for limit in sorted(limits) for window in limits[limit]]
    if outside.calls:
        rows.append({"limit-window": "no reading", **outside.figures()})
    overlap = (
        "A call counts in each window that covers it. Use on other devices is in the quota, not the tokens."
    )
    return Report(rows, total.totals.figures(), [*total.notes(), overlap])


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
    for selection in (
        chosen,
        Selection(chosen.since, chosen.until, readings=True).where(agent=chosen.named("agent")),
    ):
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


def _window_of(
    windows: list[_Window], name: str, minutes: int, time: float | None, quotas: tuple[Quota, ...]
) -> _Window | None:
    """The window that the call's own reading names; with no reading, the one that covers its time."""
    for quota in quotas:
        if (quota.name, quota.minutes) == (name, minutes) and quota.resets_at:
            return windows[bisect_right(windows, quota.resets_at, key=lambda window: window.resets_at) - 1]
    if quotas or time is None:
        return None
    index = bisect_right(windows, time, key=lambda window: window.resets_at)
    return (
        windows[index] if index < len(windows) and windows[index].resets_at - minutes * 60 <= time else None
    )


def _row(limit: _Limit, window: _Window, scope: Scope) -> dict[str, Any]:
    user, agent, name, minutes = limit
    length = f"{minutes / 1440:.0f}d" if minutes > 1440 else f"{minutes / 60:.0f}h"
    return {
        "limit-window": f"{name} {length} to {scope.selection.local(window.resets_at):%Y-%m-%d %H:%M}",
        "agent": agent,
        "user": user or None,
        "window_minutes": minutes,
        "resets_at": scope.selection.stamp(window.resets_at),
        "first_used_percent": window.first[1],
        "used_percent": window.last[1],
        **window.totals.figures(),
    }
