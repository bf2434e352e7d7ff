"""Spreads work over the machine's cores."""

import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Final, TypeVar

from turnmeter.errors import TurnmeterError

Job = TypeVar("Job")
T = TypeVar("T")

MAX_WORKERS: Final = 8
_MAY_START_WORKERS: Final = ContextVar("may_start_workers", default=True)


@contextmanager
def in_one_process() -> Iterator[None]:
    """For library calls: starting a worker would run the caller's script again, or fork its threads."""
    token = _MAY_START_WORKERS.set(False)
    try:
        yield
    finally:
        _MAY_START_WORKERS.reset(token)


def cores() -> int:
    if not _MAY_START_WORKERS.get():
        return 1
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(available or 1, MAX_WORKERS)


def batched(items: Iterable[T], weigh: Callable[[T], int], weight: int) -> Iterator[list[T]]:
    batch: list[T] = []
    load = 0
    for item in items:
        batch.append(item)
        load += weigh(item)
        if load >= weight:
            yield batch
            batch, load = [], 0
    if batch:
        yield batch


def in_parallel(function: Callable[[Job], T], jobs: Iterable[Job], worthwhile: bool) -> Iterator[T]:
    """Results in the order of the jobs. Only a few jobs are under way at a time, which bounds memory."""
    if not worthwhile or cores() == 1:
        yield from map(function, jobs)
        return
    from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor

    pool = ProcessPoolExecutor(cores(), initializer=_start_worker)
    pending: deque[Future[T]] = deque()
    try:
        for job in jobs:
            with _interrupts_held():
                pending.append(pool.submit(function, job))
            if len(pending) > 4 * cores():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise TurnmeterError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker inherits this. Otherwise Ctrl-C gets a traceback from each one that is still starting."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker() -> None:
    from multiprocessing import parent_process
    from threading import Thread

    def leave_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    gc.disable()  # threads hold no cycles, and collecting takes a fifth of the time
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=leave_with_parent, daemon=True).start()
