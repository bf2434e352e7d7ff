"""Opens the ledger, and says what to do if it cannot be used."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from msgspec import DecodeError

from turnmeter.errors import TurnmeterError
from turnmeter.settings import home, private_folder
from turnmeter.store.ledger.database import Database, connect, is_circumstance
from turnmeter.store.ledger.reading import LedgerReader


def ledger_path() -> Path:
    return home() / "ledger.sqlite"


@contextmanager
def open_ledger(scratch: bool = False, follows: bool = False) -> Iterator["Ledger"]:
    """The user's ledger, or a scratch one. A damaged ledger is reported and never replaced."""
    path = None if scratch else ledger_path()
    try:
        with closing(_connect(path)) as database:
            ledger = Ledger(database, keeps_results=not scratch)
            ledger.keeps_checkpoints = follows or not scratch
            yield ledger
    except (sqlite3.DatabaseError, DecodeError) as error:
        if not path or is_circumstance(error):
            raise _unusable(path, error) from error
        reason = str(error).partition(" with text ")[0]  # the rest would be the garbled bytes
        raise TurnmeterError(
            f"{path} is damaged ({reason}). It was left as it is, since it may be the only copy of that "
            "history. Restore a backup, or run `turnmeter ledger repair` to save all that can be read"
        ) from error


def _connect(path: Path | None) -> Database:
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
    database: Database
    keeps_checkpoints = False  # whether the logs that it reads are likely to be read again

    def transaction(self) -> AbstractContextManager[None]:
        self.end_snapshot()
        return self.database.transaction()

    def count_calls(self) -> int:
        return sum(tally.calls for head in self.heads() for tally in head.tallies)
