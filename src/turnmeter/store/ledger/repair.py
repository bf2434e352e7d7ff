"""Rebuilds a damaged ledger from all that can be read of it, and keeps the damaged file."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

from msgspec import DecodeError, msgpack

from turnmeter.model.thread import Depth, Flag, Thread
from turnmeter.query.marks import Mark
from turnmeter.store.ledger.caches import delete_caches
from turnmeter.store.ledger.database import Database, draft_beside, is_circumstance, open_database
from turnmeter.store.ledger.file_rows import FileRow, save_file_row
from turnmeter.store.ledger.marks import save_marks
from turnmeter.store.ledger.migration import scrub_home, scrubbed_file
from turnmeter.store.ledger.packing import (
    decode_blocks,
    decode_calls,
    decode_head,
    decode_tallies,
    pack,
    unpack,
)
from turnmeter.store.ledger.rows import Row, check_structure, read_rows, write_row
from turnmeter.store.ledger.salvage import intact_rows
from turnmeter.store.ledger.schema import TABLES, version_of
from turnmeter.store.ledger.thread_rows import ThreadRow
from turnmeter.store.ledger.writer import Writer
from turnmeter.store.scrubbing import scrub

_EMPTY_LIST: Final = msgpack.encode([])
_decode_mark: Final = msgpack.Decoder(Mark).decode


@dataclass
class Repair:
    """What became of a damaged ledger. The threads here are only heads."""

    damaged_copy: Path
    unreadable_tables: list[str]
    saved: int = 0  # threads
    without_calls: list[tuple[Thread, int]] = field(default_factory=list)  # with how many were lost
    without_blocks: list[Thread] = field(default_factory=list)
    without_names: list[Thread] = field(default_factory=list)
    unknown: int = 0  # threads of which only a trace is left

    def less(self, billed: list[Thread]) -> "Repair":
        """Without the losses that logs have made up for, given the threads that are billed now."""
        names = {(thread.agent, thread.id) for thread in billed}
        return replace(
            self,
            without_calls=[lost for lost in self.without_calls if (lost[0].agent, lost[0].id) not in names],
            without_names=[thread for thread in self.without_names if (thread.agent, thread.id) in names],
        )


def unreadable_tables(path: Path) -> list[str] | None:
    """None if the ledger is sound. Opening it also rolls back a write that was interrupted."""
    try:
        with closing(open_database(str(path))) as database:
            version_of(database, path)
            tables = [table for table in TABLES if not _is_readable(database, table)]
            with suppress(sqlite3.DatabaseError):
                check_structure(database)
                return tables or None
            return tables
    except (sqlite3.DatabaseError, UnicodeError, MemoryError) as error:
        if is_circumstance(error):
            raise
        return list(TABLES)


def _is_readable(database: Database, table: str) -> bool:
    try:
        read_rows(database, table)
    except sqlite3.DatabaseError as error:
        if is_circumstance(error):
            raise
        return False
    return True


def repair(path: Path, unreadable: list[str]) -> Repair:
    """The damaged file stays in place until the new one is complete."""
    copy = path.with_name(f"ledger.damaged-{time.strftime('%Y%m%d-%H%M%S')}.sqlite")
    while copy.exists():
        copy = copy.with_stem(f"{copy.stem}+")
    outcome = Repair(copy, unreadable)
    remains = _Remains()
    for row in intact_rows(path.read_bytes()):
        remains.add(row)
    with draft_beside(path) as draft:
        with closing(open_database(str(draft))) as database:
            with database.transaction():
                remains.write(database, outcome)
            delete_caches()
            if remains.is_format_1:
                scrub_home(database)
        shutil.copy(path, copy)
        Path(f"{path}-journal").unlink(missing_ok=True)  # it would be played back into the new file
        draft.replace(path)
    return outcome


def damaged_copies(path: Path) -> list[Path]:
    return sorted(path.parent.glob("ledger.damaged-*.sqlite"))


class _Remains:
    """The rows that were found. A page does not name its table, so each row is known by its shape."""

    def __init__(self) -> None:
        self.is_format_1 = False
        self._files: list[FileRow] = []
        self._heads: dict[int, ThreadRow] = {}
        self._calls: dict[int, bytes] = {}
        self._blocks: dict[int, bytes] = {}
        self._numbers: set[int] = set()  # of all threads that left a row
        self._with_empty_list: set[int] = set()
        self._marks: dict[int, Mark] = {}
        self._others: list[tuple[str, Row]] = []

    def add(self, row: Row) -> None:
        match row:
            case (int(), bytes(), str(), *_):
                self._files.append(FileRow(*row))
                self.is_format_1 |= len(row) < len(FileRow._fields)
            case (int(number), int(), int(), int(), bytes(), bytes()):
                self._heads[number] = ThreadRow(*row)
            case (int(number), int(file), int(retired), bytes(head), bytes(tallies)):
                self._heads[number] = ThreadRow(number, file, retired, 0, head, tallies)
                self.is_format_1 = True
            case (int(number), bytes(body)):
                self._add_body(number, body)
            case (bytes(), bytes()):
                self._others.append(("forgotten", row))
            case (str(), bytes()):
                self._others.append(("pushes", row))

    def _add_body(self, number: int, body: bytes) -> None:
        with suppress(DecodeError, UnicodeError):
            self._marks[number] = _decode_mark(body)
            return
        self._numbers.add(number)
        if body == _EMPTY_LIST:
            self._with_empty_list.add(number)
            return
        for bodies, decode in ((self._calls, decode_calls), (self._blocks, decode_blocks)):
            with suppress(DecodeError, UnicodeError):
                decode(body)
                bodies[number] = body

    def write(self, database: Database, outcome: Repair) -> None:
        for file in self._files:
            save_file_row(database, scrubbed_file(file).stale())  # logs that survive make up for what is lost
        for table, row in self._others:
            write_row(database, table, *row)
        save_marks(database, [self._marks[number] for number in sorted(self._marks)])
        writer = Writer(database)
        for number in sorted(self._numbers | self._heads.keys()):
            if thread := self._thread(number, outcome):
                if self.is_format_1:
                    scrub(thread)
                for call in thread.calls:  # the thread that was billed for a copy may be lost
                    call.flags &= ~Flag.COPY
                head = self._heads.get(number)
                writer.write(number, head.file if head else 0, head.retired if head else 1, pack(thread))
                outcome.saved += 1
        writer.finish()

    def _thread(self, number: int, outcome: Repair) -> Thread | None:
        head, calls = self._heads.get(number), self._calls.get(number)
        blocks = self._blocks.get(number)
        if head and calls:
            if not blocks and number not in self._with_empty_list:
                outcome.without_blocks.append(decode_head(head.head))
            return unpack(head.head, calls, blocks)
        if calls:
            name = f"recovered-{number}"
            nameless = Thread(name, "unknown", name, Depth.COUNTS)
            outcome.without_names.append(nameless)
            return unpack(msgpack.encode(nameless), calls, blocks)
        if not head:
            outcome.unknown += 1
            return None
        thread, tallies = decode_head(head.head), decode_tallies(head.tallies)
        if tallies:
            outcome.without_calls.append((thread, sum(tally.calls for tally in tallies)))
        return thread if thread.attempt and not tallies else None
