"""A report with one row for each call."""

from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

from turnmeter.analysis.books import Books
from turnmeter.analysis.report import UNKNOWN
from turnmeter.analysis.selection import Scope
from turnmeter.analysis.spool import Spool
from turnmeter.analysis.tallies import tallies_of
from turnmeter.analysis.totals import Totals
from turnmeter.model import Call, Flag, Thread, dollars


def list_calls(books: Books, scope: Scope) -> Spool:
    """In order of time, with the undated ones last."""
    return Spool(chain.from_iterable(books.map(partial(_rows_of, scope), scope.selection, blocks=False)))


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
