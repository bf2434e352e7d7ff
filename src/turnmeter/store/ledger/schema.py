"""The ledger's file: its tables, its format version, and opening it safely."""

import os
import sqlite3
import time
from pathlib import Path
from typing import Any, Final

from turnmeter.errors import TurnmeterError

APPLICATION_ID: Final = 0x7475726E  # "turn"
WAIT_SECONDS: Final = 600  # for another process's sync
_SPELL_SECONDS: Final = 0.2

# One script a format version. A ledger is brought up to date by those it has not had.
MIGRATIONS: Final = (
    """
    CREATE TABLE files (
        id INTEGER PRIMARY KEY,  -- a hash of the path, so that a forgotten file can stay known
        path BLOB NOT NULL,
        source TEXT NOT NULL,
        stamp TEXT NOT NULL,
        size INTEGER NOT NULL,
        skipped INTEGER NOT NULL,
        problems BLOB NOT NULL,
        checksum INTEGER NOT NULL
    );
    CREATE TABLE threads (
        id INTEGER PRIMARY KEY,
        file INTEGER NOT NULL,
        retired INTEGER NOT NULL,  -- its file was rewritten without some of its calls
        head BLOB NOT NULL,
        tallies BLOB NOT NULL,
        checksum INTEGER NOT NULL
    );
    CREATE INDEX threads_by_file ON threads (file);
    CREATE TABLE keys (thread INTEGER PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE calls (thread INTEGER PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE blocks (thread INTEGER PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE forgotten (keys BLOB NOT NULL, seeks BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE pushes (place TEXT PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE marks (id INTEGER PRIMARY KEY, body BLOB NOT NULL, checksum INTEGER NOT NULL)
    """,
)
FORMAT_VERSION: Final = len(MIGRATIONS)


class _Patient(sqlite3.Connection):
    """Waits for a lock in short spells, since SQLite's own wait is deaf to Ctrl-C."""

    def execute(self, *statement: Any) -> sqlite3.Cursor:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                return super().execute(*statement)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise


def connect(path: Path | None) -> sqlite3.Connection:
    """With no path, a scratch ledger that is gone when it is closed."""
    if path and not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    database = sqlite3.connect(path or "", timeout=_SPELL_SECONDS, isolation_level=None, factory=_Patient)
    database.execute("PRAGMA page_size = 16384")
    if _version_of(database, path) < FORMAT_VERSION:
        database.execute("BEGIN IMMEDIATE")
        with database:
            for script in MIGRATIONS[_version_of(database, path) :]:
                for statement in script.split(";"):
                    database.execute(statement)
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("COMMIT")
    return database


def _version_of(database: sqlite3.Connection, path: Path | None) -> int:
    # One statement, so that it sees one state. Fetching the schema's text shows whether that is garbled.
    application, version, tables = database.execute(
        "SELECT *, (SELECT group_concat(sql) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and tables:
        raise TurnmeterError(f"{path} is damaged, or another program's; move it, or set TURNMETER_HOME")
    if version > FORMAT_VERSION:
        raise TurnmeterError(
            f"{path} has format {version}, and this turnmeter reads up to {FORMAT_VERSION}; upgrade turnmeter"
        )
    if version < 1 and tables:
        raise sqlite3.DatabaseError("its format version is lost")
    return int(version)
