"""Runs analyses over a store's threads a batch at a time: in parallel, and reusing unchanged results."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from turnmeter.engine.subagents import subagents_with_logs, with_missing_spawns
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Thread
from turnmeter.query.dimensions import OF_CONTENT
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Grain
from turnmeter.rules.prices.lookup import QUARTER_HOUR
from turnmeter.store import cache
from turnmeter.store.ledger.pool import in_parallel

T = TypeVar("T")
V = TypeVar("V")

_CALLS_WORTH_A_POOL: Final = 8000


class Batch(NamedTuple):
    """Some selected threads, not yet read."""

    load: Callable[[], Iterable[Thread]]  # what it returns can be sent to another process, and decodes there
    calls: int
    digest: int | None = None  # of the threads' whole content; None if their results must not be kept
    is_whole: bool = False  # the selection leaves out none of their calls
    has_undated_calls: bool = False


Analysis: TypeAlias = Callable[[Scope, Iterable[Thread]], T]
Job: TypeAlias = tuple[Callable[[Iterable[Thread]], T], Batch]


def stable_batches(items: Iterable[tuple[T, str, int]], calls: int) -> Iterator[list[T]]:
    """Batches of about this many calls, of items that come with a name and their number of calls.

    Where a batch ends depends on its last item's name, so a new or grown item changes only its own batch.
    """
    batch: list[T] = []
    load = 0
    for item, name, own_calls in items:
        batch.append(item)
        load += own_calls + 1
        if xxh3_64_intdigest(name.encode(errors="replace")) % calls <= own_calls or load >= 2 * calls:
            yield batch
            batch, load = [], 0
    if batch:
        yield batch


class BatchedStore(ABC):
    """The part of `Store` that is the same for every store that can list its batches."""

    @abstractmethod
    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterable[tuple[Thread, list[Tally]]]: ...

    @abstractmethod
    def batches(self, selection: Selection, blocks: bool) -> list[Batch]: ...

    def lacking_subagents(self, selection: Selection) -> Iterable[Thread]:
        parents = [thread for thread, _ in self.tallies(selection) if thread.spawns]
        everything = (thread for thread, _ in self.tallies(Selection()))
        return with_missing_spawns(parents, subagents_with_logs(everything)) if parents else ()

    def run(self, jobs: Sequence[Job[T]]) -> Iterator[T]:
        """The results in the order of the jobs."""
        is_large = len(jobs) > 1 and sum(batch.calls for _, batch in jobs) > _CALLS_WORTH_A_POOL
        return in_parallel(apply, ((function, batch.load()) for function, batch in jobs), is_large)

    def threads(self, selection: Selection, blocks: bool = True) -> Iterator[Thread]:
        return (selection.cut(x) for batch in self.batches(selection, blocks) for x in batch.load())

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterator[T]:
        return self.run([(partial(_on_cut, function, selection), x) for x in self.batches(selection, blocks)])

    def analyse(
        self, function: Callable[[Scope, Iterable[Thread]], T], scope: Scope, blocks: bool = True
    ) -> Iterator[T]:
        batches = self.batches(scope.selection, blocks)
        return self._analyse([function] * len(batches), batches, scope, blocks)

    def analyse_with(
        self,
        function: Callable[[Mapping[str, V], Scope, Iterable[Thread]], T],
        by_thread: Mapping[str, V],
        scope: Scope,
        blocks: bool = True,
    ) -> Iterator[T]:
        if not by_thread:
            return self.analyse(partial(function, {}), scope, blocks)
        batches = self.batches(scope.selection, blocks)
        functions = [
            partial(function, {name: by_thread[name] for name in names if name in by_thread})
            for names in self._analyse([_thread_ids] * len(batches), batches, scope, blocks)
        ]
        return self._analyse(functions, batches, scope, blocks)

    def _analyse(
        self, functions: Sequence[Analysis[T]], batches: list[Batch], scope: Scope, blocks: bool
    ) -> Iterator[T]:
        """Runs each function on the batch in its place."""
        scopes = {False: scope, True: replace(scope, selection=scope.selection.only(OF_CONTENT))}
        pairs = list(zip(functions, batches, strict=True))
        jobs = [(partial(_packed, function, scopes[batch.is_whole]), batch) for function, batch in pairs]
        if any(batch.digest is None for batch in batches):
            return map(cache.unpack, self.run(jobs))
        settings = {
            is_whole: cache.key_of(cache.surroundings(), own, blocks) for is_whole, own in scopes.items()
        }
        # Calls with no time are priced at the rates of the moment.
        now = time.time() // QUARTER_HOUR
        keys = [
            cache.key_of(function, settings[batch.is_whole], batch.digest, batch.has_undated_calls and now)
            for function, batch in pairs
        ]
        return self._reusing(jobs, keys)

    def _reusing(self, jobs: Sequence[Job[bytes]], keys: list[str]) -> Iterator[Any]:
        results = cache.ResultCache()
        is_kept = list(map(results.has, keys))
        fresh = self.run([job for job, kept in zip(jobs, is_kept, strict=True) if not kept])
        for job, key, kept in zip(jobs, keys, is_kept, strict=True):
            packed = results.get(key) if kept else None
            if packed is None:
                (packed,) = self.run([job]) if kept else [next(fresh)]
                results.put(key, packed)
            yield cache.unpack(packed)
        if not all(is_kept):
            results.prune()


def apply(job: tuple[Callable[[Iterable[Thread]], T], Iterable[Thread]]) -> T:
    function, threads = job
    return function(threads)


def _on_cut(function: Callable[[Iterable[Thread]], T], selection: Selection, threads: Iterable[Thread]) -> T:
    return function(map(selection.cut, threads))


def _packed(
    function: Callable[[Scope, Iterable[Thread]], object], scope: Scope, threads: Iterable[Thread]
) -> bytes:
    return cache.pack(function(scope, map(scope.selection.cut, threads)))


def _thread_ids(scope: Scope, threads: Iterable[Thread]) -> list[str]:
    return [thread.id for thread in threads]
