"""Runs an analysis's own per-thread function on Apache Spark. The executors need turnmeter installed."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final, TypeVar

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark import SparkConf, SparkContext, StorageLevel
from pyspark.errors import PySparkException

from turnmeter.errors import TurnmeterError
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Selection
from turnmeter.query.store import Grain
from turnmeter.store.batches import Batch, BatchedStore, Job, apply

T = TypeVar("T")

_MAX_TASKS: Final = 2000


class SparkStore(BatchedStore):
    """Another store, whose batches run on Spark. A team's files are read by the executors themselves."""

    def __init__(self, store: BatchedStore, master: str) -> None:
        self._store = store
        self._master = master
        self.context: SparkContext | None = None

    def tallies(
        self, selection: Selection, grain: Grain | None = None
    ) -> Iterable[tuple[Thread, list[Tally]]]:
        return self._store.tallies(selection, grain)

    def lacking_subagents(self, selection: Selection) -> Iterable[Thread]:
        return self._store.lacking_subagents(selection)

    def batches(self, selection: Selection, blocks: bool) -> list[Batch]:
        return self._store.batches(selection, blocks)

    def run(self, jobs: Sequence[Job[T]]) -> Iterator[T]:
        if not jobs:
            return
        loaded = [(function, batch.load()) for function, batch in jobs]
        try:
            tasks = self._started().parallelize(loaded, min(len(loaded), _MAX_TASKS))
            results = tasks.map(_run).persist(StorageLevel.MEMORY_AND_DISK)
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
def on_spark(store: BatchedStore, master: str) -> Iterator[BatchedStore]:
    spark = SparkStore(store, master)
    try:
        yield spark
    finally:
        if spark.context:
            spark.context.stop()


def _run(job: tuple[Callable[[Iterable[Thread]], T], Iterable[Thread]]) -> T | TurnmeterError:
    """The user's errors come back as values; Spark would retry them and bury the message."""
    try:
        return apply(job)
    except (TurnmeterError, FileNotFoundError, PermissionError) as error:
        return TurnmeterError(f"on a Spark executor: {error}")


def _cause_of(error: Exception) -> str:
    """The lines of a Java or Python trace that are not frames."""
    lines = [line.strip() for line in str(error).splitlines() if line[:1].strip()]
    return "\n".join(dict.fromkeys(lines))[:1000]
