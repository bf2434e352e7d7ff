"""Brings a ledger up to date: reads the files that changed, and counts each call once."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Final, NamedTuple

from turnmeter.engine.duplicates import CallSet, without
from turnmeter.errors import TurnmeterError
from turnmeter.ingest.discovery import Found, full_stamp
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.model.thread import Problem, Thread
from turnmeter.rules.prices.catalog import Catalog
from turnmeter.store.ledger.file_rows import FileRow, file_id, file_row, hash_of_ends, save_file_row
from turnmeter.store.ledger.forgotten import forgotten_in
from turnmeter.store.ledger.packing import Packed, encode, pack
from turnmeter.store.ledger.pool import batched, cores, in_parallel
from turnmeter.store.ledger.replacing import NewReading
from turnmeter.store.ledger.store import Ledger
from turnmeter.store.ledger.worktrees import has_unplaced_worktrees, merge_worktrees, with_known_projects
from turnmeter.store.ledger.writer import Writer

if TYPE_CHECKING:
    from turnmeter.store.ledger.sheets import Sheets

_BYTES_WORTH_A_POOL: Final = 24 << 20
_BATCH_BYTES: Final = 8 << 20  # the other workers are idle during the last one
_FILE_OVERHEAD_BYTES: Final = 20_000  # opening a file takes as long as reading this much
_SOURCES: Final = {source.module: source for source in SOURCES}


class FileResult(NamedTuple):
    found: Found
    source: Source | None
    stamp: str
    ends: int
    threads: list[Packed]
    problems: list[Problem]
    skipped: int
    failed: bool
    kept_rows: int = 0  # of a sheet: those that it no longer shows, but that stay in the ledger


def sync(
    ledger: Ledger,
    files: Iterable[Found],
    progress: Callable[[int, int], None] = lambda done, total: None,
    replace_sheets: bool = False,
) -> list[FileResult]:
    """Returns what reading each changed file came to, without its threads."""
    changed = _changed(ledger, {found.path: found for found in files}.values(), replace_sheets)
    if not changed:
        return []
    with ledger.transaction():
        changed = _changed(ledger, changed, replace_sheets)  # another sync may have held the lock
        total = sum(found.size for found in changed)
        done = 0
        storer = _Storer(Writer(ledger.database), replace_sheets)
        results = []
        for result in _read_all(
            changed, partial(_read, forgotten_in(ledger.database), ledger.keeps_checkpoints)
        ):
            results.append(storer.store(result)._replace(threads=[]))
            done += result.found.size
            progress(done, total)
        storer.writer.finish()
        if has_unplaced_worktrees(ledger.database):
            merge_worktrees(ledger.database)
    return results


def skipped_in(ledger: Ledger, files: Iterable[Found]) -> int:
    """How many records of these files the ledger lacks, because they could not be read."""
    skipped = dict(ledger.database.execute("SELECT id, skipped FROM files WHERE skipped").fetchall())
    return sum(skipped.get(file_id(found.path), 0) for found in files) if skipped else 0


def _changed(ledger: Ledger, files: Iterable[Found], all_sheets: bool) -> list[Found]:
    # No checksum is needed: a garbled stamp only makes its file look changed.
    known = {row[0]: row[1:] for row in ledger.database.execute("SELECT id, source, stamp FROM files")}
    changed = []
    for found in files:
        module, stamp = known.get(file_id(found.path), ("", ""))
        source = _SOURCES.get(module)
        is_asked_for = all_sheets and source.corrected_in_place if source else found.named
        if is_asked_for or stamp != full_stamp(found, source):
            changed.append(found)
    return changed


def _read_all(files: list[Found], read: Callable[[Found], FileResult]) -> Iterator[FileResult]:
    def weigh(found: Found) -> int:
        return found.size + _FILE_OVERHEAD_BYTES

    # Largest first, so that the workers finish together.
    load = sum(map(weigh, files))
    batches = batched(sorted(files, key=weigh, reverse=True), weigh, min(_BATCH_BYTES, load // (4 * cores())))
    worthwhile = load > _BYTES_WORTH_A_POOL and len(files) > 1
    for number, results in enumerate(in_parallel(partial(_read_batch, read), batches, worthwhile)):
        if worthwhile and not number:
            Catalog().warm_up()  # while the workers are busy
        yield from results


def _read_batch(read: Callable[[Found], FileResult], files: list[Found]) -> list[FileResult]:
    return [read(found) for found in files]


def _read(forgotten: CallSet, with_checkpoints: bool, found: Found) -> FileResult:
    from turnmeter.ingest.reading import read_file
    from turnmeter.store.scrubbing import censor, censored_reason

    source, threads, problems, skipped, failed = read_file(found, with_checkpoints)
    if source and source.module == "recordings":
        _scrub_old_recording(found.path, threads)
    for thread in threads:
        censor(thread)
    if forgotten.keys or forgotten.seeks:
        kept = ((thread, without(thread, forgotten)) for thread in threads)
        threads = [after for before, after in kept if after.calls or not before.calls]
    try:
        packed = [pack(thread) for thread in threads]
    except (UnicodeError, OverflowError):
        packed, failed = [], True
        problems = [Problem(found.path, 0, "it holds a name or number out of range")]
    problems = [Problem(problem.path, problem.line, censored_reason(problem.reason)) for problem in problems]
    ends = hash_of_ends(found, source, found.size) if source else 0
    return FileResult(found, source, full_stamp(found, source), ends, packed, problems, skipped, failed)


def _scrub_old_recording(path: str, threads: list[Thread]) -> None:
    """One may turn up after the migration, from a backup or from a program that was still running."""
    from turnmeter.store.ledger.recordings import is_own_recording, may_hold_secrets, scrub_recording
    from turnmeter.store.scrubbing import scrub

    with suppress(OSError, TurnmeterError):  # reading it has reported the same
        if may_hold_secrets(path):
            for thread in threads:
                scrub(thread)
            if is_own_recording(path):
                scrub_recording(path)


class _Storer:
    """Stores what was read of each file."""

    def __init__(self, writer: Writer, replace_sheets: bool) -> None:
        self.writer = writer
        self._replace_sheets = replace_sheets

    def store(self, result: FileResult) -> FileResult:
        file = file_id(result.found.path)
        known = file_row(self.writer.database, file)
        if not result.failed:
            result = self._store_threads(file, known, result)
        save_file_row(self.writer.database, _row_of(file, known, result))
        return result

    def _store_threads(self, file: int, known: FileRow | None, result: FileResult) -> FileResult:
        found, source = result.found, result.source
        if source and source.corrected_in_place:
            try:
                kept = self._sheets.store(file, result.threads, bool(known and known.is_untouched(found)))
            except TurnmeterError as error:
                return result._replace(problems=[Problem(found.path, 0, str(error))], failed=True)
            return result._replace(kept_rows=kept)
        by_new_reader = bool(known and source and known.version != source.version)
        only_grew = bool(known and source and _only_grew(found, source, known))
        threads = with_known_projects(self.writer.database, file, result.threads) if known else result.threads
        NewReading(self.writer, file, threads, by_new_reader).store(only_grew)
        return result

    @cached_property
    def _sheets(self) -> "Sheets":
        from turnmeter.store.ledger.sheets import Sheets

        return Sheets(self.writer, self._replace_sheets)


def _only_grew(found: Found, source: Source, known: FileRow) -> bool:
    """Whether the file still holds all that it held when it was last read."""
    if known.source != source.module or found.size < known.size:
        return False
    if known.ends:
        return known.ends == hash_of_ends(found, source, known.size)
    return known.is_untouched(found) and not source.companions  # format 1 kept no hash


def _row_of(file: int, known: FileRow | None, result: FileResult) -> FileRow:
    found, source = result.found, result.source
    path = os.fsencode(found.path) if result.threads or result.problems else known.path if known else b""
    problems = encode([(problem.line, problem.reason) for problem in result.problems])
    if result.failed and known:  # the rest of the row describes the threads that are still stored
        return known.stale()._replace(path=path, skipped=result.skipped, problems=problems)
    module, version = (source.module, source.version) if source else ("", 0)
    row = FileRow(
        file, path, module, result.stamp, found.size, result.skipped, problems, version, result.ends
    )
    return row.stale() if result.failed else row
