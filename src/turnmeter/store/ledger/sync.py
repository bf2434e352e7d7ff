"""Brings a ledger up to date: reads the files that changed, and counts each call once."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Final, NamedTuple

from xxhash import xxh3_64_intdigest

from turnmeter.engine.duplicates import Sought, settle, standings, without
from turnmeter.ingest.discovery import Found, full_stamp
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.model.thread import Flag, Problem
from turnmeter.rules.prices.catalog import Catalog
from turnmeter.store.ledger.forget import forgotten_in
from turnmeter.store.ledger.packing import Packed, encode, pack, unpack_keys
from turnmeter.store.ledger.pool import batched, cores, in_parallel
from turnmeter.store.ledger.rows import read_row, read_rows, write_row
from turnmeter.store.ledger.store import Ledger

_BYTES_WORTH_A_POOL: Final = 24 << 20
_BATCH_BYTES: Final = 24 << 20
_FILE_OVERHEAD_BYTES: Final = 20_000  # opening a file takes as long as reading this much
_SOURCES: Final = {source.module: source for source in SOURCES}


class FileResult(NamedTuple):
    found: Found
    source: Source | None
    stamp: str
    threads: list[Packed]
    problems: list[Problem]
    skipped: int
    failed: bool


def file_id(path: str) -> int:
    return xxh3_64_intdigest(os.fsencode(path)) >> 1


def sync(
    ledger: Ledger, files: Iterable[Found], progress: Callable[[int, int], None] = lambda done, total: None
) -> list[FileResult]:
    """Returns what reading each changed file came to, without its threads."""
    changed = _changed(ledger, {found.path: found for found in files}.values())
    if not changed:
        return []
    with ledger.transaction():
        changed = _changed(ledger, changed)  # another sync may have held the lock
        total, done = sum(found.size for found in changed), 0
        writer, results = _Writer(ledger), []
        for result in _read_all(changed, writer.forgotten):
            writer.store(result)
            results.append(result._replace(threads=[]))
            progress(done := done + result.found.size, total)
        writer.settle()
    return results


def skipped_in(ledger: Ledger, files: Iterable[Found]) -> int:
    """How many records of these files the ledger lacks, because they could not be read."""
    skipped = dict(ledger.database.execute("SELECT id, skipped FROM files WHERE skipped").fetchall())
    return sum(skipped.get(file_id(found.path), 0) for found in files) if skipped else 0


def _changed(ledger: Ledger, files: Iterable[Found]) -> list[Found]:
    # No checksum is needed: a garbled stamp only makes its file look changed.
    known = {row[0]: row[1:] for row in ledger.database.execute("SELECT id, source, stamp FROM files")}
    changed = []
    for found in files:
        module, stamp = known.get(file_id(found.path), ("", ""))
        if stamp != full_stamp(found, _SOURCES.get(module)) or (found.named and not module):
            changed.append(found)
    return changed


def _read_all(files: list[Found], forgotten: Sought) -> Iterator[FileResult]:
    def weigh(found: Found) -> int:
        return found.size + _FILE_OVERHEAD_BYTES

    # Largest first, so that the workers finish together.
    load = sum(map(weigh, files))
    batches = batched(sorted(files, key=weigh, reverse=True), weigh, min(_BATCH_BYTES, load // (4 * cores())))
    worthwhile = load > _BYTES_WORTH_A_POOL and len(files) > 1
    for number, results in enumerate(in_parallel(partial(_read_batch, forgotten), batches, worthwhile)):
        if worthwhile and not number:
            Catalog().warm_up()  # while the workers are busy
        yield from results


def _read_batch(forgotten: Sought, files: list[Found]) -> list[FileResult]:
    from turnmeter.ingest.reading import read_file

    results = []
    for found in files:
        source, threads, problems, skipped, failed = read_file(found)
        if any(forgotten):
            kept = ((thread, without(thread, forgotten)) for thread in threads)
            threads = [after for before, after in kept if after.calls or not before.calls]
        try:
            packed = [pack(thread) for thread in threads]
        except (UnicodeError, OverflowError):
            packed, failed = [], True
            problems = [Problem(found.path, 0, "it holds a name or number out of range")]
        results.append(
            FileResult(found, source, full_stamp(found, source), packed, problems, skipped, failed)
        )
    return results


class _Writer:
    """One sync's writes. It notes which keys turn up twice, since only those threads can hold copies."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.database = ledger.database
        self.forgotten = forgotten_in(ledger)
        self.written: set[int] = set()
        self.new_keys: set[int] = set()
        self.shared_keys: set[int] = set()
        self.withdrawn_keys: set[int] = set()

    def store(self, result: FileResult) -> None:
        found, file = result.found, file_id(result.found.path)
        if not result.failed:
            self._replace_threads(file, result)
        path = found.path if result.threads or result.problems else ""
        problems = encode([(problem.line, problem.reason) for problem in result.problems])
        source, stamp = result.source.module if result.source else "", "" if result.failed else result.stamp
        row = file, os.fsencode(path), source, stamp, found.size, result.skipped, problems
        write_row(self.database, "files", *row)

    def _replace_threads(self, file: int, result: FileResult) -> None:
        keys = [unpack_keys(packed.keys) for packed in result.threads]
        present: set[int] = set()
        for (number,) in self.database.execute("SELECT id FROM threads WHERE file = ?", (file,)).fetchall():
            old_keys = read_row(self.database, "keys", number)[1]
            present = present or set().union(*keys)
            if present.issuperset(unpack_keys(old_keys)):
                self.ledger.delete(number)
            elif result.source and result.source.corrected_in_place:
                self.withdrawn_keys.update(unpack_keys(old_keys))
                self.ledger.delete(number)
            else:
                self._retire(number, present)
        for packed, own_keys in zip(result.threads, keys, strict=True):
            self.written.add(self.ledger.insert(file, packed))
            self.shared_keys.update(self.new_keys.intersection(own_keys))
            self.new_keys.update(own_keys)

    def _retire(self, number: int, present: set[int]) -> None:
        """A rewritten log no longer shows some calls. They were paid for, so their thread stays."""
        thread = self.ledger.thread(number, blocks=False)
        for call in thread.calls:
            if not present.isdisjoint(call.seeks):
                call.flags |= Flag.COPY
        if all(call.flags & Flag.COPY for call in thread.calls):
            self.ledger.delete(number)
        else:
            self.ledger.update(number, pack(thread), retire=True)

    def settle(self) -> None:
        shared, changed_keys = self.shared_keys, self.new_keys
        changed_keys.update(self.withdrawn_keys)
        stored = []  # the threads that have a changed key
        for number, keys in read_rows(self.database, "keys"):
            met = () if number in self.written else changed_keys.intersection(unpack_keys(keys))
            shared.update(met)
            if met or number in self.written:
                stored.append((number, keys))
        if not shared:
            return
        retired = {number for (number,) in self.database.execute("SELECT id FROM threads WHERE retired")}
        involved = {
            n: self.ledger.thread(n, blocks=False)
            for n, keys in stored
            if not shared.isdisjoint(unpack_keys(keys))
        }
        standing = standings(involved)
        numbers = sorted(involved, key=lambda n: (n in retired, standing[n], n))
        threads = [involved[number] for number in numbers]
        for index in settle(threads, shared):
            self.ledger.update(numbers[index], pack(threads[index]))
