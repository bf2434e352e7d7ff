"""OpenCode's database, and the sessions that `opencode export` writes.

The database also holds credentials. It is opened read-only, and SQLite is told to refuse every other table.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.documents import parse, parse_record, parse_records
from turnmeter.ingest.formats.opencode.conversation import thread_of
from turnmeter.ingest.formats.opencode.records import Export, Message, Part, Session, Time
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread

_SQLITE: Final = b"SQLite format 3\0"
_EXPORT: Final = re.compile(rb'\{\s*"(?:info":.{0,2000}?"id":\s*"ses_|messages":.*?"modelID":)', re.DOTALL)
_TABLES: Final = {
    "sqlite_master",
    "session",
    "message",
    "part",
    "session_v2",
    "session_message",
    "session_part",
}
_LAYOUTS: Final = ({"session", "message", "part"}, {"session_v2", "session_message"})


def recognises(log: Log) -> bool:
    if not log.head.startswith(_SQLITE):
        # PowerShell redirects into UTF-16.
        start = log.head.replace(b"\0", b"").lstrip(b"\xff\xfe \t\r\n")
        return bool(_EXPORT.match(start))
    try:
        with closing(_connect(log.path)) as database:
            tables = _tables_of(database)
    except sqlite3.Error:  # locked or damaged, which `read` will say
        return Path(log.path).name.startswith("opencode")
    return any(layout <= tables for layout in _LAYOUTS)


def read(log: Log) -> Iterator[Thread]:
    threads = _read_database(log) if log.head.startswith(_SQLITE) else [_read_export(log)]
    return (thread for thread in threads if thread.calls)


def _read_export(log: Log) -> Thread:
    export = parse(log.content(), Export)
    messages = list(parse_records(log, export.messages, Message, "message"))
    for message in messages:
        if message.info:
            message.info.parts = message.parts
    return thread_of(export.info, export.info.parent or export.info.id, (m.info or m for m in messages))


def _read_database(log: Log) -> list[Thread]:
    try:
        with closing(_connect(log.path)) as connection:
            connection.execute("BEGIN")  # one snapshot, while OpenCode goes on writing
            return _Database(log, connection).threads()
    except sqlite3.Error as error:
        raise TurnmeterError(f"OpenCode's database cannot be read: {error}") from None


def _connect(path: str) -> sqlite3.Connection:
    """With no write-ahead log nobody has it open, and `immutable` keeps SQLite from creating one."""
    file = Path(path).resolve()
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    connection = sqlite3.connect(f"{file.as_uri()}?{mode}", uri=True, isolation_level=None)
    connection.text_factory = lambda text: text.decode(errors="replace")
    connection.set_authorizer(_authorize)
    return connection


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    return (
        sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_READ and table not in _TABLES else sqlite3.SQLITE_OK
    )


def _tables_of(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


class _Database:
    def __init__(self, log: Log, connection: sqlite3.Connection) -> None:
        self._log = log
        self._query = connection.execute
        self._tables = _tables_of(connection)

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
        return {
            name: Session(name, parent, directory or "", version or "", Time(created))
            for name, parent, directory, version, created in self._query(f"SELECT {columns} FROM {table}")
        }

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
