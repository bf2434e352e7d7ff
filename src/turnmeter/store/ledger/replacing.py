"""Stores a new reading of a log. It replaces an earlier one only if nothing is lost by that."""

from functools import cached_property
from itertools import chain

from turnmeter.model.thread import Thread
from turnmeter.store.ledger.coverage import Coverage
from turnmeter.store.ledger.packing import Packed, unpack, unpack_keys
from turnmeter.store.ledger.thread_rows import ThreadRow, load_keys, load_thread, retire_thread, rows_of_file
from turnmeter.store.ledger.writer import Writer


class NewReading:
    """The threads that a file shows now."""

    def __init__(self, writer: Writer, file: int, threads: list[Packed], by_new_reader: bool = False) -> None:
        self._writer, self._database = writer, writer.database
        self._file, self._packed = file, threads
        self._by_new_reader = by_new_reader

    def store(self, only_grew: bool) -> None:
        """`only_grew` says that the file still holds all that it held at the last reading."""
        rows = rows_of_file(self._database, self._file)
        current = [row for row in rows if not row.retired]
        retired = [row for row in rows if row.retired and not self._removes(row)]
        is_sequel = only_grew and self._continues(current)
        unstored = self._packed
        if current:
            current, unstored = self._without_unchanged(current)
        for row in current:
            if is_sequel:
                self._writer.remove(row)
            elif not self._removes(row):
                self._retire(row, retired)
        for packed in unstored:
            self._writer.add(self._file, packed)

    def store_beside(self) -> None:
        """Adds the threads as retired ones, but for those that the file's stored threads show in full."""
        rows = rows_of_file(self._database, self._file)
        stored = Coverage(load_thread(self._database, row) for row in rows)
        news = [
            packed for packed, x in zip(self._packed, self._threads, strict=True) if not stored.includes(x)
        ]
        reading = NewReading(self._writer, self._file, news)
        for row in rows:
            if row.retired:
                reading._removes(row)
        for packed in news:
            self._writer.add(self._file, packed, retired=True)

    def _removes(self, row: ThreadRow) -> bool:
        """Removes a stored thread if this reading shows all of it, and says whether it did."""
        keys = load_keys(self._database, row.number)
        if row.retired and keys and self._keys.isdisjoint(keys):
            return False
        compares_blocks = bool(row.retired) or not self._by_new_reader
        is_covered = self._coverage.includes(load_thread(self._database, row), compares_blocks)
        if is_covered:
            self._writer.remove(row)
        return is_covered

    def _continues(self, rows: list[ThreadRow]) -> bool:
        """Later lines may revise a call and change its keys, but they never take back what was paid for."""
        if self._by_new_reader or all(
            self._keys.issuperset(load_keys(self._database, x.number)) for x in rows
        ):
            return True
        earlier = [load_thread(self._database, row, blocks=False) for row in rows]
        return _tokens_in(self._threads) >= _tokens_in(earlier)

    def _without_unchanged(self, rows: list[ThreadRow]) -> tuple[list[ThreadRow], list[Packed]]:
        """The stored threads and the new ones, but for those that are equal on both sides."""
        unmatched = {(packed.head, packed.digest): place for place, packed in enumerate(self._packed)}
        changed, stored = [], set()
        for row in rows:
            if (row.head, row.digest) in unmatched:
                stored.add(unmatched.pop((row.head, row.digest)))
            else:
                changed.append(row)
        return changed, [packed for place, packed in enumerate(self._packed) if place not in stored]

    def _retire(self, row: ThreadRow, retired: list[ThreadRow]) -> None:
        """Its calls were paid for, so the thread stays, unless an earlier reading has all of it."""
        keys = set(load_keys(self._database, row.number))
        related = (x for x in retired if not keys.isdisjoint(load_keys(self._database, x.number)))
        earlier = [load_thread(self._database, other) for other in related]
        if earlier and Coverage(earlier).includes(load_thread(self._database, row)):
            self._writer.remove(row)
        else:
            retire_thread(self._database, row)

    @cached_property
    def _keys(self) -> set[int]:
        return set(chain.from_iterable(unpack_keys(packed.keys) for packed in self._packed))

    @cached_property
    def _threads(self) -> list[Thread]:
        return [unpack(packed.head, packed.calls, packed.blocks) for packed in self._packed]

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self._threads)


def _tokens_in(threads: list[Thread]) -> int:
    return sum(call.prompt + call.output for thread in threads for call in thread.calls)
