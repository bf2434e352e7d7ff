"""Reads a ledger as a store: its threads' heads at once, and their calls and blocks a batch at a time."""

import sqlite3
from collections.abc import Iterator
from functools import partial
from typing import Final, NamedTuple

from xxhash import xxh3_64_intdigest

from turnmeter.model.tally import Tally
from turnmeter.model.thread import Thread
from turnmeter.query.marks import label
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.store.batches import Batch, BatchedStore, stable_batches
from turnmeter.store.ledger.marks import load_marks
from turnmeter.store.ledger.packing import decode_head, decode_tallies, encode, unpack
from turnmeter.store.ledger.rows import read_row, read_rows

_CALLS_A_BATCH: Final = 2000


class Head(NamedTuple):
    """A stored thread without its calls and blocks."""

    number: int
    thread: Thread  # with the attempt that marks and parents give it, which is never written back
    tallies: list[Tally]
    digest: int  # of its calls and blocks


class _Encoded:
    """Threads as bytes, which reach a worker much faster than objects do."""

    def __init__(self, parts: list[tuple[bytes, bytes, bytes | None]]) -> None:
        self._parts = parts

    def __iter__(self) -> Iterator[Thread]:
        return (unpack(*parts) for parts in self._parts)


class LedgerReader(BatchedStore):
    def __init__(self, database: sqlite3.Connection, keeps_results: bool = False) -> None:
        """A scratch ledger keeps no results: the files that it was read from are not to be remembered."""
        self.database = database
        self._keeps_results = keeps_results
        self._in_snapshot = False
        self._heads: list[Head] | None = None

    def begin_snapshot(self) -> None:
        """From here on, reads see one state of the ledger. Another process's sync waits meanwhile."""
        self.database.execute("BEGIN")
        self._in_snapshot = True

    def end_snapshot(self) -> None:
        self.database.commit()
        self._in_snapshot = False
        self._heads = None

    def heads(self) -> list[Head]:
        if self._heads is not None:
            return self._heads
        heads = [
            Head(number, decode_head(head), decode_tallies(tallies), digest)
            for number, _, _, digest, head, tallies in read_rows(self.database, "threads")
        ]
        label([(head.thread, head.tallies) for head in heads], load_marks(self.database))
        if self._in_snapshot:
            self._heads = heads
        return heads

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterator[tuple[Thread, list[Tally]]]:
        return ((head.thread, head.tallies) for head in self._selected(selection))

    def batches(self, selection: Selection, blocks: bool) -> list[Batch]:
        # In order of time, so that new sessions change the last batch and a period takes whole ones.
        heads = sorted(self._selected(selection), key=lambda head: (head.thread.started or 0, head.thread.id))
        named = ((head, head.thread.id, sum(tally.calls for tally in head.tallies)) for head in heads)
        return [self._batch(some, selection, blocks) for some in stable_batches(named, _CALLS_A_BATCH)]

    def _batch(self, heads: list[Head], selection: Selection, blocks: bool) -> Batch:
        tallies = [tally for head in heads for tally in head.tallies]
        content = [(head.thread, head.digest) for head in heads]
        return Batch(
            partial(self._load, heads, blocks),
            calls=sum(tally.calls for tally in tallies),
            digest=xxh3_64_intdigest(encode(content)) if self._keeps_results else None,
            is_whole=sum(len(selection.tallies_in(x.thread, x.tallies)) for x in heads) == len(tallies),
            has_undated_calls=any(tally.time is None for tally in tallies),
        )

    def _load(self, heads: list[Head], blocks: bool) -> _Encoded:
        return _Encoded([(encode(head.thread), *self._bodies(head.number, blocks)) for head in heads])

    def _selected(self, selection: Selection) -> list[Head]:
        heads = self.heads()
        if selection.narrows_threads:
            heads = [head for head in heads if selection.has_thread(head.thread)]
        if selection.readings:
            return [head for head in heads if not head.tallies]
        if selection.narrows_calls:
            return [head for head in heads if any(selection.has(x.time, x.setup) for x in head.tallies)]
        return [head for head in heads if head.tallies or head.thread.attempt]

    def _bodies(self, number: int, blocks: bool) -> tuple[bytes, bytes | None]:
        calls = read_row(self.database, "calls", number)[1]
        return calls, read_row(self.database, "blocks", number)[1] if blocks else None
