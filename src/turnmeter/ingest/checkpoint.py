"""Follows a growing log. A checkpoint is its reader's state at the end of a line, from which reading goes on.

Checkpoints hold no text and may be deleted at any time. One that is damaged, was written by other code or no
longer fits its log is ignored. Each is right as far as it goes and is replaced whole, so no lock is needed.
"""

import io
import os
import pickle
import time
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, Final, NamedTuple

from xxhash import xxh3_64_digest, xxh3_64_hexdigest, xxh3_64_intdigest

from turnmeter.ingest.log import LineReader, Log
from turnmeter.model.thread import Problem
from turnmeter.settings import home, prune_folder, write_atomically
from turnmeter.version import code_stamp

FOLDER: Final = "checkpoints"

_GROWTH_WORTH_SAVING: Final = 1 / 200  # reading this share of a log again costs far less than a save
_CHECKSUM_BYTES: Final = 8
_STATE_MODULES: Final = ("turnmeter.ingest.", "turnmeter.model.", "datetime")


class _Stretch(NamedTuple):
    """Whole lines that were read, and the hash by which a rewrite of them is noticed."""

    start: int
    end: int
    hash: int


class _Checkpoint(NamedTuple):
    reader: LineReader
    stretches: list[_Stretch]
    problems: list[Problem]
    skipped: int

    @property
    def offset(self) -> int:
        return self.stretches[-1].end if self.stretches else 0


class Followed(NamedTuple):
    reader: LineReader
    unread: int  # bytes


def follow(log: Log, fresh: LineReader, seconds: float = inf, checked_bytes: float = inf) -> Followed:
    """Reads a plain log from its checkpoint, or else with the `fresh` reader, and saves how far it got.

    It reads for about `seconds` at most. Of what was read before, the start and the last `checked_bytes`
    must be unchanged.
    """
    checkpoint = _load(log, checked_bytes) or _Checkpoint(fresh, [], [], 0)
    reader, resumed_at = checkpoint.reader, checkpoint.offset
    log.problems = checkpoint.problems.copy()
    log.skipped = checkpoint.skipped
    deadline = time.monotonic() + seconds
    unfinished, unread = None, 0
    for chunk in log.chunks(resumed_at):
        if chunk.lines[-1:] != b"\n":  # it may still be being written
            unfinished = chunk
            break
        reader.feed(log.decode(reader.decoder, chunk))
        end = chunk.offset + len(chunk.lines)
        checkpoint.stretches.append(_Stretch(chunk.offset, end, xxh3_64_intdigest(chunk.lines)))
        checkpoint = checkpoint._replace(problems=log.problems.copy(), skipped=log.skipped)
        if time.monotonic() > deadline and (unread := max(0, os.path.getsize(log.path) - end)):
            break
    if log.was_given_up:
        return Followed(reader, 0)
    if unread or checkpoint.offset - resumed_at > resumed_at * _GROWTH_WORTH_SAVING:
        _save(log, checkpoint)
    if unfinished:
        reader.feed(log.decode(reader.decoder, unfinished))
    return Followed(reader, unread)


def _path_of(log: Log) -> Path:
    return home() / FOLDER / xxh3_64_hexdigest(os.fsencode(log.path))


def _checksum(log: Log, content: bytes | memoryview) -> bytes:
    return xxh3_64_digest(content, xxh3_64_intdigest(os.fsencode(f"{code_stamp()} {log.path}")))


def _save(log: Log, checkpoint: _Checkpoint) -> None:
    with suppress(OSError, UnicodeError, OverflowError):  # a read-only home, or a name that cannot be stored
        content = pickle.dumps(checkpoint, pickle.HIGHEST_PROTOCOL)
        path = _path_of(log)
        if not path.exists():
            prune_folder(FOLDER)
        write_atomically(path, _checksum(log, content) + content, durable=False)


def _load(log: Log, checked_bytes: float) -> _Checkpoint | None:
    with suppress(OSError, pickle.UnpicklingError), open(_path_of(log), "rb") as file:
        checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        if checksum == _checksum(log, content):
            checkpoint: _Checkpoint = _StateUnpickler(io.BytesIO(content)).load()
            if _fits(log, checkpoint, checked_bytes):
                return checkpoint
    return None


def _fits(log: Log, checkpoint: _Checkpoint, checked_bytes: float) -> bool:
    checked_from = checkpoint.offset - checked_bytes
    with log.open() as file:
        for number, stretch in enumerate(checkpoint.stretches):
            if number == 0 or stretch.end > checked_from:
                file.seek(stretch.start)
                if xxh3_64_intdigest(file.read(stretch.end - stretch.start)) != stretch.hash:
                    return False
    return True


class _StateUnpickler(pickle.Unpickler):
    """Loads only the kinds of object that a reader's state is made of."""

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name) if module.startswith(_STATE_MODULES) else None
        if not (isinstance(found, type) and found.__module__.startswith(_STATE_MODULES)):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a reader")
        return found
