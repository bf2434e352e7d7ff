"""Reads one file with the right reader. Whatever goes wrong costs that file at most."""

import os
import time
from collections.abc import Iterable
from typing import Final, NamedTuple

from turnmeter.errors import TurnmeterError, is_debugging
from turnmeter.ingest.discovery import Found
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.ingest.log import Log
from turnmeter.ingest.projects import project_of
from turnmeter.ingest.validate import validate
from turnmeter.model.thread import Problem, Thread

_BYTES_WORTH_A_CHECKPOINT: Final = 4 << 20  # a smaller log is read again in about 10 ms
_IDLE_SECONDS: Final = 14 * 86400  # a log that has not changed for so long will hardly grow


class FileContents(NamedTuple):
    source: Source | None  # None if no reader knows the file
    threads: list[Thread]
    problems: list[Problem]
    skipped: int = 0
    failed: bool = False


def read_file(found: Found, with_checkpoints: bool = False) -> FileContents:
    source = found.source
    try:
        log = Log(found.path)
        candidates = (known for known in SOURCES if found.named or not known.named_only)
        source = source or next((known for known in candidates if known.reader.recognises(log)), None)
        read = _follow if with_checkpoints and _may_grow_large(found) else _read
        threads = [validate(thread, log) for thread in read(log, source)] if source else []
        for thread in threads:
            thread.project = project_of(thread.project)
        failed = bool(log.problems and not source)
        return FileContents(source, threads, log.problems, log.skipped, failed)
    except OSError as error:
        reason = error.strerror or str(error)
    except TurnmeterError as error:
        reason = str(error).removeprefix(f"{found.path}: ")
    except Exception as error:  # a fault in a reader, whose message could quote the file
        if is_debugging():
            error.add_note(f"while reading {found.path}")
            raise
        reason = f"an internal error stopped the reading ({type(error).__name__}); TURNMETER_DEBUG=1 shows it"
    return FileContents(source, [], [Problem(found.path, 0, reason)], failed=True)


def _may_grow_large(found: Found) -> bool:
    return (
        found.size >= _BYTES_WORTH_A_CHECKPOINT and time.time() - os.path.getmtime(found.path) < _IDLE_SECONDS
    )


def _read(log: Log, source: Source) -> Iterable[Thread]:
    return source.reader.read(log)


def _follow(log: Log, source: Source) -> Iterable[Thread]:
    from turnmeter.ingest.checkpoint import follow

    line_reader = getattr(source.reader, "line_reader", None)
    fresh = line_reader(log) if line_reader and log.is_plain else None
    return follow(log, fresh).reader.threads(log) if fresh else _read(log, source)
