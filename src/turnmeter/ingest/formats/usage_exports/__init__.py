"""The usage that Cursor and OpenRouter let their customers export. docs/sheets.md describes the files."""

from collections.abc import Iterator

from turnmeter.ingest.formats.usage_exports.threads import is_export_of, threads_of
from turnmeter.ingest.formats.usage_exports.vendors import CURSOR, OPENROUTER
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread


def recognises(log: Log) -> bool:
    return is_export_of(log, (CURSOR, OPENROUTER))


def read(log: Log) -> Iterator[Thread]:
    return threads_of(log)
