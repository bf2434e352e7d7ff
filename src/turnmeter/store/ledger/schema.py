"""The ledger's tables and format version."""

import sqlite3
from pathlib import Path
from typing import Final

from turnmeter.errors import TurnmeterError

APPLICATION_ID: Final = 0x7475726E  # "turn"
FORMAT_VERSION: Final = 2
PAGE_BYTES: Final = 16384

# Each table also ends in a checksum column.
TABLES: Final = {
    "files": """
        id INTEGER PRIMARY KEY,  -- a hash of the path, so that a forgotten file can stay known
        path BLOB NOT NULL,
        source TEXT NOT NULL,
        stamp TEXT NOT NULL,
        size INTEGER NOT NULL,
        skipped INTEGER NOT NULL,
        problems BLOB NOT NULL,
        version INTEGER NOT NULL,  -- of the reader
        ends INTEGER NOT NULL""",
    "threads": """
        id INTEGER PRIMARY KEY,
        file INTEGER NOT NULL,
        retired INTEGER NOT NULL,  -- its file no longer shows all that it holds
        digest INTEGER NOT NULL,  -- of its calls and blocks
        head BLOB NOT NULL,
        tallies BLOB NOT NULL""",
    "keys": "thread INTEGER PRIMARY KEY, body BLOB NOT NULL",
    "calls": "thread INTEGER PRIMARY KEY, body BLOB NOT NULL",
    "blocks": "thread INTEGER PRIMARY KEY, body BLOB NOT NULL",
    "forgotten": "keys BLOB NOT NULL, seeks BLOB NOT NULL",
    "pushes": "place TEXT PRIMARY KEY, body BLOB NOT NULL",
    "marks": "id INTEGER PRIMARY KEY, body BLOB NOT NULL",
}


def create_tables(database: sqlite3.Connection) -> None:
    """Adds the tables that are missing, and labels the file with the current format."""
    for table, columns in TABLES.items():
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns}, checksum INTEGER NOT NULL)")
    database.execute("CREATE INDEX IF NOT EXISTS threads_by_file ON threads (file)")
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def version_of(database: sqlite3.Connection, path: Path | None) -> int:
    """Raises unless this is a ledger in a format that can be read."""
    # One statement, so that it sees one state. Fetching the schema's text shows whether that is garbled.
    application, version, tables = database.execute(
        "SELECT *, (SELECT group_concat(sql) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not tables:
        raise sqlite3.DatabaseError("it was emptied")
    if application != APPLICATION_ID:
        raise sqlite3.DatabaseError("it is not labelled as a ledger")
    if version > FORMAT_VERSION:
        raise TurnmeterError(
            f"{path} has format {version}, and this turnmeter reads up to {FORMAT_VERSION}; upgrade turnmeter"
        )
    if version < 1:
        raise sqlite3.DatabaseError("its format version is lost")
    return int(version)


def is_ledger(path: Path) -> bool:
    """Whether this is an SQLite file whose header names it as a ledger."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID.to_bytes(4)
