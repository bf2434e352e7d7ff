"""A report with one row for each call."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

from turnmeter.engine.tallies import tallies_of
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Call, Flag, Thread
from turnmeter.query.disk_rows import DiskRows
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.totals import Totals
from turnmeter.reports.usage import UNKNOWN


def list_calls(store: Store, scope: Scope) -> DiskRows:
    """In order of time, with the undated ones last."""
    return DiskRows(chain.from_iterable(store.map(partial(_rows_of, scope), scope.selection, blocks=False)))


def _rows_of(scope: Scope, threads: Iterable[Thread]) -> list[tuple[float, dict[str, Any]]]:
    return [
        (call.time or float("inf"), _row_of(thread, call, scope))
        for thread in threads
        for call in filter(scope.selection.bills, thread.calls)
    ]


def _row_of(thread: Thread, call: Call, scope: Scope) -> dict[str, Any]:
    totals = Totals()
    totals.add(tallies_of([call])[0], scope.prices.of(call))
    return {
        "call": call.id or call.request_id or f"{thread.id}:{(call.seeks or (0,))[0]:x}",
        "time": scope.selection.stamp(call.time),
        "agent": thread.agent,
        "session": thread.session,
        "thread": thread.id,
        "model": call.setup.model or UNKNOWN,
        **totals.figures(),
        "purpose": call.purpose,
        "error": call.error,
        "retry_group": call.retry_group,
        "sent_twice": bool(call.flags & Flag.SENT_TWICE),
        "recorded_cost_usd": None if call.recorded_cost is None else dollars(call.recorded_cost),
    }
