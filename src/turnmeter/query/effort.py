"""Two ways for a report to spend less on analyses: a limit on fresh work, and a memo between passes."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from typing import Final, Generic, TypeVar

T = TypeVar("T")

_MOST_CALLS_KEPT: Final = 16_000  # bounds a memo's memory
_MOST_FRESH_CALLS: Final = ContextVar[float]("most_fresh_calls", default=inf)


class TooMuchWorkError(Exception):
    """An analysis was not started, because too little of it was cached."""


@contextmanager
def fresh_work_limited(calls: int) -> Iterator[None]:
    """Within this, an analysis that has no cached result for more than so many calls raises an error."""
    token = _MOST_FRESH_CALLS.set(calls)
    try:
        yield
    finally:
        _MOST_FRESH_CALLS.reset(token)


def check_fresh_work(calls: int) -> None:
    if calls > _MOST_FRESH_CALLS.get():
        raise TooMuchWorkError


class Memo(Generic[T]):
    """What an analysis keeps from one pass to the next. It must save time only, and change no result.

    It is no part of a cached result's key, and reaches another process empty.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, T] = {}
        self._calls = 0

    def get(self, key: Hashable) -> T | None:
        return self._kept.get(key)

    def keep(self, key: Hashable, value: T, calls: int) -> None:
        """Keeps what was made of this many calls, while there is room."""
        if self._calls + calls <= _MOST_CALLS_KEPT:
            self._calls += calls
            self._kept[key] = value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()
