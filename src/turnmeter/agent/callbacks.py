"""Lets a helper be written once, for callbacks and clients that are async or not."""

import asyncio
from collections.abc import Awaitable, Coroutine
from contextvars import Context, copy_context
from inspect import isawaitable, iscoroutinefunction
from typing import Any, TypeAlias, TypeVar, cast

T = TypeVar("T")
Pending: TypeAlias = Coroutine[Any, Any, T]


async def result_of(value: T | Awaitable[T]) -> T:
    """What a callback returned, awaited if it needs to be."""
    if not isawaitable(value):
        return value
    await asyncio.sleep(0)  # tells `finish` that the rest needs an event loop
    return await value


def finish(work: Pending[T], *callbacks: object) -> T | Pending[T]:
    """The result of `work`, or a coroutine for it if a callback is async. `work` awaits only `result_of`.

    A lambda or an SDK's method shows that it is async only by what it returns, so the work starts at once.
    """
    if any(map(iscoroutinefunction, callbacks)):
        return work
    context = copy_context()
    try:
        context.run(work.send, None)
    except StopIteration as done:
        return cast(T, done.value)
    return _resume(work, context)


async def _resume(work: Pending[T], context: Context) -> T:
    """The work keeps its context, which may hold a task that it has begun."""
    return await asyncio.create_task(work, context=context)
