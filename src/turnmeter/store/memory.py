"""A few threads held in memory as a store, for analyses that go over them many times."""

from collections.abc import Iterable, Iterator

from turnmeter.engine.tallies import tallies_of
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.store.batches import Batch, BatchedStore


class MemoryStore(BatchedStore):
    def __init__(self, threads: Iterable[Thread]) -> None:
        self._held = [(thread, tallies_of(thread.calls)) for thread in threads]

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterator[tuple[Thread, list[Tally]]]:
        return ((thread, tallies) for thread, tallies in self._held if selection.has_thread(thread))

    def batches(self, selection: Selection, blocks: bool) -> list[Batch]:
        threads = [thread for thread, _ in self.tallies(selection)]
        return [Batch(lambda: threads, sum(len(thread.calls) for thread in threads))]
