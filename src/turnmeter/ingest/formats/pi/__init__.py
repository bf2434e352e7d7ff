"""pi's sessions: a tree of entries, one a line, of which the path to the newest is the context."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from msgspec import json

from turnmeter.ingest.discovery import original_path
from turnmeter.ingest.formats.pi.records import SUBAGENT_RUN, Entry
from turnmeter.ingest.formats.pi.session import Session
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Depth, Flag, Thread

# Agents derived from pi put a title line before the header.
_HEADER: Final = re.compile(rb'\s*(?:\{.*\n)?\{(?=.*"type": ?"session"[,}]).*"cwd": ?"')
_ENTRY: Final = re.compile(  # for a log that has lost its header
    rb'^\{"type": ?"message",.{0,200}?"message": ?\{"role": ?"(?:assistant".*"stopReason"|toolResult")',
    re.MULTILINE,
)
_ENTRIES: Final = json.Decoder(Entry, strict=False)


def recognises(log: Log) -> bool:
    return bool(_HEADER.match(log.head[:8000]) or _ENTRY.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    path = Path(original_path(Path(log.path).absolute().as_posix()))
    name = path.stem.rpartition("_")[2]  # files are named TIME_ID
    session = Session(Thread(name, "pi", name, Depth.LOG))
    for entry in log.records(_ENTRIES):
        session.read(entry)
    if session.calls:
        yield _with_parent(session.finish(), path)


def _with_parent(thread: Thread, path: Path) -> Thread:
    if run := SUBAGENT_RUN.search(path.as_posix()):
        thread.subagent_id = run[1]
        thread.subagent = "subagent"
        thread.session = thread.parent = path.parent.parent.parent.name.rpartition("_")[2]
        for call in thread.calls:
            call.flags &= ~Flag.NEW_PROMPT
    return thread
