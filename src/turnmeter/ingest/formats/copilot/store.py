"""Copilot's `session-store.db`, which has a row for each call of each session.

It completes the events of versions that logged only output, and stands in for events that are gone.
"""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from math import inf
from pathlib import Path
from typing import Final, NamedTuple

from msgspec import ValidationError, convert

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.calls import identify, seconds, session_key
from turnmeter.ingest.database import open_database, select, tables_of
from turnmeter.ingest.discovery import plain_or_compressed
from turnmeter.ingest.formats.copilot.records import Usage, call_of
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Depth, Setup, Thread

_USAGE: Final = "assistant_usage_events"
_TABLES: Final = (_USAGE, "sessions")
_USAGE_FIELDS: Final = {
    "model": "model",
    "input_tokens": "inputTokens",
    "cache_write_tokens": "cacheWriteTokens",
    "cache_read_tokens": "cacheReadTokens",
    "output_tokens": "outputTokens",
    "reasoning_tokens": "reasoningTokens",
    "reasoning_effort": "reasoningEffort",
    "initiator": "initiator",
    "duration_ms": "duration",
}
_COLUMNS: Final = ("session_id", "agent_id", "parent_tool_call_id", "created_at", "total_nano_aiu")
# How far apart a row and the event of its answer may be.
_SAME_OUTPUT_SECONDS: Final = 3600
_NO_OUTPUT_SECONDS: Final = 120
_NEIGHBOURS: Final = 32  # more than the subagents that answer at once


class StoredCall(NamedTuple):
    session: str
    agent: str  # empty in the main thread
    call: Call


class Answers:
    """A session's logged calls, to be matched with its rows, which have no id in common with them."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self._by_output: defaultdict[int, list[Call]] = defaultdict(list)
        for call in sorted(calls, key=_time_of):
            self._by_output[call.output].append(call)

    def take_match(self, row: Call) -> Call | None:
        """The nearest in time with the row's output, or else the nearest that states no output."""
        for output, tolerance in ((row.output, _SAME_OUTPUT_SECONDS), (0, _NO_OUTPUT_SECONDS)):
            calls = self._by_output[output]
            middle = bisect_left(calls, _time_of(row), key=_time_of)
            nearby = range(max(middle - _NEIGHBOURS, 0), min(middle + _NEIGHBOURS, len(calls)))
            gaps = [(abs(_time_of(calls[at]) - _time_of(row)), at) for at in nearby if _fits(calls[at], row)]
            gap, index = min(gaps, default=(inf, 0))
            if gap <= tolerance:
                return calls.pop(index)
        return None


def _fits(call: Call, row: Call) -> bool:
    return call.prompt == row.prompt if call.prompt else not row.purpose


def _time_of(call: Call) -> float:
    return call.time or 0


def recognises(log: Log) -> bool:
    try:
        with open_database(log, _TABLES) as database:
            return _USAGE in tables_of(database)
    except TurnmeterError:
        return False


def threads_of(log: Log) -> list[Thread]:
    threads: dict[tuple[str, str], Thread] = {}
    with open_database(log, _TABLES) as database:
        has_sessions = "sessions" in tables_of(database)
        projects = dict(database.execute(select(database, "sessions", ("id", "cwd")))) if has_sessions else {}
        for session, agent, call in _calls(log, database):
            if (session, agent) not in threads:
                name = f"{session}/{agent}" if agent else session
                thread = Thread(
                    name, "copilot", session, Depth.COUNTS, call.time, projects.get(session) or ""
                )
                if agent:
                    thread.subagent, thread.parent = "subagent", session
                threads[session, agent] = thread
            identify(call, f"copilot:{session}:{call.time}")
            call.seeks += (session_key(session, call),)
            threads[session, agent].calls.append(call)
    return list(threads.values())


def calls_of_session(events: Log, copilot_home: Path, session: str) -> list[StoredCall]:
    """A row is written before the event of its answer, so it is there when the events are read."""
    if not (path := plain_or_compressed(str(copilot_home / "session-store.db"))):
        return []
    try:
        store = Log(path)  # its own reading reports its bad rows
        with open_database(store, _TABLES) as database:
            return list(_calls(store, database, session))
    except (TurnmeterError, OSError) as error:
        events.report(0, f"session-store.db: {error}")
        return []


def _calls(log: Log, database: sqlite3.Connection, session: str | None = None) -> Iterator[StoredCall]:
    if _USAGE not in tables_of(database):
        return
    query = select(database, _USAGE, (*_COLUMNS, *_USAGE_FIELDS))
    if session is None:
        rows = database.execute(f"{query} ORDER BY rowid")
    else:
        rows = database.execute(f"{query} WHERE session_id = ? ORDER BY rowid", (session,))
    for name, agent, tool_call, created, credits, *values in rows:
        fields = dict(zip(_USAGE_FIELDS.values(), values, strict=True))
        try:
            usage = convert(fields | {"copilotUsage": {"totalNanoAiu": credits}}, Usage, strict=False)
            time = seconds(convert(created, datetime | None))
        except ValidationError as error:
            log.report(0, f"a row of usage: {error}")
        else:
            yield StoredCall(str(name), str(agent or tool_call or ""), call_of(usage, time, Setup()))
