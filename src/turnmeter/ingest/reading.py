"""Reads one file with the right reader. Whatever goes wrong costs that file at most."""

from typing import NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.discovery import Found
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.ingest.log import Log
from turnmeter.ingest.validate import vet
from turnmeter.model.thread import Problem, Thread


class Reading(NamedTuple):
    source: Source | None  # None if no reader knows the file
    threads: list[Thread]
    problems: list[Problem]
    skipped: int = 0
    failed: bool = False


def read_file(found: Found) -> Reading:
    source = found.source
    try:
        log = Log(found.path)
        source = source or next((known for known in SOURCES if known.reader.recognises(log)), None)
        threads = [vet(thread, log) for thread in source.reader.read(log)] if source else []
        return Reading(source, threads, log.problems, log.skipped, failed=bool(log.problems and not source))
    except OSError as error:
        reason = error.strerror or str(error)
    except TurnmeterError as error:
        reason = str(error).removeprefix(f"{found.path}: ")
    except Exception as error:  # its message could quote the file
        reason = f"it could not be read ({type(error).__name__})"
    return Reading(source, [], [Problem(found.path, 0, reason)], failed=True)
