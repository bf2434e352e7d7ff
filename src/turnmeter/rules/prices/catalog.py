"""List prices from genai-prices. Importing it takes 0.2 s, so what was looked up is kept on disk."""

import os
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Final

from msgspec import DecodeError, Struct, msgpack

from turnmeter.model.cost import Money
from turnmeter.settings import home, private_folder, write_atomically

_FORMAT: Final = 1


class Row(Struct, array_like=True, frozen=True):
    """Rates from one date on. Each is a list of (for prompts above this size, picodollars a unit)."""

    since: float
    tier: str
    rates: dict[str, list[tuple[int, Money]]]
    hours: tuple[int, int] | None = None  # seconds into the UTC day, for peak prices

    def holds_at(self, time: float) -> bool:
        if self.hours is None:
            return self.since <= time
        start, end = self.hours
        return self.since <= time and (time - start) % 86400 < (end - start) % 86400


class Listing(Struct, array_like=True, frozen=True):
    name: str
    source: str
    window: int
    rows: list[Row]


class _Saved(Struct):
    stamp: str
    listings: dict[tuple[str, str], Listing | None] = {}


def file_stamp(path: str | os.PathLike[str]) -> str:
    """Changes when the file is written or replaced. Empty if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}:{status.st_ino}"


class Catalog:
    def __init__(self) -> None:
        package = find_spec("genai_prices")
        self.stamp = f"{_FORMAT} {file_stamp(package.origin or '') if package else ''}"
        self._saved = _Saved(self.stamp)
        with suppress(OSError, DecodeError):
            saved = msgpack.decode((home() / "prices.cache").read_bytes(), type=_Saved)
            if saved.stamp == self.stamp:
                self._saved = saved
        self._unsaved = False

    def listing(self, platform: str, model: str) -> Listing | None:
        key = platform, model
        if key not in self._saved.listings:
            from turnmeter.rules.prices.genai import look_up

            self._saved.listings[key] = look_up(platform, model)
            self._unsaved = True
        return self._saved.listings[key]

    def warm_up(self) -> None:
        """Takes the slow import now, if a look-up is sure to need it."""
        if not self._saved.listings:
            import_module("turnmeter.rules.prices.genai")

    def save(self) -> None:
        if self._unsaved:
            with suppress(OSError):  # a read-only home only costs time
                write_atomically(
                    private_folder() / "prices.cache", msgpack.encode(self._saved), durable=False
                )
            self._unsaved = False
