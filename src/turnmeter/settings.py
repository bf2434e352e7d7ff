"""Where turnmeter keeps its files, and the user's one settings file."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import IO, Annotated, Any, Final, TypeAlias

from msgspec import Meta, Struct, ValidationError, convert

from turnmeter.errors import TurnmeterError

PerMillion: TypeAlias = Annotated[float, Meta(ge=0, le=1e6)]

# What pasting brings into a file, and the parser's message does not name.
_TOML_HINTS: Final = {
    "\u00a0": "It holds a non-breaking space; retype it",
    "[“”‘’]": "It holds curly quotes; use straight ones",
    "(?m)^```": "Remove the ``` lines",
    r'"[A-Za-z]:\\[^\\]': "Put a Windows path in 'single quotes'",
}


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A misspelt key is an error: ignoring it would give wrong figures in silence."""


class PriceRow(Section, frozen=True, kw_only=True):
    """Dollars per million tokens. Tokens of a kind that has no rate are unpriced."""

    model: str
    input: PerMillion
    output: PerMillion
    cache_read: PerMillion | None = None
    cache_write: PerMillion | None = None
    long_write: PerMillion | None = None
    since: date | None = None
    above: Annotated[int, Meta(ge=0)] = 0  # for prompts of more tokens than this
    tier: str = ""  # fast, batch, flex, priority, …
    platform: str = ""
    source: str = "your settings"


class Discount(Section, frozen=True, kw_only=True):
    percent: Annotated[float, Meta(ge=0, le=100)]
    model: str = "*"
    platform: str = ""
    since: date | None = None
    until: date | None = None


class Settings(Section, frozen=True, kw_only=True):
    timezone: str | None = None
    logs: tuple[str, ...] = ()
    aliases: dict[str, str] = {}
    prices: tuple[PriceRow, ...] = ()
    discounts: tuple[Discount, ...] = ()
    images: tuple[dict[str, Any], ...] = ()  # rules.images checks these


def home() -> Path:
    """The folder of everything that turnmeter stores."""
    if moved := os.environ.get("TURNMETER_HOME"):
        return Path(moved).expanduser()
    from platformdirs import user_data_path

    return user_data_path("turnmeter", appauthor=False)


def private_folder(*names: str) -> Path:
    """A folder in the home, made if need be, that only its owner can enter."""
    folder = home()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name in names:
        folder /= name
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def prune_folder(name: str, days: int = 30) -> None:
    """Makes a private folder for disposable files, and deletes those that have not changed for so long."""
    for entry in os.scandir(private_folder(name)):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - days * 86400:
                os.unlink(entry)


def write_atomically(path: Path, content: bytes, mode: int = 0o600, durable: bool = True) -> None:
    with replacing(path, mode, durable) as file:
        file.write(content)


@contextmanager
def replacing(path: Path, mode: int, durable: bool = True) -> Iterator[IO[bytes]]:
    """Readers see the old content or the new, whenever the writer dies."""
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if durable:  # a cache need not survive a power cut, and syncing can stall
                file.flush()
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def settings_path() -> Path:
    return home() / "settings.toml"


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text)
    except UnicodeError:
        raise TurnmeterError(f"{path}: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hints = "".join(f". {hint}" for sign, hint in _TOML_HINTS.items() if re.search(sign, text))
        raise TurnmeterError(f"{path}: {error}{hints}") from None


def load_settings() -> Settings:
    path = settings_path()
    try:
        return convert(read_toml(path), Settings, strict=False) if path.exists() else Settings()
    except ValidationError as error:
        raise TurnmeterError(f"{path}: {error}") from None
