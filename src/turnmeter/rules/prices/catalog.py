"""List prices from genai-prices. Importing it takes 0.2 s, so what was looked up is kept on disk."""

import os
from contextlib import suppress
from fnmatch import fnmatch
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from turnmeter.model.cost import Money
from turnmeter.rules.prices.peaks import Peak
from turnmeter.settings import home, private_folder, write_atomically


class Row(Struct, array_like=True, frozen=True):
    """Rates from one date on. Each is a list of (for prompts above this size, picodollars a unit)."""

    since: float
    tier: str
    rates: dict[str, list[tuple[int, Money]]]
    peak: Peak | None = None  # the hours in which the row holds; without one, all day

    def holds_at(self, time: float) -> bool:
        return self.since <= time and (self.peak is None or self.peak.holds_at(time))


class Listing(Struct, array_like=True, frozen=True):
    """One model's entry in one price list."""

    name: str
    source: str
    window: int
    rows: list[Row]
    is_borrowed: bool = False  # it is the maker's price for an open model that someone else hosts


class _Saved(Struct):
    stamp: str
    listings: dict[tuple[str, str], Listing | None] = {}
    patterns: dict[str, bool] = {}


def file_stamp(path: str | os.PathLike[str]) -> str:
    """Changes when the file is written or replaced. Empty if there is no such file."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_mtime_ns}:{status.st_size}:{status.st_ino}"


def fetched_path() -> Path:
    """Where `prices --update` keeps what it fetched."""
    return home() / "prices.json"


class Catalog:
    """The public price lists, behind a cache on disk."""

    def __init__(self) -> None:
        package = find_spec("genai_prices")
        here = Path(__file__).parent
        code = (here / "genai.py", here / "peaks.py", here.parent / "models.py")
        installed = Path(package.origin or "") if package else here
        self.stamp = " ".join(map(file_stamp, (installed, fetched_path(), *code)))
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

    def lists(self, pattern: str) -> bool:
        """Whether any list has a model that fits a shell pattern."""
        if pattern not in self._saved.patterns:
            from turnmeter.rules.prices.genai import listed_names

            self._saved.patterns[pattern] = any(fnmatch(name, pattern) for name in listed_names())
            self._unsaved = True
        return self._saved.patterns[pattern]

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
