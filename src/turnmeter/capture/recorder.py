"""Writes a recording: a file that no other process appends to, so a running agent never waits for one."""

import atexit
import os
import shutil
import tempfile
import time
import weakref
from collections import deque
from contextlib import suppress
from io import FileIO
from itertools import count
from pathlib import Path
from threading import RLock
from typing import IO, Any, Final

from msgspec import json
from msgspec.structs import replace

from turnmeter.capture.faults import warn_once
from turnmeter.ingest.formats.recording_lines import FORMAT, Answered, Fee, Header, Line, Packer, Sent, Tried
from turnmeter.settings import home, private_folder, replacing

_LARGEST_BYTES: Final = 32 << 20  # the ledger reads a file again whenever it has grown
_MOST_WAITING_LINES: Final = 100_000
_encode: Final = json.Encoder().encode


def now() -> float:
    """The time of recorded calls. Patch it to record under another clock."""
    return time.time()


def new_id() -> str:
    return os.urandom(8).hex()


class Process:
    """This process's id, without a system call."""

    id = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(Process, "id", os.getpid()))


class Recorder:
    """One recording. Lines that cannot be written, as on a full disk, wait in memory until they can."""

    def __init__(self, agent: str = "api", restores: bool = False) -> None:
        """With `restores`, a file that is deleted is put back. Otherwise it is begun anew."""
        self.id = new_id()
        self.numbers = count(1)
        self.path = home() / "recordings" / f"{time.strftime('%Y%m%d-%H%M%S')}-{self.id}.jsonl"
        self._process = Process.id
        self._home = os.environ.get("TURNMETER_HOME")
        self._file: FileIO | None = None
        self._lock = RLock()  # the collector may end an abandoned stream in the middle of a write
        self._is_writing = False
        self._waiting: deque[bytes] = deque()
        self._packer = Packer()
        self._restores = restores
        self._size = 0
        self._attempts: dict[str, Tried] = {}
        self._header = Header(FORMAT, self.id, agent, _project())
        self.write(self._header)

    def write(self, line: Line) -> None:
        if Process.id != self._process:  # a forked copy of a call that the parent is making
            return
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING_LINES and not self._flush():
                warn_once("the recording is incomplete, since too many calls could not be written.")
                return
            if not isinstance(line, Sent):
                self._follow_path(line)
            if isinstance(line, Answered):
                runs = self._packer.pack(line.number, line.exchange.prompt)
                line = replace(line, exchange=replace(line.exchange, prompt=[]), prompt=runs)
            elif isinstance(line, Tried):
                self._attempts[line.attempt.id] = line
            self._waiting.append(_encode(line) + b"\n")
            self._flush()

    def introduce(self, line: Tried) -> None:
        """An attempt is written to each file that holds calls of it."""
        if line.attempt.id not in self._attempts:
            self.write(line)

    def finish(self) -> Path | None:
        """Where the whole recording is: at `path`, or else in the temporary folder, or else nowhere."""
        with self._lock:
            if self._follow_path() and self._flush():
                return self.path
            try:
                with tempfile.NamedTemporaryFile(prefix="turnmeter-", suffix=".jsonl", delete=False) as copy:
                    self._copy_to(copy)
                    copy.writelines(self._waiting)
            except OSError:
                warn_once(f"the recording is incomplete, since {self.path.parent} cannot be written.")
                return None
        warn_once(f"the recording was saved elsewhere. Keep it with: turnmeter ledger import {copy.name}")
        return Path(copy.name)

    def discard(self) -> None:
        if self._file:
            self._release()
        self._file = None
        self._waiting.clear()
        with suppress(OSError):
            self.path.unlink()

    def takes_new_calls(self) -> bool:
        is_full = self._size >= _LARGEST_BYTES and not self._waiting
        return not is_full and self._home == os.environ.get("TURNMETER_HOME")

    def _flush(self) -> bool:
        if self._is_writing:
            return False
        self._is_writing = True
        try:
            file = self._file or self._open()
            while self._waiting:
                written = file.write(self._waiting[0])
                self._size += written
                if rest := self._waiting.popleft()[written:]:
                    self._waiting.appendleft(rest)
        except OSError as error:
            warn_once(
                f"the recording cannot be written ({error.strerror}). Calls wait in memory until it can."
            )
        finally:
            self._is_writing = False
        return not self._waiting

    def _open(self) -> FileIO:
        private_folder("recordings")
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        descriptor = os.open(self.path, flags, 0o600)
        if self._file:
            self._release()
        self._release: weakref.finalize[Any, Any] = weakref.finalize(self, os.close, descriptor)
        self._release.atexit = False  # open streams are recorded at exit
        # Unbuffered, so that what was written outlives a killed process.
        self._file = FileIO(descriptor, "a+", closefd=False)
        return self._file

    def _follow_path(self, line: Line | None = None) -> bool:
        """Opens the path again if its file was deleted or replaced. False if that fails."""
        if self._is_writing or not self._file or os.fstat(self._file.fileno()).st_nlink:
            return True
        try:
            if self.path.exists():
                self._packer = Packer()  # `ledger forget` may have removed the prompts that it remembers
            elif self._restores or self._waiting:
                private_folder("recordings")
                with replacing(self.path, 0o600, durable=False) as restored:
                    self._copy_to(restored)
            else:
                self._begin_anew(line.attempt if isinstance(line, Answered | Fee) else "")
            self._open()
        except OSError:
            return False
        return True

    def _begin_anew(self, attempt: str) -> None:
        self._packer = Packer()
        self._attempts = {id: line for id, line in self._attempts.items() if id == attempt}
        self._waiting += (_encode(line) + b"\n" for line in (self._header, *self._attempts.values()))

    def _copy_to(self, target: IO[bytes]) -> None:
        if self._file:
            self._file.seek(0)
            shutil.copyfileobj(self._file, target)


def _project() -> str:
    with suppress(OSError):
        return os.fsencode(os.getcwd()).decode(errors="replace")
    return ""


_recorders: Final[dict[int, Recorder]] = {}
_locks: Final[dict[int, RLock]] = {}  # by process, since a fork copies a lock that is held


def of_process() -> Recorder:
    """The recorder for a call that begins now."""
    process = Process.id
    with _locks.get(process) or _locks.setdefault(process, RLock()):
        if process not in _recorders or not _recorders[process].takes_new_calls():
            _recorders[process] = Recorder()
        return _recorders[process]


def begin_new_file() -> None:
    """For the calls that begin from now on."""
    if (last := _recorders.get(Process.id)) and not last._waiting:
        del _recorders[Process.id]


@atexit.register
def _save_waiting_lines() -> None:
    if (last := _recorders.get(Process.id)) and last._waiting:
        last.finish()
