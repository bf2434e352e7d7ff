"""The ledger as one row a call, with the rates that priced it. The sheet reader reads these rows back."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import Any, Final, TypeAlias

from turnmeter.engine.images import images_by_call
from turnmeter.engine.samples import cost_of
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Attempt, Call, Flag, Thread
from turnmeter.query.dimensions import OF_CALLS, PERIODS
from turnmeter.query.disk_rows import DiskRows
from turnmeter.query.labels import Labeller, date_of
from turnmeter.query.marks import by_attempt
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.rules.prices.rates import COUNTS, Rates

_Placed: TypeAlias = tuple[float, tuple[int, ...], dict[str, Any]]  # its thread's start, its keys, its cells

# Unlike a report's cache_write, short_write leaves out the long ones: each count has one rate.
COUNT_COLUMNS: Final = ("input", "short_write", "long_write", "cache_read", "output")
RATE_COLUMNS: Final = tuple(f"{name}_usd_per_mtok" for name in COUNT_COLUMNS)
COLUMNS: Final[dict[str, type]] = {
    "task": str,
    "attempt": str,
    "step": int,
    "model": str,
    "time_utc": datetime,
    **dict.fromkeys(COUNT_COLUMNS, int),
    **dict.fromkeys(RATE_COLUMNS, float),
    "fees_usd": float,
    "cost_usd": float,
    "unpriced_tokens": int,
    "outcome": str,
    "criterion": str,
    "counted": int,  # 0 for a pass or fee that belongs to a neighbouring call
    "reasoning": int,
    **dict.fromkeys(("day", "agent", "project", "session", "thread", "purpose"), str),
    **dict.fromkeys(("platform", "tier", "speed", "region", "call_key"), str),
    "images": int,
    "image_sizes": str,
    "image_detail": str,
}
# Every other dimension has a column too. `config` has one as a tag, and a period follows from `day`.
_LABELS: Final = [name for name in OF_CALLS if name not in (*COLUMNS, *PERIODS, "config")]
COLUMNS.update(dict.fromkeys(_LABELS, str))
_BUCKETS: Final = 1 << 18
_NO_ATTEMPT: Final = Attempt("", "")


def call_rows(store: Store, scope: Scope) -> DiskRows:
    """Threads in order of time. Every row has `COLUMNS`, then one `tag:name` for each tag in use."""
    rows = DiskRows(_keyed(chain.from_iterable(store.map(partial(_rows_of, scope), scope.selection))))
    rows.names = [*COLUMNS, *sorted(set(rows.names) - set(COLUMNS))]
    return rows


def _keyed(rows: Iterable[_Placed]) -> Iterator[tuple[float, dict[str, Any]]]:
    """Two billed calls with one key would be taken for one when they are read back."""
    used = defaultdict[int, "array[int]"](lambda: array("Q"))  # a set would take ten times the memory
    for started, keys, row in rows:
        if key := next((key for key in keys if key not in used[key % _BUCKETS]), 0):
            used[key % _BUCKETS].append(key)
        row["call_key"] = f"k{key:016x}" if key else ""
        yield started, row


def _rows_of(scope: Scope, threads: Iterable[Thread]) -> list[_Placed]:
    rows = []
    labeller = Labeller(_LABELS)
    for thread in chain.from_iterable(map(by_attempt, threads)):
        tags = {f"tag:{tag}": value for tag, value in (thread.attempt or _NO_ATTEMPT).tags.items()}
        of_thread = {name: entry.label(thread) for name, entry in labeller.of_threads.items()}
        for step, (call, images) in enumerate(zip(thread.calls, images_by_call(thread), strict=True), 1):
            if scope.selection.bills(call):
                row = _figures(call, scope.prices.of(call)) | _circumstances(thread, call, scope) | of_thread
                row |= {name: entry.label(call.setup) for name, entry in labeller.of_setups.items()}
                row |= {"images": images.number, "image_sizes": images.sizes, "image_detail": images.detail}
                rows.append((thread.started or 0, call.keys, row | tags | {"step": step}))
    return rows


def _figures(call: Call, rates: Rates) -> dict[str, Any]:
    counts = call.input, call.cache_write - call.long_write, call.long_write, call.cache_read, call.output
    known = any(counts) or not call.flags & Flag.NO_USAGE
    cost = cost_of(call, rates)
    return {
        **{name: count if known else None for name, count in zip(COUNT_COLUMNS, counts, strict=True)},
        **{
            title: None if name in rates.missing else getattr(rates, name) / 10**6
            for title, name in zip(RATE_COLUMNS, COUNTS, strict=True)
        },
        "fees_usd": dollars(sum(fee for _, fee in rates.fees_of(call))),
        "cost_usd": cost.usd,
        "unpriced_tokens": cost.unpriced_tokens,
        "counted": int(not call.flags & Flag.PART),
        "reasoning": call.reasoning,
    }


def _circumstances(thread: Thread, call: Call, scope: Scope) -> dict[str, Any]:
    attempt = thread.attempt or _NO_ATTEMPT
    return {
        "task": attempt.task,
        "attempt": attempt.id,
        "outcome": {True: "pass", False: "fail", None: ""}[attempt.success],
        "criterion": attempt.criterion,
        # Cut to the millisecond, as a spreadsheet would round a day's last moment into the next.
        "time_utc": None if call.time is None else datetime.fromtimestamp(int(call.time * 1000) / 1000, UTC),
        "day": "" if call.time is None else date_of(call.time, scope.selection.zone).isoformat(),
        "agent": thread.agent,
        "project": thread.project,
        "session": thread.session or thread.id,
        "thread": thread.id,
        "purpose": call.purpose,
        **{name: getattr(call.setup, name) for name in ("model", "platform", "tier", "speed", "region")},
    }
