"""Adds another ledger to this one: its threads, its marks and what it has forgotten."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import DecodeError

from turnmeter.engine.duplicates import CallSet, without
from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats import SOURCES
from turnmeter.model.thread import Thread
from turnmeter.query.marks import without_places
from turnmeter.store.ledger.database import Database, open_database
from turnmeter.store.ledger.file_rows import FileRow, file_row, file_rows, save_file_row
from turnmeter.store.ledger.forget import erase_traces, remove_calls
from turnmeter.store.ledger.forgotten import add_forget, forgets_in, forgotten_in
from turnmeter.store.ledger.marks import load_marks, save_marks
from turnmeter.store.ledger.migration import convert
from turnmeter.store.ledger.packing import pack
from turnmeter.store.ledger.replacing import NewReading
from turnmeter.store.ledger.rows import check_structure, read_rows
from turnmeter.store.ledger.schema import FORMAT_VERSION, TABLES, version_of
from turnmeter.store.ledger.sheets import Sheets
from turnmeter.store.ledger.thread_rows import ThreadRow, all_thread_rows, load_thread
from turnmeter.store.ledger.writer import Writer


def merge(database: Database, path: Path) -> int:
    """Leaves the other file as it is. Returns how many stored calls went because it had forgotten them."""
    with _copy_of(path) as other, database.transaction():
        known = forgets_in(database)
        new_forgets = [calls for calls in forgets_in(other) if calls not in known]
        removed = 0
        for calls in new_forgets:
            add_forget(database, calls)
            removed += remove_calls(database, calls)
        _add_threads(database, other)
        marks = load_marks(other)
        for mark in load_marks(database):  # where both mark a session, this ledger's mark holds
            marks = [*without_places(marks, mark), mark]
        save_marks(database, marks)
    if new_forgets or known:  # what came in may name what was forgotten
        erase_traces(database)
    return removed


@contextmanager
def _copy_of(path: Path) -> Iterator[Database]:
    """A scratch copy in the current format, checked from end to end."""
    with closing(open_database("")) as copy:
        try:
            with closing(open_database(f"{path.absolute().as_uri()}?mode=ro")) as original:
                version = version_of(original, path)
                original.backup(copy)
            check_structure(copy)
            if version < FORMAT_VERSION:
                with copy.transaction():
                    convert(copy)
            for table in TABLES:
                read_rows(copy, table)
        except (sqlite3.DatabaseError, DecodeError, UnicodeError) as error:
            reason = str(error).partition(" with text ")[0]
            raise TurnmeterError(
                f"{path} cannot be read ({reason}), so nothing of it was added. To save what is left, "
                "copy it to FOLDER/ledger.sqlite and run `TURNMETER_HOME=FOLDER turnmeter ledger repair`"
            ) from error
        yield copy


def _add_threads(database: Database, other: Database) -> None:
    writer, forgotten = Writer(database), forgotten_in(database)
    sheets = Sheets(writer)
    sheet_modules = {source.module for source in SOURCES if source.corrected_in_place}
    files = {file.id: file for file in file_rows(other)}
    by_file: defaultdict[int, list[ThreadRow]] = defaultdict(list)
    for row in all_thread_rows(other):
        by_file[row.file].append(row)
    for file, rows in by_file.items():
        threads = list(_threads(other, rows, forgotten))
        if file in files and files[file].source in sheet_modules:
            sheets.link(file, [thread for _, thread in threads])
        _add_file(writer, file, files.get(file), threads)
    writer.finish()


def _threads(
    other: Database, rows: list[ThreadRow], forgotten: CallSet
) -> Iterator[tuple[ThreadRow, Thread]]:
    for row in rows:
        whole = load_thread(other, row)
        thread = without(whole, forgotten)
        if thread.calls or not whole.calls:
            yield row, thread


def _add_file(
    writer: Writer, file: int, facts: FileRow | None, threads: list[tuple[ThreadRow, Thread]]
) -> None:
    """Another machine may have another file at the same path, so such threads come in as retired."""
    if file_row(writer.database, file) or not facts:
        NewReading(writer, file, [pack(thread) for _, thread in threads]).store_beside()
    elif threads:
        save_file_row(writer.database, facts.stale())
        for row, thread in threads:
            writer.add(file, pack(thread), bool(row.retired))
