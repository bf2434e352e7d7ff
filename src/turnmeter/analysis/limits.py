"""Usage beside the plan limits that a vendor logged. A quota is never guessed."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct, field

from turnmeter.analysis.books import Books
from turnmeter.analysis.report import GrandTotal, Report, priced_calls
from turnmeter.analysis.selection import Scope, Selection
from turnmeter.analysis.totals import Totals
from turnmeter.model import Call, Flag, Quota, Thread

_JITTER_SECONDS: Final = 600  # readings of one window disagree a little about when it resets


class _Window(Struct):
    resets_at: float
    readings: list[tuple[float, float]] = []  # when, and the percentage used
    totals: Totals = field(default_factory=Totals)


def report_limit_windows(books: Books, scope: Scope) -> Report:
    calls = list(priced_calls(books, scope))
    readings: defaultdict[tuple[str, str, int], list[tuple[float, float, float]]] = defaultdict(list)
    for thread, call in [*(entry[:2] for entry in calls), *_lone_readings(books, scope)]:
        for quota in call.quotas:
            if quota.resets_at and call.time:
                readings[thread.agent, quota.name, quota.minutes].append(
                    (quota.resets_at, call.time, quota.used_percent)
                )
    limits = {limit: _windows_of(seen) for limit, seen in readings.items()}
    total, outside = GrandTotal(), Totals()
    for thread, call, tally, rates in calls:
        total.add(tally, rates)
        windows = [
            window
            for (agent, name, minutes), windows in limits.items()
            if agent == thread.agent
            and (window := _window_of(windows, name, minutes, call.time, call.quotas))
        ]
        for totals in [window.totals for window in windows] or [outside]:
            totals.add(tally, rates)
    rows = [_row(limit, window, scope) for limit in sorted(limits) for window in limits[limit]]
    if outside.calls:
        rows.append({"limit-window": "no reading", **outside.figures()})
    overlap = (
        "A call counts in each window that covers it. Use on other devices is in the quota, not the tokens."
    )
    return Report(rows, total.totals.figures(), [*total.notes(), overlap])


def _lone_readings(books: Books, scope: Scope) -> Iterator[tuple[Thread, Call]]:
    """Those that came with no call. They are the account's, whatever project or model is selected."""
    chosen = scope.selection
    selection = Selection(chosen.since, chosen.until, agents=chosen.agents, readings=True)
    for thread in books.threads(selection, blocks=False):
        yield from ((thread, x) for x in thread.calls if x.flags & Flag.READING and selection.bills(x))


def _windows_of(readings: list[tuple[float, float, float]]) -> list[_Window]:
    windows: list[_Window] = []
    for resets_at, time, used in sorted(readings):
        if not windows or resets_at - windows[-1].resets_at > _JITTER_SECONDS:
            windows.append(_Window(resets_at))
        windows[-1].readings.append((time, used))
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


def _row(limit: tuple[str, str, int], window: _Window, scope: Scope) -> dict[str, Any]:
    agent, name, minutes = limit
    length = f"{minutes / 1440:.0f}d" if minutes > 1440 else f"{minutes / 60:.0f}h"
    return {
        "limit-window": f"{name} {length} to {scope.selection.local(window.resets_at):%Y-%m-%d %H:%M}",
        "agent": agent,
        "window_minutes": minutes,
        "resets_at": scope.selection.stamp(window.resets_at),
        "first_used_percent": min(window.readings)[1],
        "used_percent": max(window.readings)[1],
        **window.totals.figures(),
    }
