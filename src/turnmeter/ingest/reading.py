"""Reads one file with the right reader. Whatever goes wrong costs that file at most."""

import os
from typing import NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.discovery import Found
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.ingest.log import Log
from turnmeter.ingest.projects import project_of
from turnmeter.ingest.validate import validate
from turnmeter.model.thread import Problem, Thread


class FileContents(NamedTuple):
    source: Source | None  # None if no reader knows the file
    threads: list[Thread]
    problems: list[Problem]
    skipped: int = 0
    failed: bool = False


def read_file(found: Found) -> FileContents:
    source = found.source
    try:
        log = Log(found.path)
        source = source or next((known for known in SOURCES if known.reader.recognises(log)), None)
        threads = [validate(thread, log) for thread in source.reader.read(log)] if source else []
        for thread in threads:
            thread.project = project_of(thread.project)
        failed = bool(log.problems and not source)
        return FileContents(source, threads, log.problems, log.skipped, failed)
    except OSError as error:
        reason = error.strerror or str(error)
    except TurnmeterError as error:
        reason = str(error).removeprefix(f"{found.path}: ")
    except Exception as error:  # a fault in a reader, whose message could quote the file
        if os.environ.get("TURNMETER_DEBUG", "0") not in ("", "0"):
            error.add_note(f"while reading {found.path}")
            raise
        reason = f"an internal error stopped the reading ({type(error).__name__}); TURNMETER_DEBUG=1 shows it"
    return FileContents(source, [], [Problem(found.path, 0, reason)], failed=True)
