"""OpenCode's database, and the sessions that `opencode export` writes."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.database import is_database, open_database, select, tables_of
from turnmeter.ingest.documents import parse, parse_record, parse_records
from turnmeter.ingest.formats.opencode.conversation import thread_of
from turnmeter.ingest.formats.opencode.records import Cache, Export, Message, Part, Session, Time, Tokens
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread

_EXPORT: Final = re.compile(rb'\{\s*"(?:info":.{0,2000}?"id":\s*"ses_|messages":.*?"modelID":)', re.DOTALL)
_TABLES: Final = ("session", "message", "part", "session_v2", "session_message", "session_part")
_TOTALS: Final = (
    "tokens_input",
    "tokens_output",
    "tokens_reasoning",
    "tokens_cache_read",
    "tokens_cache_write",
)
_LAYOUTS: Final = ({"session", "message", "part"}, {"session_v2", "session_message"})


def recognises(log: Log) -> bool:
    if not is_database(log):
        # PowerShell redirects into UTF-16.
        start = log.head.replace(b"\0", b"").lstrip(b"\xff\xfe \t\r\n")
        return bool(_EXPORT.match(start))
    try:
        with open_database(log, _TABLES) as database:
            tables = tables_of(database)
    except TurnmeterError:  # locked or damaged, which `read` will say
        return Path(log.path).name.startswith("opencode")
    return any(layout <= tables for layout in _LAYOUTS)


def read(log: Log) -> Iterator[Thread]:
    threads = _read_database(log) if is_database(log) else [_read_export(log)]
    return (thread for thread in threads if thread.calls)


def _read_export(log: Log) -> Thread:
    export = parse(log.content(), Export)
    messages = list(parse_records(log, export.messages, Message, "message"))
    for message in messages:
        if message.info:
            message.info.parts = message.parts
    return thread_of(export.info, export.info.parent or export.info.id, (m.info or m for m in messages))


def _read_database(log: Log) -> list[Thread]:
    with open_database(log, _TABLES) as connection:
        return _Database(log, connection).threads()


class _Database:
    def __init__(self, log: Log, connection: sqlite3.Connection) -> None:
        self._log = log
        self._connection = connection
        self._query = connection.execute
        self._tables = tables_of(connection)

    def threads(self) -> list[Thread]:
        """An upgrade to version 2 copies a session and keeps its id. The one that went on is the longer."""
        threads: dict[str, Thread] = {}
        for table, messages_of in (("session", self._messages), ("session_v2", self._messages_v2)):
            sessions = self._sessions(table)
            for name, session in sessions.items():
                thread = thread_of(session, _root_of(name, sessions), messages_of(name))
                threads[name] = max(thread, threads.get(name, thread), key=lambda thread: len(thread.calls))
        return list(threads.values())

    def _sessions(self, table: str) -> dict[str, Session]:
        if table not in self._tables:
            return {}
        columns = "id, parent_id, directory, version, CAST(time_created AS REAL)"
        sessions = {
            name: Session(name, parent, directory or "", version or "", Time(created))
            for name, parent, directory, version, created in self._query(f"SELECT {columns} FROM {table}")
        }
        if table == "session_v2":
            self._add_totals(sessions)
        return sessions

    def _add_totals(self, sessions: dict[str, Session]) -> None:
        query = select(self._connection, "session_v2", ("id", "fork_session_id", "cost", *_TOTALS))
        for name, forked_from, cost, *counts in self._query(query):
            # A fork's totals may include its parent's.
            if (
                not forked_from
                and isinstance(cost, float)
                and all(isinstance(count, int) for count in counts)
            ):
                fresh, output, reasoning, read, written = counts
                sessions[name].tokens = Tokens(fresh, output, reasoning, Cache(read, written))
                sessions[name].cost = cost

    def _messages(self, session: str) -> Iterator[Message]:
        parts = self._parts("part", "id", session)
        query = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
        for name, data in self._query(query, (session,)):
            if message := parse_record(self._log, data or b"", Message, f"message {name}"):
                message.id, message.parts = name, parts[name]
                yield message

    def _messages_v2(self, session: str) -> Iterator[Message]:
        parts = self._parts("session_part", "ordinal", session)
        query = "SELECT id, type, CAST(data AS BLOB) FROM session_message WHERE session_id = ? ORDER BY seq"
        for name, kind, data in self._query(query, (session,)):
            if message := parse_record(self._log, data or b"", Message, f"message {name}"):
                message.id, message.type, message.parts = name, kind, parts[name]
                yield message

    def _parts(self, table: str, order: str, session: str) -> defaultdict[str, list[Part]]:
        parts: defaultdict[str, list[Part]] = defaultdict(list)
        if table in self._tables:
            query = f"SELECT {order}, message_id, CAST(data AS BLOB) FROM {table} WHERE session_id = ?"
            for _, message, data in sorted(self._query(query, (session,))):  # SQLite would copy each text
                if part := parse_record(self._log, data or b"", Part, "a part of a message"):
                    parts[message].append(part)
        return parts


def _root_of(name: str, sessions: dict[str, Session]) -> str:
    seen = set()
    while name in sessions and name not in seen:
        seen.add(name)
        name = sessions[name].parent or name
    return name
