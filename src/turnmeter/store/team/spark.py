"""Runs an analysis's own per-thread function on Apache Spark. The executors need turnmeter installed."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Final, TypeVar

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark import SparkConf, SparkContext, StorageLevel
from pyspark.errors import PySparkException

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Selection
from turnmeter.query.store import Store
from turnmeter.store.ledger.pool import batched
from turnmeter.store.team.store import TeamStore

T = TypeVar("T")

_CALLS_A_BATCH: Final = 5000
_MAX_TASKS: Final = 2000


class SparkStore:
    """Another store, with Spark as their `map`."""

    def __init__(self, store: Store, master: str) -> None:
        self._store, self._master = store, master
        self.tallies, self.threads = store.tallies, store.threads
        self.context: SparkContext | None = None

    def map(
        self, function: Callable[[Iterable[Thread]], T], selection: Selection, blocks: bool = True
    ) -> Iterator[T]:
        batches: list[Iterable[Thread]]
        if isinstance(self._store, TeamStore):  # the executors read the files themselves
            batches = [*self._store.batches(selection, blocks)]
        else:
            batches = [*batched(self.threads(selection, blocks), lambda x: len(x.calls), _CALLS_A_BATCH)]
        if not batches:
            return
        try:
            tasks = self._started().parallelize(batches, min(len(batches), _MAX_TASKS))
            results = tasks.map(partial(_run, function)).persist(StorageLevel.MEMORY_AND_DISK)
            results.count()  # all run at once, and then come here a few at a time
            for result in results.toLocalIterator(prefetchPartitions=True):
                if isinstance(result, TurnmeterError):
                    raise result
                yield result
            results.unpersist()
        except (Py4JError, PySparkException) as error:
            raise TurnmeterError(f"Spark at {self._master} failed: {_cause_of(error)}") from error

    def _started(self) -> SparkContext:
        if not self.context:
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            conf = SparkConf().setMaster(self._master).setAppName("turnmeter")
            # Otherwise the driver serves a page to the whole network.
            self.context = SparkContext.getOrCreate(conf.setIfMissing("spark.ui.enabled", "false"))
        return self.context


@contextmanager
def on_spark(store: Store, master: str) -> Iterator[Store]:
    spark = SparkStore(store, master)
    try:
        yield spark
    finally:
        if spark.context:
            spark.context.stop()


def _run(function: Callable[[Iterable[Thread]], T], threads: Iterable[Thread]) -> T | TurnmeterError:
    """The user's errors come back as values; Spark would retry them and bury the message."""
    try:
        return function(threads)
    except (TurnmeterError, FileNotFoundError, PermissionError) as error:
        return TurnmeterError(f"on a Spark executor: {error}")


def _cause_of(error: Exception) -> str:
    """The lines of a Java or Python trace that are not frames."""
    lines = [line.strip() for line in str(error).splitlines() if line[:1].strip()]
    return "\n".join(dict.fromkeys(lines))[:1000]
