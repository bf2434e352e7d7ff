"""A CSV or XLSX sheet with one row a call, as people type it. docs/sheets.md lists the columns."""

from collections.abc import Iterator

from turnmeter.errors import TurnmeterError
from turnmeter.model import Thread
from turnmeter.sources.log import Log
from turnmeter.sources.sheet.grid import tables


def recognises(log: Log) -> bool:
    return next(tables(log, peek=True), None) is not None


def read(log: Log) -> Iterator[Thread]:
    from turnmeter.sources.sheet.attempts import threads_of

    found = list(tables(log))
    if not found:
        raise TurnmeterError("no row names the columns; a sheet needs at least `input` and `output`")
    # A summary beside the calls would count them twice, and has fewer columns.
    fullest = max(found, key=lambda table: len(table.columns))
    for table in found:
        if table.columns.keys() == fullest.columns.keys():
            yield from threads_of(table, log)
        else:
            log.report(0, f"tab {table.tab!r} is left out, as its columns are not those of {fullest.tab!r}")
