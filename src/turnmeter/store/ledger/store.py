"""Opens the ledger, and writes its threads."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Final

from msgspec import DecodeError

from turnmeter.errors import TurnmeterError
from turnmeter.settings import home, private_folder
from turnmeter.store.ledger.packing import Packed
from turnmeter.store.ledger.reading import LedgerReader
from turnmeter.store.ledger.rows import check_structure, read_row, write_row
from turnmeter.store.ledger.schema import connect

# Failures that lie with the machine and not with the file's content.
_CIRCUMSTANCES: Final = tuple(f"SQLITE_{name}" for name in ("BUSY", "CANTOPEN", "FULL", "IOERR", "READONLY"))


def ledger_path() -> Path:
    return home() / "ledger.sqlite"


@contextmanager
def open_ledger(scratch: bool = False) -> Iterator["Ledger"]:
    """The user's ledger, or a scratch one. A damaged ledger is reported and never replaced."""
    path = None if scratch else ledger_path()
    try:
        with closing(_connect(path)) as database:
            yield Ledger(database, keeps_results=not scratch)
    except (sqlite3.DatabaseError, DecodeError) as error:
        if not path or getattr(error, "sqlite_errorname", "").startswith(_CIRCUMSTANCES):
            raise _unusable(path, error) from error
        reason = str(error).partition(" with text ")[0]  # the rest would be the garbled bytes
        raise TurnmeterError(
            f"{path} is damaged ({reason}). It was left as it is, since it may be the only copy of that "
            "history: restore a backup, or move it aside to start afresh"
        ) from error


def _connect(path: Path | None) -> sqlite3.Connection:
    try:
        if path:
            private_folder()
        return connect(path)
    except OSError as error:
        raise _unusable(path, error.strerror) from error
    except (UnicodeError, MemoryError) as error:  # SQLite quotes a garbled schema, or believes a garbled size
        raise sqlite3.DatabaseError("its schema cannot be read") from error


def _unusable(path: Path | None, reason: object) -> TurnmeterError:
    if not path:
        return TurnmeterError(f"the scratch ledger: {reason}; TMPDIR chooses its folder")
    return TurnmeterError(f"{path}: {reason}; nothing in it was changed. TURNMETER_HOME chooses its folder")


class Ledger(LedgerReader):
    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it or none, whenever the process dies; one writer at a time."""
        self.end_snapshot()
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            check_structure(self.database)  # writing among damaged pages could overwrite sound ones
            yield
            self.database.execute("COMMIT")  # unlike commit(), it waits for the readers

    def insert(self, file: int, packed: Packed) -> int:
        number: int = self.database.execute("SELECT ifnull(max(id), 0) + 1 FROM threads").fetchone()[0]
        self._write(number, file, False, packed, blocks=True)
        return number

    def update(self, number: int, packed: Packed, blocks: bool = False, retire: bool = False) -> None:
        _, file, retired, *_ = read_row(self.database, "threads", number)
        self._write(number, file, retired or retire, packed, blocks)

    def _write(self, number: int, file: int, retired: bool, packed: Packed, blocks: bool) -> None:
        write_row(self.database, "threads", number, file, int(retired), packed.head, packed.tallies)
        for table in ("keys", "calls", "blocks") if blocks else ("keys", "calls"):
            write_row(self.database, table, number, getattr(packed, table))

    def delete(self, number: int) -> None:
        self.database.execute("DELETE FROM threads WHERE id = ?", (number,))
        for table in ("keys", "calls", "blocks"):
            self.database.execute(f"DELETE FROM {table} WHERE thread = ?", (number,))
