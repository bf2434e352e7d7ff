"""Anthropic's and OpenAI's reports of a whole organisation's usage, as their API's JSON or console's CSV."""

import os
import re
from collections.abc import Iterator
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.usage_exports.entries import Export, read_export
from turnmeter.ingest.formats.usage_exports.pages import is_report
from turnmeter.ingest.formats.usage_exports.threads import is_export_of, threads_of
from turnmeter.ingest.formats.usage_exports.vendors import ANTHROPIC, CURSOR, OPENAI
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread

# A sheet's reader ends a message with what it does instead, but here nothing is read in part.
_INSTEAD: Final = re.compile(r"; (it is left out|the call\b.*)$")


def recognises(log: Log) -> bool:
    return is_report(log.head) or is_export_of(log, (ANTHROPIC, OPENAI))


def read(log: Log) -> Iterator[Thread]:
    return threads_of(log)


def read_statement(path: str) -> Export:
    """A report to reconcile. All of it must be readable: a figure left out would pass for a difference."""
    log = Log(path)
    try:
        statement = read_export(log)
    except TurnmeterError as error:
        causes = [str(error), *(problem.reason for problem in log.problems[:1])]
        raise TurnmeterError(f"{path}: {'; '.join(causes)}") from None
    if log.problems:
        first = log.problems[0]
        place = f"{path}, line {first.line}" if first.line else path
        raise TurnmeterError(f"{place}: {_INSTEAD.sub('', first.reason)}")
    if statement.vendor is CURSOR:
        raise TurnmeterError(f"{path}: no logs show Cursor's calls; `turnmeter report` reads its export")
    if not statement.periods:
        raise TurnmeterError(f"{path}: it has no rows")
    return statement


def refuse_statement(path: str) -> None:
    """Keeps a report out of the ledger, where nothing could tell which logged calls it includes."""
    try:
        is_statement = os.path.isfile(path) and recognises(Log(path))
    except (OSError, TurnmeterError):
        return  # reading the file reports the fault
    if is_statement:
        raise TurnmeterError(
            f"{path} sums an organisation's calls, so those that logs show would count twice;"
            " pass it to `turnmeter report` or `turnmeter ledger reconcile`"
        )
