"""Stores a new reading of a sheet. Unlike a log, a sheet gets corrected, overwritten and saved anew."""

import os
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats import SOURCES
from turnmeter.model.thread import Thread
from turnmeter.store.ledger.file_rows import file_row
from turnmeter.store.ledger.packing import Packed, pack, unpack
from turnmeter.store.ledger.sheet_overlaps import Overlap, SheetRow, outlasting, rows_in
from turnmeter.store.ledger.thread_rows import ThreadRow, load_thread, rows_of_file
from turnmeter.store.ledger.writer import Writer


class _Stored(NamedTuple):
    row: ThreadRow
    thread: Thread


class Sheets:
    """The sheets in a ledger, during one transaction."""

    def __init__(self, writer: Writer, replaces: bool = False) -> None:
        """With `replaces`, a sheet takes the place of its file's earlier rows and of those it overlaps."""
        self._writer, self._database, self._replaces = writer, writer.database, replaces
        modules = {source.module for source in SOURCES if source.corrected_in_place}
        files = self._database.execute("SELECT id, source FROM files")
        self._unindexed = {file for file, module in files if module in modules}
        self._files_with: defaultdict[Hashable, set[int]] = defaultdict(set)

    def store(self, file: int, packed: list[Packed], is_untouched: bool) -> int:
        """Returns how many of the file's rows stay although it no longer shows them.

        Raises, before any write, if it cannot be told whether the sheet corrects another or adds to it.
        """
        own = self._load(file)
        kept = 0
        if own or self._files_with or self._unindexed - {file}:
            threads = [unpack(parts.head, parts.calls) for parts in packed]
            new = rows_in(threads)
            overlaps = self._overlaps(file, new)
            self._refuse_ambiguous(overlaps)
            kept = self._overwrite(own, new, is_untouched)
            for other, overlap in overlaps.items():
                if self._replaces and (overlap.is_same_calls or overlap.is_ambiguous):
                    self._remove(self._load(other), [old for old, _ in overlap.pairs] + overlap.only_old)
                elif overlap.is_same_calls:
                    _link(overlap, threads)
            packed = list(map(pack, threads))
        for parts in packed:
            self._writer.add(file, parts)
        self._unindexed.add(file)
        return kept

    def link(self, file: int, threads: list[Thread]) -> None:
        """Makes the rows of another ledger's sheet count once beside those that are stored."""
        new = rows_in(threads)
        for overlap in self._overlaps(None, new).values():
            if overlap.is_same_calls:
                _link(overlap, threads)
        self._unindexed.add(file)

    def _overlaps(self, file: int | None, new: list[SheetRow]) -> dict[int, Overlap]:
        """With each other file that has an equal row."""
        for other in self._unindexed - {file}:
            for row in _rows(self._load(other)):
                self._files_with[row.content()].add(other)
            self._unindexed.remove(other)
        others = {other for row in new for other in self._files_with.get(row.content(), ()) if other != file}
        stored = {other: _rows(self._load(other)) for other in sorted(others)}
        return {other: Overlap(old, new) for other, old in stored.items() if old}

    def _refuse_ambiguous(self, overlaps: dict[int, Overlap]) -> None:
        for other, overlap in overlaps.items():
            if overlap.is_ambiguous and not self._replaces:
                known = file_row(self._database, other)
                name = os.fsdecode(known.path) if known and known.path else "another sheet"
                raise TurnmeterError(
                    f"{len(overlap.pairs):,} of its rows are also in {name}, but others differ. "
                    "If it corrects that sheet, read it alone or use `ledger import --replace`; if they are "
                    "different calls, add a `project` or `tag:` column that says so"
                )

    def _overwrite(self, own: list[_Stored], new: list[SheetRow], is_untouched: bool) -> int:
        """Removes the file's earlier rows that the new ones replace, and returns how many are retired."""
        current = [stored for stored in own if not stored.row.retired]
        retired = [stored for stored in own if stored.row.retired]
        if self._replaces:
            self._keep(own, [])
            return 0
        staying = [] if is_untouched else outlasting(_rows(current), new)
        earlier = _not_shown_again(_rows(retired), new)
        staying = _not_shown_again(staying, new)
        self._keep(own, earlier + staying)
        return len(staying)

    def _keep(self, stored: list[_Stored], rows: list[SheetRow]) -> None:
        """Retires these rows of the stored threads, and removes the others."""
        kept = {id(row.call) for row in rows}
        for row, thread in stored:
            calls = [call for call in thread.calls if id(call) in kept]
            if not calls:
                self._writer.remove(row)
            elif not row.retired or len(calls) < len(thread.calls):
                self._writer.update(row._replace(retired=1), replace(thread, calls=calls))

    def _remove(self, stored: list[_Stored], rows: list[SheetRow]) -> None:
        keys = {row.call.keys[0] for row in rows}
        for row, thread in stored:
            calls = [call for call in thread.calls if call.keys[0] not in keys]
            if not calls:
                self._writer.remove(row)
            elif len(calls) < len(thread.calls):
                self._writer.update(row, replace(thread, calls=calls))

    def _load(self, file: int) -> list[_Stored]:
        rows = rows_of_file(self._database, file)
        return [_Stored(row, load_thread(self._database, row, blocks=False)) for row in rows]


def _rows(stored: list[_Stored]) -> list[SheetRow]:
    return rows_in([thread for _, thread in stored])


def _not_shown_again(old: list[SheetRow], new: list[SheetRow]) -> list[SheetRow]:
    if not (old and new):
        return old
    overlap = Overlap(old, new)
    is_same = overlap.is_same_calls or overlap.is_ambiguous or len(overlap.pairs) == len(new)
    shown = {
        id(row.call) for row, other in overlap.pairs if is_same or row.call.keys[0] == other.call.keys[0]
    }
    return [row for row in old if id(row.call) not in shown]


def _link(overlap: Overlap, threads: list[Thread]) -> None:
    """Gives each new row the key of its equal, and its attempt and session their earlier names."""
    attempts, sessions = {}, {}
    for old, new in overlap.pairs:
        if old.call.keys[0] not in new.call.keys:
            new.call.keys += old.call.keys[:1]
            new.call.seeks += old.call.keys[:1]
            sessions[new.thread.session] = old.thread.session
            if new.thread.attempt and old.thread.attempt:
                attempts[new.thread.attempt.task, new.thread.attempt.id] = old.thread.attempt.id
    for thread in threads:
        thread.session = sessions.get(thread.session, thread.session)
        if attempt := thread.attempt:
            thread.attempt = replace(attempt, id=attempts.get((attempt.task, attempt.id), attempt.id))
