"""A memo that spares an analysis work from one pass over the threads to the next."""

from collections.abc import Hashable
from typing import Final, Generic, TypeVar

T = TypeVar("T")

_MOST_CALLS_KEPT: Final = 16_000  # bounds a memo's memory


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
