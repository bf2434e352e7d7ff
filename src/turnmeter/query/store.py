"""What an analysis may ask of a store, be it the ledger, some files or a team's folder."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol, TypeVar

from turnmeter.model.tally import Tally
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Scope, Selection
from turnmeter.rules.prices.lookup import Prices

T = TypeVar("T")
V = TypeVar("V")


class Grain(NamedTuple):
    """All that a report tells apart. A large store may add up the other tallies, under any of their names."""

    by: tuple[str, ...]
    prices: Prices


class Store(Protocol):
    """Every method yields the whole threads that a selection touches; the caller selects their calls."""

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterable[tuple[Thread, list[Tally]]]:
        """Each thread, without calls or blocks, and its tallies. Neither may be changed."""

    def lacking_subagents(self, selection: Selection) -> Iterable[Thread]:
        """The heads of the threads that spawned subagents which left no log, with only those `spawns`."""

    def threads(self, selection: Selection, blocks: bool = True) -> Iterator[Thread]:
        """In this process."""

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterable[T]:
        """The results of a picklable function over batches of threads, in parallel where that pays."""

    def analyse(
        self, function: Callable[[Scope, Iterable[Thread]], T], scope: Scope, blocks: bool = True
    ) -> Iterable[T]:
        """Like `map`, but a batch's result is reused while its threads, the scope and the code stay the same.

        The function must depend on nothing but its arguments. It is a module's own function, or a `partial`
        of one over plain values and structs. Where the filters leave out no call of a batch, it gets a scope
        without them, so that reports over different periods share results.
        """

    def analyse_with(
        self,
        function: Callable[[Mapping[str, V], Scope, Iterable[Thread]], T],
        by_thread: Mapping[str, V],
        scope: Scope,
        blocks: bool = True,
    ) -> Iterable[T]:
        """Like `analyse`, with a value for some threads' ids. A batch gets, and depends on, only its own."""
