"""`task` and `span`: blocks that say which piece of work the calls inside them belong to."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Generator
from copy import copy
from functools import wraps
from typing import Any, Generic, TypeVar, cast, overload

from msgspec.structs import replace

from turnmeter.capture import origin, workers
from turnmeter.capture.attempt import RunningAttempt, start_attempt
from turnmeter.capture.budget import BudgetExceeded
from turnmeter.capture.origin import Origin
from turnmeter.errors import TurnmeterError

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])


class _Block(Generic[T]):
    """Works with `with` and `async with`, and decorates functions and generators, async or not."""

    _leave: Callable[[], None] | None = None

    def _begin(self, outer: Origin) -> tuple[Origin, T]:
        raise NotImplementedError

    def _end(self, error: BaseException | None) -> None:
        pass

    def __enter__(self) -> T:
        if self._leave:
            raise TurnmeterError("this block is running already; call task() or span() once for each block")
        workers.follow_workers()
        outer = origin.current()
        generator = origin.enclosing_generator(sys._getframe(1))
        if generator:
            workers.follow_tasks_of_generators()
        inner, value = self._begin(outer)
        inner = replace(inner, outer=outer, in_generator=outer.in_generator or bool(generator))
        self._leave = origin.enter(inner, generator)
        return value

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._leave:
            self._leave()
            self._leave = None
            self._end(error)

    async def __aenter__(self) -> T:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: Function) -> Function:
        """Each call of the function runs in a block of its own."""
        if inspect.isasyncgenfunction(function):
            return cast(Function, wraps(function)(self._around_async_generator(function)))

        def plain(*args: Any, **kwargs: Any) -> Any:
            with copy(self):
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with copy(self):
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with copy(self):
                return (yield from function(*args, **kwargs))

        if inspect.isgeneratorfunction(function):
            return cast(Function, wraps(function)(generator))
        return cast(Function, wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain))

    def _around_async_generator(self, function: Callable[..., Any]) -> Callable[..., AsyncIterator[Any]]:
        async def generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            """What `yield from` would do, if async generators had it."""
            with copy(self):
                inner = function(*args, **kwargs)
                step = inner.asend(None)
                while True:
                    try:
                        item = await step
                    except StopAsyncIteration:
                        return
                    try:
                        step = inner.asend((yield item))
                    except GeneratorExit:
                        await inner.aclose()
                        raise
                    except BaseException as error:
                        step = inner.athrow(error)

        return generator


class Task(_Block[RunningAttempt]):
    def __init__(self, name: str, budget_usd: float | None, tags: dict[str, object]) -> None:
        self._name = name
        self._budget_usd = budget_usd
        self._tags = tags

    def _begin(self, outer: Origin) -> tuple[Origin, RunningAttempt]:
        outer = outer.open_part()
        self._attempt = start_attempt(self._name, self._tags, self._budget_usd, outer.attempts)
        return replace(outer, attempts=(*outer.attempts, self._attempt), ended=()), self._attempt

    def _end(self, error: BaseException | None) -> None:
        attempt = self._attempt
        attempt.account.end()
        if not isinstance(error, Exception):
            return
        stop = _budget_stop_in(error)
        if attempt.line.attempt.success is None:
            attempt.outcome(False, "over budget" if stop else f"raised {type(error).__name__}")
        # A framework may have wrapped it. A group is left whole, for `except*`.
        is_own = stop and attempt.account.state().stopped
        if stop and is_own and not isinstance(error, BudgetExceeded | ExceptionGroup):
            raise BudgetExceeded(*stop.args) from error


class Span(_Block[None]):
    def __init__(self, name: str, is_subagent: bool = False) -> None:
        self._name = origin.span_name(name)
        self._is_subagent = is_subagent
        if not self._name:
            raise TurnmeterError("a span needs a name")

    def _begin(self, outer: Origin) -> tuple[Origin, None]:
        inner = outer.open_part().with_framework_names()
        subagent = self._name if self._is_subagent else inner.subagent
        return replace(inner, spans=(*inner.spans, self._name), subagent=subagent), None


@overload
def task(name: str, *, budget_usd: float | None = None, **tags: object) -> Task: ...
@overload
def task(name: Function) -> Function: ...
def task(name: Any, *, budget_usd: float | None = None, **tags: object) -> Any:
    """Charges the metered calls inside, and those of the workers that it gives work to, to one attempt.

    Once it has cost `budget_usd`, the next call raises `BudgetExceeded`. Other keywords are tags.
    An exception that leaves the block makes the attempt a failure, unless it has an outcome.
    It also works with `async with`, and as a decorator, where the name may be left out.
    """
    if inspect.isroutine(name):
        return Task(name.__name__, budget_usd, tags)(name)
    return Task(str(name), budget_usd, tags)


@overload
def span(name: str) -> Span: ...
@overload
def span(name: Function) -> Function: ...
def span(name: Any) -> Any:
    """Names the stage or agent that makes the calls inside, for `--by span`. It is used as `task` is."""
    return Span(name.__name__)(name) if inspect.isroutine(name) else Span(str(name))


def _budget_stop_in(error: BaseException) -> BudgetExceeded | None:
    """The refusal that an exception is, holds or was raised from."""
    errors = [error]
    for one in errors:
        if isinstance(one, BudgetExceeded):
            return one
        causes = [
            one.__cause__ or one.__context__,
            *(one.exceptions if isinstance(one, ExceptionGroup) else ()),
        ]
        errors += [cause for cause in causes if cause and cause not in errors]
    return None
