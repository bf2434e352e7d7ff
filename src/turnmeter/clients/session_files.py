"""Finds the files that bear on a Claude Code session's cost."""

import mmap
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Final, NamedTuple

from msgspec import Struct

_SUFFIXES: Final = (b".jsonl", b".jsonl.record")
_HEAD_BYTES: Final = 1 << 16
_CLOCK_SLACK_SECONDS: Final = 3600


class Stamp(NamedTuple):
    """Changes whenever a file does."""

    size: int
    modified: int
    changed: int


class Opening(Struct, frozen=True):
    """How a transcript begins. A fork begins with a copy of its parent's calls."""

    started: float | None = None
    call_id: str = ""
    call_time: float | None = None


def stamps_of(paths: Iterable[bytes]) -> dict[bytes, Stamp]:
    """Of those that are files with content."""
    found = {}
    for path in paths:
        with suppress(OSError):
            facts = os.stat(path)
            if stat.S_ISREG(facts.st_mode) and facts.st_size:  # opening a pipe would wait
                found[path] = Stamp(facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
    return found


def in_subagents_folder(transcript: bytes) -> Iterator[bytes]:
    for folder, _, names in os.walk(os.path.join(os.path.splitext(transcript)[0], b"subagents")):
        yield from (os.path.join(folder, name) for name in names if name.endswith(_SUFFIXES))


def neighbours_of(transcript: bytes) -> list[bytes]:
    """The other logs in the project's folder."""
    with suppress(OSError):
        entries = os.scandir(os.path.dirname(transcript))
        return [
            entry.path for entry in entries if entry.name.endswith(b".jsonl") and entry.path != transcript
        ]
    return []


def is_subagent(path: bytes) -> bool:
    """Before 2.1, the subagents of all sessions lie in the project's folder."""
    return os.path.basename(path).startswith(b"agent-")


def bears_on(neighbour: bytes, transcript: bytes, opening: Opening) -> bool | None:
    """Whether a neighbour is the session's subagent, or a session that may own calls which the two share.

    None where it is too early to tell.
    """
    with suppress(OSError, ValueError):
        if not stamps_of([neighbour]):
            return None
        if is_subagent(neighbour):
            with open(neighbour, "rb") as file:
                found = re.search(rb'"sessionId": ?"([^"]+)"', file.read(_HEAD_BYTES))
            return found[1] + b".jsonl" == os.path.basename(transcript) if found else None
        return _is_earlier_copy(neighbour, opening)
    return False


def _is_earlier_copy(path: bytes, opening: Opening) -> bool:
    if not opening.call_id or os.path.getmtime(path) < (opening.call_time or 0) - _CLOCK_SLACK_SECONDS:
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        earliest = min(re.findall(rb'"timestamp": ?"([^"]+)"', content[:_HEAD_BYTES]), default=None)
        if (
            earliest
            and opening.started
            and datetime.fromisoformat(earliest.decode()).timestamp() > opening.started
        ):
            return False
        return content.find(opening.call_id.encode()) >= 0
