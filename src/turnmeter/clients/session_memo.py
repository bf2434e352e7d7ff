"""What the status line remembers of a session, so that a refresh reads only the files that changed.

Calls are read, de-duplicated and priced as for a report. The memo holds no text and may be deleted. Every
version of it is right as far as it goes and is replaced whole, so refreshes that overlap need no lock.
"""

import os
import time
from array import array
from collections import Counter
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Final

from msgspec import DecodeError, Struct, msgpack
from xxhash import xxh3_64_digest, xxh3_64_hexdigest, xxh3_64_intdigest

from turnmeter.clients import session_files
from turnmeter.clients.session_files import Opening, Stamp
from turnmeter.engine.cache.outlook import CacheState, cache_state_of
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Flag, Thread
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import home, prune_folder, write_atomically
from turnmeter.version import code_stamp

FOLDER: Final = "statusline"

_CHECKED_BYTES: Final = 1 << 20  # of a changed log's old lines; a sync checks them all
_CHECKSUM_BYTES: Final = 8


class _File(Struct):
    stamp: Stamp | None = None  # set once it has been read to its end
    read_bytes: int = 0
    seeks: bytes = b""  # of its calls, by which the files that share some are found
    usd: float = 0
    has_unpriced: bool = False


class SessionMemo(Struct):
    transcript: bytes
    files: dict[bytes, _File] = {}
    neighbours: dict[bytes, bool] = {}  # whether each bears on this session
    opening: Opening = Opening()
    cache_state: CacheState | None = None
    unread_share: float = 0
    may_include_parent: bool = False  # a fork's parent has not been looked for, or read, in full
    quotas: bytes = b""  # the last reading that was kept
    call_id: str | None = None  # of the latest call, with the model and speed that were chosen just after it
    choice: tuple[str, bool] = ("", False)

    @property
    def usd(self) -> float | None:
        is_known = self.files and not self.may_include_parent
        return sum(file.usd for path, file in self.files.items() if self._is_own(path)) if is_known else None

    @property
    def has_unpriced(self) -> bool:
        return any(file.has_unpriced for path, file in self.files.items() if self._is_own(path))

    def catch_up(self, prices: Prices, seconds: float) -> None:
        """Reads the known files for about that long at most, and then as long for new related ones."""
        related = self._related()
        stamps = self._update(prices, time.monotonic() + seconds)
        deadline = time.monotonic() + seconds
        unchecked = self._check_neighbours(deadline)
        if self._related() != related:
            stamps = self._update(prices, deadline)
        unread = [path for path, stamp in stamps.items() if self.files[path].stamp != stamp]
        left = sum(max(1, stamps[path].size - self.files[path].read_bytes) for path in unread) + len(
            unchecked
        )
        self.unread_share = left / max(left, sum(stamp.size for stamp in stamps.values())) if left else 0
        possible_parents = [path for path in unread if not self._is_own(path)] + unchecked
        self.may_include_parent = not all(map(session_files.is_subagent, possible_parents))

    def save(self, prices: Prices) -> None:
        with suppress(OSError, OverflowError, UnicodeError):  # a read-only home only costs time
            path, content = _path_of(self.transcript), msgpack.encode(self)
            content = _checksum(content, prices) + content
            if not path.exists():
                prune_folder(FOLDER)
            elif path.read_bytes() == content:
                return
            write_atomically(path, content, durable=False)

    def _related(self) -> list[bytes]:
        return [path for path, bears in self.neighbours.items() if bears]

    def _is_own(self, path: bytes) -> bool:
        """A related session's transcript is read only to tell which calls are copies."""
        return path not in self.neighbours or session_files.is_subagent(path)

    def _check_neighbours(self, deadline: float) -> list[bytes]:
        """Looks at each new one once. Returns those that there was no time for."""
        new = [path for path in session_files.neighbours_of(self.transcript) if path not in self.neighbours]
        while new:
            path = new.pop()
            if (bears := session_files.bears_on(path, self.transcript, self.opening)) is not None:
                self.neighbours[path] = bears
                if time.monotonic() > deadline:
                    break
        return new

    def _update(self, prices: Prices, deadline: float) -> dict[bytes, Stamp]:
        """Reads and prices the files that changed, together with all that share calls with them."""
        paths = [self.transcript, *session_files.in_subagents_folder(self.transcript), *self._related()]
        stamps = session_files.stamps_of(paths)
        touched: set[int] = set()
        for path in self.files.keys() - stamps.keys():
            touched.update(array("Q", self.files.pop(path).seeks))
        threads: dict[bytes, list[Thread]] = {}
        for path, stamp in stamps.items():
            file = self.files.setdefault(path, _File())
            if file.stamp != stamp and (not threads or time.monotonic() < deadline):
                earlier = file.seeks
                threads[path] = self._read(path, stamp, prices, deadline)
                touched.update(array("Q", earlier + file.seeks) if len(stamps) > 1 else ())
        while sharing := self._sharing(touched, self.files.keys() - threads.keys()):
            for path in sharing:
                threads[path] = self._read(path, stamps[path], prices, deadline)
                touched.update(array("Q", self.files[path].seeks))
        if threads:
            self._price(threads, prices)
        if self.transcript not in stamps:
            self.cache_state = None
        return stamps

    def _sharing(self, seeks: set[int], paths: set[bytes]) -> list[bytes]:
        return [path for path in paths if seeks and not seeks.isdisjoint(array("Q", self.files[path].seeks))]

    def _read(self, path: bytes, stamp: Stamp, prices: Prices, deadline: float) -> list[Thread]:
        threads, unread = _threads_of(os.fsdecode(path), deadline - time.monotonic())
        file = self.files[path]
        file.stamp = None if unread else stamp
        file.read_bytes = stamp.size - unread
        seeks = [key for thread in threads for call in thread.calls for key in call.seeks]
        file.seeks = array("Q", seeks).tobytes()
        if path == self.transcript:
            main = next((thread for thread in threads if not thread.parent), None)
            self.cache_state = cache_state_of(main, prices) if main and not unread else None
            opening = _opening_of(main) if main else Opening()
            if opening != self.opening:
                self.opening = opening
                self.neighbours = {}
        return threads

    def _price(self, by_file: dict[bytes, list[Thread]], prices: Prices) -> None:
        _flag_copies([thread for threads in by_file.values() for thread in threads])
        for path, threads in by_file.items():
            amount, unpriced = 0, 0
            for thread in threads:
                for call in thread.calls:
                    if not call.flags & Flag.COPY:
                        rates = prices.of(call)
                        amount += rates.cost(call)
                        unpriced += rates.unpriced_tokens(call)
            self.files[path].usd = dollars(amount)
            self.files[path].has_unpriced = bool(unpriced)


def load_memo(transcript: str, prices: Prices) -> SessionMemo:
    fresh = SessionMemo(os.fsencode(transcript))
    with suppress(OSError, DecodeError), open(_path_of(fresh.transcript), "rb") as file:
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == _checksum(content, prices):
            return msgpack.decode(content, type=SessionMemo)
    return fresh


def _path_of(transcript: bytes) -> Path:
    return home() / FOLDER / xxh3_64_hexdigest(transcript)


def _checksum(content: bytes, prices: Prices) -> bytes:
    """It also covers all that the costs depend on."""
    return xxh3_64_digest(
        content, xxh3_64_intdigest(f"{code_stamp()} {prices.catalog.stamp} {prices.settings!r}".encode())
    )


def _threads_of(path: str, seconds: float) -> tuple[list[Thread], int]:
    """And how many bytes there was no time for."""
    from turnmeter.ingest.checkpoint import follow
    from turnmeter.ingest.formats.claude_code.transcript import Transcript
    from turnmeter.ingest.log import Log
    from turnmeter.ingest.validate import validate

    try:
        log = Log(path)
        reader, unread = follow(log, Transcript(), seconds, _CHECKED_BYTES)
    except (OSError, TurnmeterError):
        return [], 0
    return [validate(thread, log) for thread in reader.threads(log)], unread


def _flag_copies(threads: list[Thread]) -> None:
    if len(threads) > 1:
        from turnmeter.engine.duplicates import deduplicate, keys_of, priority

        ranks = priority(dict(enumerate(threads)))
        keys = Counter(chain.from_iterable(map(keys_of, threads)))
        shared = {key for key, count in keys.items() if count > 1}
        deduplicate([threads[place] for place in sorted(ranks, key=ranks.__getitem__)], shared)


def _opening_of(thread: Thread) -> Opening:
    first = next((call for call in thread.calls if call.id), thread.calls[0])
    return Opening(thread.started, first.id, first.time)
