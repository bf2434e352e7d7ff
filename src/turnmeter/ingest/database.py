"""An agent's SQLite database. It may also hold credentials, so only the named tables can be read."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.log import Log
from turnmeter.ingest.unpacking import codec_of

_SIGNATURE: Final = b"SQLite format 3\0"
_JOURNAL_MODE: Final = slice(18, 20)  # in the file's header
_NO_WRITE_AHEAD_LOG: Final = b"\1\1"


def is_database(log: Log) -> bool:
    return log.head.startswith(_SIGNATURE)


@contextmanager
def open_database(log: Log, tables: Collection[str]) -> Iterator[sqlite3.Connection]:
    """One read-only snapshot, while the agent goes on writing."""

    def authorize(action: int, table: str | None, *_: str | None) -> int:
        is_refused = action == sqlite3.SQLITE_READ and table != "sqlite_master" and table not in tables
        return sqlite3.SQLITE_DENY if is_refused else sqlite3.SQLITE_OK

    try:
        with closing(_connect(log)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.set_authorizer(authorize)
            connection.execute("BEGIN")
            yield connection
    except sqlite3.Error as error:
        raise TurnmeterError(f"the database cannot be read: {error}") from None


def tables_of(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def select(connection: sqlite3.Connection, table: str, columns: Collection[str]) -> str:
    """The start of a query in which the columns that an older version lacks are null."""
    present = {row[1] for row in connection.execute(f"PRAGMA table_info({table})")}
    return f"SELECT {', '.join(name if name in present else 'NULL' for name in columns)} FROM {table}"


def _connect(log: Log) -> sqlite3.Connection:
    path = Path(log.path).resolve()
    with path.open("rb") as file:
        is_compressed = codec_of(file.read(len(_SIGNATURE)))
    if is_compressed:
        content = bytearray(log.content())
        content[_JOURNAL_MODE] = _NO_WRITE_AHEAD_LOG  # a database in memory can have none
        connection = sqlite3.connect(":memory:", isolation_level=None)
        connection.deserialize(content)
        return connection
    # With no write-ahead log nobody has it open, and `immutable` keeps SQLite from creating one.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, isolation_level=None)
