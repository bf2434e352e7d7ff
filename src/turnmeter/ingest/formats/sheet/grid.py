"""Finds the table of calls in a file: under any title rows, with any separator, on any tab."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Final
from zipfile import BadZipFile, ZipFile

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.columns import USD, Column, column, currency_in
from turnmeter.ingest.log import MAX_DOCUMENT_BYTES, Log

TITLE_ROWS: Final = 30
WORKBOOK: Final = "xlsx"
_SEPARATORS: Final = ",;\t|"
# Those in which spreadsheet programs save.
_ENCODINGS: Final = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "cp932", "gb18030")
_TOKEN_FIELDS: Final = frozenset({"input", "uncached", "prompt", "output"})
# Titles in our reports and in OpenAI's statements, which repeat calls that logs show.
_SUMS_OF_CALLS: Final = frozenset({"weighted_input_per_call", "num_model_requests"})

# A workbook's numbers are marked, as they alone are free of any locale.
NUMBER: Final = "\0"

Row = tuple[int, Sequence[str]]  # a line number and its cells
ColumnFinder = Callable[[Sequence[str]], list[Column]]  # gives nothing for a row that is not the titles


@dataclass
class Table:
    tab: str
    separator: str
    titles: Sequence[str]
    named: list[Column]
    notes: str  # the text above the titles
    rows: Iterator[Row]

    @property
    def fields(self) -> set[str]:
        return {column.field for column in self.named}


def _columns_of_calls(titles: Sequence[str]) -> list[Column]:
    """The columns of a sheet of calls; nothing if this row is not its titles."""
    named = [found for at, title in enumerate(titles) if len(title) < 80 and (found := column(title, at))]
    fields = {found.field for found in named}
    is_telling = len(fields) > 2 or sum("tok" in found.title.lower() for found in named) > 1
    return named if fields & _TOKEN_FIELDS and is_telling and _SUMS_OF_CALLS.isdisjoint(titles) else []


def tables(log: Log, peek: bool = False, columns_of: ColumnFinder = _columns_of_calls) -> Iterator[Table]:
    """With `peek`, a text file's rows stop at the end of its head."""
    if log.head.startswith(b"PK\x03\x04"):
        yield from _workbook_tables(log, columns_of)
    elif not log.head.lstrip().startswith((b"{", b"[", b"<")):
        text = text_of(log.head if peek else log.content())
        found = (_table("", separator, csv_rows(text, separator), columns_of) for separator in _SEPARATORS)
        yield from islice(filter(None, found), 1)


def text_of(content: bytes) -> str:
    from chardet import detect

    encoding = detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) or 1)["encoding"]
    return content.decode(encoding, "replace") if encoding else ""


def csv_rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # An unclosed quote swallows the rows after it, separators and all.
            if reader.line_num > line and any(cell.count(separator) > 2 * len(cells) for cell in cells):
                raise csv.Error
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise TurnmeterError(f"line {line}: a quotation mark is not closed") from None


def _table(tab: str, separator: str, rows: Iterator[Row], columns_of: ColumnFinder) -> Table | None:
    notes: list[str] = []
    try:
        for _, cells in islice(rows, TITLE_ROWS):
            titles = [cell.strip() for cell in cells]
            if named := columns_of(titles):
                return Table(tab, separator, titles, named, " ".join(notes), rows)
            notes += titles
    except TurnmeterError:
        pass  # not this separator
    return None


def _workbook_tables(log: Log, columns_of: ColumnFinder) -> Iterator[Table]:
    with log.open() as file:
        try:
            parts = {part.filename: part.file_size for part in ZipFile(file).infolist()}
        except BadZipFile:
            if log.path.lower().endswith(".xlsx"):
                raise TurnmeterError("the workbook is cut short or damaged") from None
            return
        if "xl/workbook.xml" not in parts:
            return
    if sum(parts.values()) > MAX_DOCUMENT_BYTES:
        raise TurnmeterError(
            f"a workbook may unpack to at most {MAX_DOCUMENT_BYTES >> 20} MB; save it as CSV"
        )
    from openpyxl import load_workbook

    for tab in load_workbook(io.BytesIO(log.content()), read_only=True, data_only=True).worksheets:
        tab.reset_dimensions()  # some programs state them wrongly
        if table := _table(tab.title, WORKBOOK, _tab_rows(tab.iter_rows()), columns_of):
            yield table


def _tab_rows(rows: Iterable[Iterable[Any]]) -> Iterator[Row]:
    currencies: dict[str, str] = {}

    def text(cell: Any) -> str:
        if type(value := cell.value) not in (int, float):
            return "" if value is None else str(value)
        # A cell that shows "3,00 €" holds a bare 3; only its format tells.
        if (shown := cell.number_format) not in currencies:
            currency = currency_in(re.sub(r'\[\$([^]-]*)[^]]*]|["\\]', r"\1", shown))
            currencies[shown] = "" if currency == USD else currency
        return f"{NUMBER}{value}{currencies[shown]}"

    for line, cells in enumerate(rows, 1):
        yield line, [text(cell) for cell in cells]
