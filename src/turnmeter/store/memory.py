"""A few threads held in memory as a store, for analyses that go over them many times."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from turnmeter.engine.tallies import Tally, tallies_of
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain

T = TypeVar("T")


class MemoryStore:
    def __init__(self, threads: Iterable[Thread]) -> None:
        self._held = [(thread, tallies_of(thread.calls)) for thread in threads]

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterator[tuple[Thread, list[Tally]]]:
        return (held for held in self._held if selection.has_thread(held[0]))

    def threads(self, selection: Selection, blocks: bool = True) -> Iterator[Thread]:
        return (thread for thread, _ in self.tallies(selection))

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterable[T]:
        return [function(self.threads(selection))]
