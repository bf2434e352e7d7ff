"""The ledger's SQLite file: creating it, connecting to it, and writing to it safely."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Final

from turnmeter.settings import write_atomically
from turnmeter.store.ledger.rows import check_structure
from turnmeter.store.ledger.schema import FORMAT_VERSION, PAGE_BYTES, create_tables, version_of

WAIT_SECONDS: Final = 600  # for another process's sync
UNFINISHED_MIGRATION: Final = "unfinished_migration"  # a table that exists only meanwhile

_RETRY_SECONDS: Final = 0.2
_CHECK_EVERY_SECONDS: Final = 7 * 86_400
_CIRCUMSTANCES: Final = tuple(f"SQLITE_{name}" for name in ("BUSY", "CANTOPEN", "FULL", "IOERR", "READONLY"))


class Database(sqlite3.Connection):
    """A connection that waits for a lock in short tries, since SQLite's own wait ignores Ctrl-C."""

    path: Path | None = None  # None for a scratch ledger

    def execute(self, *statement: Any) -> sqlite3.Cursor:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            try:
                return super().execute(*statement)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Writes all or nothing, whenever the process dies. There is one writer at a time."""
        self.commit()
        self.execute("BEGIN IMMEDIATE")
        with self:
            if self.path and not _is_as_left(self.path):
                check_structure(self)  # writing among damaged pages could overwrite sound ones
            yield
            self.execute("COMMIT")  # unlike commit(), it waits for the readers
        if self.path:
            _note_as_left(self.path)


def is_circumstance(error: BaseException) -> bool:
    """Whether a failure lies with the machine, and not with the file's content."""
    return getattr(error, "sqlite_errorname", "").startswith(_CIRCUMSTANCES)


def connect(path: Path | None) -> Database:
    """Opens a ledger in the current format. With no path, a scratch one that is gone when it is closed."""
    if not path:
        return _with_tables(open_database(""))
    if not path.exists():
        _create(path)
    database = open_database(str(path))
    database.path = path
    try:
        is_old = version_of(database, path) < FORMAT_VERSION
        if is_old or database.execute(f"PRAGMA table_info({UNFINISHED_MIGRATION})").fetchall():
            from turnmeter.store.ledger.migration import migrate

            migrate(database)
    except BaseException:
        database.close()
        raise
    return database


def open_database(address: str) -> Database:
    """Connects to a path or a `file:` URI, without looking at its content."""
    is_uri = address.startswith("file:")
    database = sqlite3.connect(
        address, timeout=_RETRY_SECONDS, isolation_level=None, factory=Database, uri=is_uri
    )
    database.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    database.execute("PRAGMA secure_delete = ON")  # otherwise deleted rows stay readable in free pages
    return database


@contextmanager
def draft_beside(path: Path) -> Iterator[Path]:
    """A new, empty ledger under a temporary name."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.touch(mode=0o600)
    try:
        with closing(open_database(str(draft))) as database:
            _with_tables(database)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def _with_tables(database: Database) -> Database:
    with database.transaction():
        create_tables(database)
    return database


def _create(path: Path) -> None:
    """The file appears with its tables, so an empty one can only mean that its content was lost."""
    with draft_beside(path) as draft:
        try:
            os.link(draft, path)  # unlike renaming, this spares a ledger that another process just made
        except OSError:
            if not path.exists():  # the file system has no links
                draft.rename(path)


def _is_as_left(path: Path) -> bool:
    """Whether nothing has touched the file since turnmeter last wrote it, and it was checked lately."""
    with suppress(OSError):
        return path.with_suffix(".checked").read_bytes() == _stamp(path)
    return False


def _note_as_left(path: Path) -> None:
    with suppress(OSError):  # without the note, the next sync only takes longer
        write_atomically(path.with_suffix(".checked"), _stamp(path), durable=False)


def _stamp(path: Path) -> bytes:
    facts = path.stat()
    week = time.time() // _CHECK_EVERY_SECONDS
    return f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns} {week}".encode()
