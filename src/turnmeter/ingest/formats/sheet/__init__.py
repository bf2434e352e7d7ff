"""A CSV or XLSX sheet with one row a call, as people type it. docs/sheets.md lists the columns."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.columns import COUNT_FIELDS, column, sounds_billed
from turnmeter.ingest.formats.sheet.grid import Table, tables
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread

_ROWS_PEEKED: Final = 10
_FIGURE: Final = re.compile(r"\W*\d[\d\W]*[a-zA-Z ]{0,7}")


def recognises(log: Log) -> bool:
    return any(map(_holds_counts, tables(log, peek=True)))


def _holds_counts(table: Table) -> bool:
    """A data set has the same titles over texts."""
    places = [found.place for found in table.named if found.field in COUNT_FIELDS]
    cells = [row[at] for _, row in islice(table.rows, _ROWS_PEEKED) for at in places if at < len(row)]
    return not "".join(cells).strip() or any(_FIGURE.fullmatch(cell) for cell in cells)


def read(log: Log) -> Iterator[Thread]:
    from turnmeter.ingest.formats.sheet.attempts import threads_of

    found = list(tables(log))
    if not found:
        raise TurnmeterError("no row names the columns; a sheet needs at least `input` and `output`")
    # A summary beside the calls would count them twice, and has fewer columns.
    fullest = max(found, key=lambda table: len(table.fields))
    for table in found:
        if table.fields == fullest.fields:
            _check_titles(table, log)
            yield from threads_of(table, log)
        else:
            log.report(0, f"tab {table.tab!r} is left out, as its columns are not those of {fullest.tab!r}")


def _check_titles(table: Table, log: Log) -> None:
    for needed in ("input", "uncached", "prompt"), ("output",):
        if table.fields.isdisjoint(needed):
            raise TurnmeterError(f"no column holds the {needed[0]} tokens; give one the title `{needed[0]}`")
    tab = f"tab {table.tab!r}: " if table.tab else ""
    for place, title in enumerate(table.titles):
        if sounds_billed(title) and not column(title, place):
            log.report(0, f"{tab}column {title[:80]!r} is not understood and is left out")
