"""Carries the current origin to threads, pools and processes, which a context does not reach."""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache, wraps
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess
from typing import Any, Final

from turnmeter.capture import account, budget, origin
from turnmeter.capture.metering import meter
from turnmeter.capture.origin import CURRENT, VARIABLE, Default, Origin
from turnmeter.capture.taps import Metered

_POOL_METHODS: Final = ("apply_async", "_map_async", "imap", "imap_unordered")  # the others call these
_ENV_POSITION: Final = 10  # among the arguments of Popen


class _Job:
    """A function that runs under the origin of the code that handed it over, in any thread or process."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._origin = origin.current().with_framework_names()
        self._meters_everything = Metered.everything

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._meters_everything and not Metered.everything:
            meter()
        budget.begin_job()
        leave = origin.enter(self._origin)
        # The function may switch to a context that was copied in the generator, where the origin is not.
        leave_frame = origin.enter(self._origin, sys._getframe()) if self._origin.in_generator else None
        try:
            return self._function(*args, **kwargs)
        finally:
            leave()
            if leave_frame:
                leave_frame()


class _Inheritance:
    """Set on a process, it gives that process its origin as it is unpickled there."""

    def __reduce__(self) -> tuple[object, ...]:
        return _inherit, (origin.current().with_framework_names(), Metered.everything)


def _inherit(inherited: Origin, meters_everything: bool) -> None:
    Default.origin = inherited
    follow_workers()
    if meters_everything:
        meter()


@cache
def follow_workers() -> None:
    """Wraps the standard library's ways of starting work. Pools that exist already are covered too."""
    _follow_threads()
    _follow_processes()
    _follow_subprocesses()
    for executor in (ThreadPoolExecutor, ProcessPoolExecutor):
        _follow_jobs(executor, "submit")
    for method in _POOL_METHODS:
        _follow_jobs(Pool, method)


def _follow_jobs(pool: type, method: str) -> None:
    submit = getattr(pool, method)

    @wraps(submit)
    def submit_with_origin(self: object, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            return submit(self, _Job(args[0]), *args[1:], **kwargs)
        return submit(self, **kwargs | {name: _Job(kwargs[name]) for name in kwargs.keys() & {"func"}})

    setattr(pool, method, submit_with_origin)


def _follow_threads() -> None:
    start = threading.Thread.start

    @wraps(start)
    def start_with_origin(thread: threading.Thread) -> None:
        if origin.current() is not Default.origin and not thread.ident:
            job = _Job(thread.run)

            def run() -> None:
                del thread.run  # or the thread would refer to itself
                job()

            vars(thread)["run"] = run
        start(thread)

    threading.Thread.start = start_with_origin  # type: ignore[method-assign,assignment]


def _follow_processes() -> None:
    start = BaseProcess.start

    @wraps(start)
    def start_with_origin(process: BaseProcess) -> None:
        vars(process)["_turnmeter"] = _Inheritance()
        start(process)

    BaseProcess.start = start_with_origin  # type: ignore[method-assign,assignment]
    if hasattr(os, "register_at_fork"):
        release = account.LOCK.release
        os.register_at_fork(before=_before_fork, after_in_parent=release, after_in_child=release)


def _before_fork() -> None:
    account.LOCK.acquire()
    for attempt in origin.current().attempts:
        attempt.account.share()


def _follow_subprocesses() -> None:
    begin = subprocess.Popen.__init__

    @wraps(begin)
    def begin_with_origin(process: Any, /, *args: Any, **kwargs: Any) -> None:
        here = origin.current()
        if here.attempts and len(args) <= _ENV_POSITION and not _gives_own_variable(kwargs):
            given = os.environ if kwargs.get("env") is None else kwargs["env"]
            kwargs["env"] = {**given, VARIABLE: here.with_framework_names().as_text()}
        begin(process, *args, **kwargs)

    subprocess.Popen.__init__ = begin_with_origin  # type: ignore[method-assign,assignment]


def _gives_own_variable(options: dict[str, Any]) -> bool:
    """An environment that is empty, or sets the variable to nothing, keeps the task out on purpose."""
    env = options.get("env")
    return env is not None and (not env or env.get(VARIABLE) == "")


def follow_tasks_of_generators() -> None:
    """asyncio and AnyIO copy the context to new tasks and threads, and a generator's origin is not in it."""
    if "anyio" in sys.modules:
        _follow_anyio_threads()
    loop = budget.running_loop()
    if loop and not isinstance(factory := loop.get_task_factory(), _TaskFactory):
        loop.set_task_factory(_TaskFactory(factory))


class _TaskFactory:
    def __init__(self, earlier: Callable[..., Any] | None) -> None:
        self._earlier = earlier

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        here = origin.current()
        if here.in_generator and here is not CURRENT.get():
            if options.get("context") is None:
                options["context"] = copy_context()
            with suppress(RuntimeError):  # the context is in use
                options["context"].run(CURRENT.set, here)
        if self._earlier:
            return self._earlier(loop, coroutine, **options)
        return asyncio.Task(coroutine, loop=loop, **options)


@cache
def _follow_anyio_threads() -> None:
    from anyio import to_thread

    run_sync = to_thread.run_sync

    @wraps(run_sync)
    async def run_with_origin(func: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return await run_sync(_Job(func) if origin.current().in_generator else func, *args, **options)

    to_thread.run_sync = run_with_origin  # type: ignore[assignment]
