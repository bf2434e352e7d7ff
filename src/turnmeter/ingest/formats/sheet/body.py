"""Tells a table's rows of calls from what people put among them: rules, units, notes, titles and totals."""

import re
from collections.abc import Callable, Sequence
from typing import Final

from turnmeter.ingest.formats.sheet.columns import COUNT_FIELDS, Column, column, currency_in
from turnmeter.ingest.formats.sheet.grid import WORKBOOK, Row, Table

NOTHING: Final = frozenset({"", "-", "–", "—"})
_UNIT: Final = re.compile(r"(?i)\D*(?:(?:/|per )\s*1[\d,. ]*\D*)?")
_SUMMARY: Final = re.compile(
    r"(?i)(?:(?:sub-?|grand )?totals?|totale|totaal|sum|summe|gesamt|somme|suma|average|mean"
    r"|итого|всего|合计|总计|合計) ?:?"
)
_SUBTOTAL: Final = re.compile(r"(?i)(?:sub)?total\b.*|.*\b(?:sub)?total:?")


def body_of(table: Table, columns: dict[str, Column], report: Callable[[int, str], None]) -> list[Row]:
    """A row of units under the titles is added to `columns`."""

    def places(*fields: str) -> list[int]:
        return [columns[field].place for field in fields if field in columns]

    counts = places(*COUNT_FIELDS) or places("cost") or [0]
    steps = places("step")
    identity = places("model", "time", "date")
    telling_alone = places("task", "outcome", "tool_fee")
    width = len(table.titles)
    rows: list[Row] = []
    for line, given in table.rows:
        cells = [*map(str.strip, given), *[""] * (width - len(given))]
        if not "".join(cells).strip("-:=") or cells[counts[0]] == table.titles[counts[0]]:
            continue
        if not rows and all(map(_UNIT.fullmatch, cells)) and _take_units(cells, columns):
            continue
        first = next(filter(None, cells))
        if cells.count("") == len(cells) - 1:
            alone = cells.index(first)
            if alone not in telling_alone and not (alone in counts and any(map(str.isdigit, first))):
                continue
        elif rows and all(cells[place] == first or cells[place] in NOTHING for place in identity):
            is_subtotal = identity and _SUBTOTAL.fullmatch(first) and not any(cells[at] for at in steps)
            if is_subtotal or _SUMMARY.fullmatch(first):
                continue
        rows.append((line, cells))
    return rows if table.separator == WORKBOOK else _aligned(rows, width, report)


def _take_units(units: Sequence[str], columns: dict[str, Column]) -> bool:
    named = any(units[columns[field].place] not in NOTHING for field in ("task", "model") if field in columns)
    if named and not currency_in(" ".join(units[at.place] for at in columns.values() if at.field != "task")):
        return False
    for field, plain in columns.items():
        fuller = column(f"{plain.title} {units[plain.place]}", plain.place)
        if fuller and fuller.field == field:
            columns[field] = fuller._replace(title=plain.title)
    return True


def _aligned(rows: list[Row], width: int, report: Callable[[int, str], None]) -> list[Row]:
    """An unquoted 1,200 becomes two cells and moves the rest of its row to the right."""
    usual = min((len(cells) for _, cells in rows), default=width)
    aligned = []
    for line, cells in rows:
        if any(cells[width:]) or (
            len(cells) > usual and re.search(r"\|\d{1,3}\|\d{3}\b", "|".join(["", *cells]))
        ):
            report(line, "the row has more cells than there are titles; put values like 1,200 in quotes")
        else:
            aligned.append((line, cells))
    return aligned
