"""Appends to a file that no other process writes, so a running agent never waits for one."""

import os
import time
import weakref
from contextlib import suppress
from io import FileIO
from itertools import count
from threading import RLock
from typing import Final

from msgspec import json
from msgspec.structs import replace

from turnmeter.ingest.formats.recording_lines import FORMAT, Answered, Header, Line, Packer, Tried
from turnmeter.settings import private_folder

_LARGEST_BYTES: Final = 32 << 20  # the ledger reads a file again whenever it has grown
_encode: Final = json.Encoder().encode


def now() -> float:
    """The time of recorded calls. Patch it to record under another clock."""
    return time.time()


def new_id() -> str:
    return os.urandom(8).hex()


class Recorder:
    def __init__(self, agent: str = "api") -> None:
        self.id, self.numbers = new_id(), count(1)
        self.path = private_folder("recordings") / f"{time.strftime('%Y%m%d-%H%M%S')}-{self.id}.jsonl"
        descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        # Unbuffered, so that what was written outlives a killed process.
        self._file = FileIO(descriptor, "w", closefd=False)
        self._release = weakref.finalize(self, os.close, descriptor)
        self._release.atexit = False  # open streams are recorded at exit
        self._process, self._home = os.getpid(), os.environ.get("TURNMETER_HOME")
        self._lock = RLock()  # the collector may end an abandoned stream in the middle of a write
        self._packer = Packer()
        self._attempts: set[str] = set()
        self._torn = False
        self.write(Header(FORMAT, self.id, agent, _project()))

    def write(self, line: Line) -> None:
        if os.getpid() != self._process:  # a forked copy of a call that the parent is making
            return
        with self._lock:
            if isinstance(line, Answered):
                runs = self._packer.pack(line.number, line.exchange.prompt)
                line = replace(line, exchange=replace(line.exchange, prompt=[]), prompt=runs)
            data, written = b"\n" * self._torn + _encode(line) + b"\n", 0
            try:
                while written < len(data):
                    written += self._file.write(data[written:])
            except BaseException:
                self._packer, self._torn = Packer(), True  # later lines must not build on this one
                raise
            self._torn = False
            if isinstance(line, Tried):
                self._attempts.add(line.attempt.id)

    def introduce(self, line: Tried) -> None:
        """An attempt is written to each file that holds calls of it."""
        if line.attempt.id not in self._attempts:
            self.write(line)

    def discard(self) -> None:
        self._file.close()
        self._release()
        self.path.unlink(missing_ok=True)

    def is_usable(self) -> bool:
        facts = os.fstat(self._file.fileno())
        is_ours = (self._process, self._home) == (os.getpid(), os.environ.get("TURNMETER_HOME"))
        return is_ours and facts.st_nlink > 0 and facts.st_size < _LARGEST_BYTES


def _project() -> str:
    with suppress(OSError):
        return os.fsencode(os.getcwd()).decode(errors="replace")
    return ""


_recorders: Final[dict[int, Recorder]] = {}
_locks: Final[dict[int, RLock]] = {}  # by process, since a fork copies a lock that is held


def of_process() -> Recorder:
    process = os.getpid()
    with _locks.setdefault(process, RLock()):
        if process not in _recorders or not _recorders[process].is_usable():
            _recorders[process] = Recorder()
        return _recorders[process]
