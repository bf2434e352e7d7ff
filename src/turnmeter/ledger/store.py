"""The ledger as books to read, and the few ways in which its threads are written."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Final, TypeAlias, TypeVar

from msgspec import DecodeError

from turnmeter.analysis.books import Grain
from turnmeter.analysis.selection import Selection
from turnmeter.analysis.tallies import Tally
from turnmeter.errors import TurnmeterError
from turnmeter.ledger.packing import Packed, decode_head, decode_tallies, encode, unpack
from turnmeter.ledger.pool import batched, in_parallel
from turnmeter.ledger.schema import connect
from turnmeter.model import Thread
from turnmeter.settings import home, private_folder

T = TypeVar("T")
_Stored: TypeAlias = tuple[bytes, bytes, bytes | None]

_BATCH_BYTES: Final = 1 << 19
_CALLS_WORTH_A_POOL: Final = 8000


def ledger_path() -> Path:
    return home() / "ledger.sqlite"


@contextmanager
def open_ledger(scratch: bool = False) -> Iterator["Ledger"]:
    """The user's ledger, or a scratch one. A damaged ledger is reported and never replaced."""
    path = None if scratch else private_folder() / ledger_path().name
    try:
        with closing(connect(path)) as database:
            yield Ledger(database)
    except sqlite3.OperationalError as error:
        raise TurnmeterError(f"{path or 'the scratch ledger'}: {error}; nothing in it was changed") from error
    except (sqlite3.DatabaseError, DecodeError) as error:
        raise TurnmeterError(
            f"{path} is damaged ({error}). It was left as it is, since it may be the only copy of that "
            "history: restore a backup, or move it aside to start afresh"
        ) from error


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
        from turnmeter.analysis.marks import label
        from turnmeter.ledger.marks import load_marks

        label([(head, tallies) for _, head, tallies in selected], load_marks(self.database))
        return ((encode(head), *self._stored(number, blocks)[1:]) for number, head, _ in selected)

    def _selected(self, selection: Selection) -> Iterator[tuple[int, Thread, list[Tally]]]:
        is_narrowed = selection.since is not None or selection.until is not None or selection.models
        for number, head, packed in self.database.execute("SELECT id, head, tallies FROM threads").fetchall():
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
        return unpack(*self._stored(number, blocks))

    def _stored(self, number: int, blocks: bool) -> _Stored:
        stored: _Stored = self.database.execute(
            "SELECT head, body, (SELECT body FROM blocks WHERE thread = id AND ?)"
            " FROM threads JOIN calls ON thread = id WHERE id = ?",
            (blocks, number),
        ).fetchone()
        return stored

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it or none, whenever the process dies; one writer at a time."""
        self.let_go()
        self.database.execute("BEGIN IMMEDIATE")
        with self.database:
            yield

    def hold_still(self) -> None:
        """From here on, reads see one state of the ledger. Another process's sync waits meanwhile."""
        self.database.execute("BEGIN")

    def let_go(self) -> None:
        self.database.commit()

    def insert(self, file: int, packed: Packed) -> int:
        execute = self.database.execute
        row = execute("INSERT INTO threads (file, head, tallies) VALUES (?, ?, ?)", (file, *packed[:2]))
        execute("INSERT INTO keys VALUES (?, ?)", (row.lastrowid, packed.keys))
        execute("INSERT INTO calls VALUES (?, ?)", (row.lastrowid, packed.calls))
        execute("INSERT INTO blocks VALUES (?, ?)", (row.lastrowid, packed.blocks))
        return row.lastrowid or 0

    def update(self, number: int, packed: Packed, blocks: bool = False) -> None:
        self.database.execute("UPDATE threads SET head = ?, tallies = ? WHERE id = ?", (*packed[:2], number))
        for table in ("keys", "calls", "blocks") if blocks else ("keys", "calls"):
            self.database.execute(
                f"UPDATE {table} SET body = ? WHERE thread = ?", (getattr(packed, table), number)
            )

    def delete(self, number: int) -> None:
        self.database.execute("DELETE FROM threads WHERE id = ?", (number,))
        for table in ("keys", "calls", "blocks"):
            self.database.execute(f"DELETE FROM {table} WHERE thread = ?", (number,))


def _apply(function: Callable[[Iterable[Thread]], T], batch: list[_Stored]) -> T:
    return function(unpack(*stored) for stored in batch)
