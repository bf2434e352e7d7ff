"""What the status line remembers of one session, so that each refresh reads only what was appended.

It is a cache, and holds no text. Every version of it is right as far as it goes, and it is replaced whole, so
refreshes that overlap need no lock.
"""

import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Final
from zlib import crc32

from msgspec import DecodeError, Struct, msgpack
from msgspec.structs import replace

from turnmeter.engine.cache.outlook import CacheState, position_of
from turnmeter.ingest.formats import SOURCES
from turnmeter.model.thread import Thread
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import home, private_folder, write_atomically

_FORMAT: Final = 1
_FOLDER: Final = "statusline"
_STEP_BYTES: Final = 1 << 20  # between looks at the clock
_LONGEST_LINE: Final = 128 << 20
_CHECKED_BYTES: Final = 1024
_HEAD_BYTES: Final = 4096
_SESSION_ID: Final = re.compile(rb'"sessionId": ?"([^"]+)"')
_KEPT_SECONDS: Final = 30 * 86400
_SOURCE: Final = next(source for source in SOURCES if source.module == "claude_code")


class _File(Struct):
    offset: int = 0  # the end of the last whole line that was read
    check: int = 0
    seen: tuple[int, int] = (0, 0)  # size and time of change, when it was last read to its end
    recap: bytes = b""
    started: float | None = None
    costs: dict[int, float] = {}  # picodollars, by call; a float cannot overflow the stored form
    unpriced: bool = False
    position: CacheState | None = None


class Watch(Struct):
    stamp: str  # of all that the costs depend on
    transcript: bytes
    files: dict[bytes, _File] = {}
    neighbours: dict[bytes, bool] = {}  # whether each subagent's file beside the transcript is this session's
    quotas: bytes = b""  # the last reading that was kept
    call_id: str | None = None  # of the latest call, with the model and speed that were chosen just after it
    choice: tuple[str, bool] = ("", False)
    unread_share: float = 0

    @property
    def position(self) -> CacheState | None:
        main = self.files.get(self.transcript)
        return main.position if main and main.seen[0] else None

    @property
    def has_unpriced(self) -> bool:
        return any(file.unpriced for file in self.files.values())

    @property
    def cost(self) -> float | None:
        """A call that stands in several files counts once."""
        costs: dict[int, float] = {}
        for file in self.files.values():
            costs |= file.costs | {x: max(costs[x], file.costs[x]) for x in costs.keys() & file.costs.keys()}
        return sum(costs.values()) if self.files else None

    def catch_up(self, prices: Prices, seconds: float) -> bool:
        """Reads new bytes for about that long at most. Returns whether anything changed."""
        deadline, known = time.monotonic() + seconds, len(self.neighbours)
        present = _stamps([self.transcript, *_in_own_folder(self.transcript), *self._beside()])
        changed = self.files.keys() != present.keys() or len(self.neighbours) != known
        self.files = {path: self.files.get(path) or _File() for path in present}
        for path, seen in present.items():
            if self.files[path].seen != seen:
                changed = True
                self.files[path].seen = (0, 0)
                if time.monotonic() < deadline or path == self.transcript:
                    with suppress(OSError), open(path, "rb") as stream:
                        self._read(path, stream, seen, prices, deadline)
        unread = sum(
            max(1, seen[0] - x.offset) for p, seen in present.items() if (x := self.files[p]).seen != seen
        )
        self.unread_share = unread and unread / sum(size for size, _ in present.values())
        return changed

    def _beside(self) -> list[bytes]:
        """Before 2.1, all sessions' subagents lie in the project's folder. Their first line says whose."""
        folder, name = os.path.split(self.transcript)
        with suppress(OSError):
            for entry in os.scandir(folder):
                if entry.name.startswith(b"agent-") and entry.name not in self.neighbours and entry.is_file():
                    with suppress(OSError), open(entry, "rb") as stream:
                        if found := _SESSION_ID.search(stream.read(_HEAD_BYTES)):
                            self.neighbours[entry.name] = found[1] + b".jsonl" == name
        return [os.path.join(folder, name) for name, is_own in self.neighbours.items() if is_own]

    def _read(
        self, path: bytes, stream: IO[bytes], seen: tuple[int, int], prices: Prices, deadline: float
    ) -> None:
        file = self.files[path]
        if _check(stream, file.offset) != file.check:
            file = self.files[path] = _File()
        while not file.seen[0]:
            stream.seek(file.offset)
            lines = stream.read(_STEP_BYTES)
            rest = stream.readline(_LONGEST_LINE)
            lines += rest
            whole = len(lines) if len(rest) == _LONGEST_LINE else lines.rfind(b"\n") + 1
            # A last line that lacks only its line break counts now, and is read again later to no effect.
            lines = lines if lines.endswith(b"}") else lines[:whole]
            if lines:
                _add(file, os.fsdecode(path), lines.removeprefix(b"\xef\xbb\xbf"), prices)
            file.offset += whole
            file.check = _check(stream, file.offset)
            if not rest.endswith(b"\n") and len(rest) < _LONGEST_LINE:
                file.seen = seen
            elif time.monotonic() > deadline:
                return

    def save(self) -> None:
        path = _state_path(self.transcript)
        with suppress(OSError):  # a read-only home only costs time
            if not path.exists():
                _prune(private_folder(_FOLDER))
            write_atomically(path, msgpack.encode(self), durable=False)


def load_watch(transcript: str, prices: Prices) -> Watch:
    stamp = f"{_FORMAT} {_SOURCE.version} {prices.catalog.stamp} {crc32(repr(prices.settings).encode())}"
    fresh = Watch(stamp, os.fsencode(transcript))
    with suppress(OSError, DecodeError, UnicodeError):
        saved = msgpack.decode(_state_path(fresh.transcript).read_bytes(), type=Watch)
        if (saved.stamp, saved.transcript) == (stamp, fresh.transcript):
            return saved
    return fresh


def _state_path(transcript: bytes) -> Path:
    return home() / _FOLDER / f"{crc32(transcript):08x}"


def _prune(folder: Path) -> None:
    for entry in os.scandir(folder):
        with suppress(OSError):
            if entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                os.unlink(entry)


def _in_own_folder(transcript: bytes) -> Iterator[bytes]:
    suffixes = tuple(name.removeprefix("*").encode() for name in _SOURCE.names)
    for folder, _, names in os.walk(os.path.join(os.path.splitext(transcript)[0], b"subagents")):
        yield from (os.path.join(folder, name) for name in names if name.endswith(suffixes))


def _stamps(paths: list[bytes]) -> dict[bytes, tuple[int, int]]:
    found = {}
    for path in paths:
        with suppress(OSError):
            facts = os.stat(path)
            if stat.S_ISREG(facts.st_mode) and facts.st_size:  # opening a pipe would wait
                found[path] = facts.st_size, facts.st_mtime_ns
    return found


def _check(stream: IO[bytes], offset: int) -> int:
    """Of both ends of what was read. It changes when the file is rewritten or cut short."""
    size, check = min(offset, _CHECKED_BYTES), 0
    for start in (0, offset - size):
        stream.seek(start)
        check = crc32(stream.read(size), check)
    return check


def _add(file: _File, path: str, lines: bytes, prices: Prices) -> None:
    from turnmeter.clients.increments import read_increment

    increment = read_increment(path, file.recap, lines)
    file.recap, file.started = increment.recap, file.started or increment.started
    for key in increment.withdrawn:
        file.costs.pop(key, None)
    for key, call in increment.calls:
        # A fork opens with a line of its own, then copies calls that its parent was billed for.
        if not (call.time and file.started and call.time < file.started):
            rates = prices.of(call)
            file.costs[key] = max(file.costs.get(key, 0), float(rates.cost(call)))
            file.unpriced = file.unpriced or bool(rates.unpriced_tokens(call))
    for thread in increment.threads:
        if not thread.parent:
            file.position = _moved(file.position, thread, prices)


def _sent_at(position: CacheState) -> float:
    return (position.expires_at or 0) - position.lifetime


def _moved(earlier: CacheState | None, thread: Thread, prices: Prices) -> CacheState | None:
    """The new position, with what only the lines before it showed."""
    position = position_of(thread, prices)
    if not (position and earlier):
        return position or earlier
    if position.context and _sent_at(position) < _sent_at(earlier):  # an old line, written again
        return earlier
    if position.call_id == earlier.call_id and position.cached == earlier.cached:
        position = replace(position, expires_at=earlier.expires_at, lifetime=earlier.lifetime)
    return replace(position, floor=min(filter(None, (position.floor, earlier.floor))))
