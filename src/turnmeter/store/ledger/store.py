"""The ledger as a store to read, and the few ways in which its threads are written."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Final, TypeAlias, TypeVar

from msgspec import DecodeError

from turnmeter.engine.tallies import Tally
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.settings import home, private_folder
from turnmeter.store.ledger.packing import Packed, decode_head, decode_tallies, encode, unpack
from turnmeter.store.ledger.pool import batched, in_parallel
from turnmeter.store.ledger.rows import check_structure, read_row, read_rows, write_row
from turnmeter.store.ledger.schema import connect

T = TypeVar("T")
_Stored: TypeAlias = tuple[bytes, bytes, bytes | None]

_BATCH_BYTES: Final = 1 << 19
_CALLS_WORTH_A_POOL: Final = 8000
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
            yield Ledger(database)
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


class Ledger:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterator[tuple[Thread, list[Tally]]]:
        return ((head, tallies) for _, head, tallies in self._selected(selection))

    def threads(self, selection: Selection, blocks: bool = True) -> Iterator[Thread]:
        return (unpack(*stored) for stored in self._labelled(list(self._selected(selection)), blocks))

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterator[T]:
        selected = list(self._selected(selection))
        calls = sum(tally.calls for *_, tallies in selected for tally in tallies)
        batches = batched(self._labelled(selected, blocks), lambda parts: len(parts[1]), _BATCH_BYTES)
        return in_parallel(partial(_apply, function), batches, worthwhile=calls > _CALLS_WORTH_A_POOL)

    def _labelled(self, selected: list[tuple[int, Thread, list[Tally]]], blocks: bool) -> Iterator[_Stored]:
        """With the attempts that marks and parents give. These are never written back."""
        from turnmeter.query.marks import label
        from turnmeter.store.ledger.marks import load_marks

        label([(head, tallies) for _, head, tallies in selected], load_marks(self.database))
        return ((encode(head), *self._bodies(number, blocks)) for number, head, _ in selected)

    def _selected(self, selection: Selection) -> Iterator[tuple[int, Thread, list[Tally]]]:
        is_narrowed = selection.narrows_calls
        for number, _, _, head, packed in read_rows(self.database, "threads"):
            thread = decode_head(head)
            if selection.has_thread(thread):
                tallies = decode_tallies(packed)
                if selection.readings:
                    if not tallies:
                        yield number, thread, tallies
                elif (
                    any(selection.has(x.time, x.setup) for x in tallies)
                    if is_narrowed
                    else tallies or thread.attempt
                ):
                    yield number, thread, tallies

    def thread(self, number: int, blocks: bool = True) -> Thread:
        return unpack(read_row(self.database, "threads", number)[3], *self._bodies(number, blocks))

    def _bodies(self, number: int, blocks: bool) -> tuple[bytes, bytes | None]:
        calls = read_row(self.database, "calls", number)[1]
        return calls, read_row(self.database, "blocks", number)[1] if blocks else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it or none, whenever the process dies; one writer at a time."""
        self.end_snapshot()
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            check_structure(self.database)  # writing among damaged pages could overwrite sound ones
            yield
            self.database.execute("COMMIT")  # unlike commit(), it waits for the readers

    def begin_snapshot(self) -> None:
        """From here on, reads see one state of the ledger. Another process's sync waits meanwhile."""
        self.database.execute("BEGIN")

    def end_snapshot(self) -> None:
        self.database.commit()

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


def _apply(function: Callable[[Iterable[Thread]], T], batch: list[_Stored]) -> T:
    return function(unpack(*stored) for stored in batch)
