"""What the ledger has read, source by source."""

import os
from collections import Counter

from msgspec import Struct, msgpack

from turnmeter.ingest.discovery import places_of
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.store.ledger.file_rows import FileRow, file_rows
from turnmeter.store.ledger.packing import decode_tallies
from turnmeter.store.ledger.store import Ledger
from turnmeter.store.ledger.thread_rows import all_thread_rows


class SourceRow(Struct):
    source: str
    files: int
    files_gone: int
    bytes: int
    calls: int
    skipped: int
    found_in: list[str]
    looked_in: list[str]
    cannot_show: str


class SkippedInput(Struct):
    path: str
    line: int
    reason: str


class Inventory(Struct):
    rows: list[SourceRow]
    unknown_files: int
    problems: list[SkippedInput]


def inventory(ledger: Ledger) -> Inventory:
    calls: Counter[int] = Counter()
    for row in all_thread_rows(ledger.database):
        calls[row.file] += sum(tally.calls for tally in decode_tallies(row.tallies))
    files = file_rows(ledger.database)
    return Inventory(
        rows=[_row_of(source, [x for x in files if x.source == source.module], calls) for source in SOURCES],
        unknown_files=sum(not file.source for file in files),
        problems=[
            SkippedInput(_printable(os.fsdecode(file.path)), line, reason)
            for file in files
            for line, reason in msgpack.decode(file.problems)
        ],
    )


def _row_of(source: Source, files: list[FileRow], calls: Counter[int]) -> SourceRow:
    paths = [os.fsdecode(file.path) for file in files if file.path]
    places = list(places_of(source))
    other_folders = {os.path.dirname(path) for path in paths if not path.startswith(tuple(places))}
    return SourceRow(
        source=source.title,
        files=len(files),
        files_gone=sum(not os.path.exists(path) for path in paths),
        bytes=sum(file.size for file in files),
        calls=sum(calls[file.id] for file in files),
        skipped=sum(file.skipped for file in files),
        found_in=list(map(_printable, [*filter(os.path.isdir, places), *sorted(other_folders)])),
        looked_in=list(map(_printable, places)),
        cannot_show=source.cannot_show,
    )


def _printable(path: str) -> str:
    return path.encode(errors="replace").decode()
