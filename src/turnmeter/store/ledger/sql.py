"""SQL over the ledger. The views are built for each query, so the stored form stays free to change."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from operator import attrgetter
from typing import Any, Final, NamedTuple

from turnmeter.engine.attribution import attribute
from turnmeter.engine.samples import cost_of
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Flag, Thread, Trait
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store

Values = tuple[object, ...]

_SETUP: Final = "model provider platform version branch effort speed tier region"
_COUNTS: Final = "input cache_write long_write cache_read output reasoning"
_of_setup: Final = attrgetter(*_SETUP.split())
_counts: Final = attrgetter(*_COUNTS.split())


class View(NamedTuple):
    columns: str
    rows: Callable[[Thread, Scope], Iterator[Values]]
    needs_blocks: bool = False


def _threads(thread: Thread, scope: Scope) -> Iterator[Values]:
    names = thread.id, thread.agent, thread.session, thread.project, thread.subagent, thread.parent
    task = (thread.attempt.task, thread.attempt.id, thread.attempt.success) if thread.attempt else (None,) * 3
    yield *names, thread.user, scope.selection.stamp(thread.started), len(thread.compactions), *task


def _calls(thread: Thread, scope: Scope) -> Iterator[Values]:
    for number, call in enumerate(thread.calls):
        if scope.selection.bills(call):
            cost = cost_of(call, scope.prices.of(call))
            stamp = scope.selection.stamp(call.time)
            yield (
                *(thread.id, number, thread.agent, thread.session, thread.project),
                *(stamp, stamp and stamp[:10]),
                *_of_setup(call.setup),
                *(call.id, call.request_id, call.purpose, call.error),
                *_counts(call),
                *(cost.usd, cost.unpriced_tokens, call.miss_reason),
                *(bool(call.flags & Flag.OUTPUT_AT_LEAST), bool(call.flags & Flag.PART)),
            )


def _blocks(thread: Thread, scope: Scope) -> Iterator[Values]:
    for charge in attribute(thread, scope).charges:
        block = charge.block
        if charge.calls:
            yield (
                *(thread.id, thread.session),
                *(block.kind.value, block.tool, block.target, block.enters, block.leaves),
                *(block.size, charge.tokens, charge.calls, bool(block.traits & Trait.ERROR)),
                *map(dollars, (charge.entry, charge.carry, charge.rebuild, charge.cost)),
                charge.unpriced_tokens,
            )


VIEWS: Final = {
    "threads": View(
        "thread agent session project subagent parent user started compactions task attempt success", _threads
    ),
    "calls": View(
        f"thread number agent session project time day {_SETUP} response_id request_id purpose error "
        f"{_COUNTS} cost_usd unpriced_tokens miss_reason output_is_lower_bound is_part",
        _calls,
    ),
    "blocks": View(
        "thread session kind tool target enters leaves bytes tokens calls is_error "
        "entry_usd carry_usd rebuild_usd cost_usd unpriced_tokens",
        _blocks,
        needs_blocks=True,
    ),
}


def _rows_of(name: str, scope: Scope, threads: Iterable[Thread]) -> list[Values]:
    return [row for thread in threads for row in VIEWS[name].rows(thread, scope)]


def query(store: Store, scope: Scope, sql: str) -> tuple[list[str], list[dict[str, Any]]]:
    """The names of the columns, and the rows."""
    with closing(sqlite3.connect("")) as database:
        for name, view in VIEWS.items():
            columns = view.columns.split()
            database.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
            if re.search(rf"\b{name}\b", sql, re.IGNORECASE):
                for rows in store.map(partial(_rows_of, name, scope), scope.selection, view.needs_blocks):
                    database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(columns))})", rows)
        database.execute(  # the ledger may hold several readings of one thread
            "DELETE FROM threads WHERE rowid NOT IN"
            " (SELECT min(rowid) FROM threads GROUP BY thread, agent, session, user, task, attempt)"
        )
        database.commit()
        database.execute("PRAGMA query_only = ON")
        try:
            cursor = database.execute(sql)
            names = [column[0] for column in cursor.description or ()]
            names = [f"{name}:{at}" if name in names[:at] else name for at, name in enumerate(names)]
            return names, [dict(zip(names, row, strict=True)) for row in cursor]
        except sqlite3.Error as error:
            raise TurnmeterError(
                f"{error}. The views are {', '.join(VIEWS)}, and they are read-only"
            ) from None
