"""Anthropic's and OpenAI's reports of a whole organisation's usage, as their API's JSON or console's CSV."""

import os
from collections.abc import Iterator

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.usage_exports.pages import is_report
from turnmeter.ingest.formats.usage_exports.threads import is_export_of, threads_of
from turnmeter.ingest.formats.usage_exports.vendors import ANTHROPIC, OPENAI
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread


def recognises(log: Log) -> bool:
    return is_report(log.head) or is_export_of(log, (ANTHROPIC, OPENAI))


def read(log: Log) -> Iterator[Thread]:
    return threads_of(log)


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
