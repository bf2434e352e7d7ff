"""Exported calls as a workbook whose totals follow its rates. Each formula also holds its result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import IO, Any, Final, NamedTuple

from xlsxwriter import Workbook
from xlsxwriter.utility import xl_col_to_name

from turnmeter.errors import TurnmeterError
from turnmeter.query.disk_rows import DiskRows
from turnmeter.render.terminal.table import Row
from turnmeter.render.terminal.text import safe
from turnmeter.reports.export import COLUMNS, COUNT_COLUMNS, RATE_COLUMNS

MAX_CALLS: Final = 2**20 - 1  # a tab's rows, less the titles
_LETTER: Final = {name: xl_col_to_name(place) for place, name in enumerate(COLUMNS)}
_PRICED_BY: Final = ("model", "platform", "tier", "speed", "region", *RATE_COLUMNS)
_TASK_TITLES: Final = (
    "task",
    "attempts",
    "successes",
    "calls",
    "fees_usd",
    "cost_usd",
    "unpriced_tokens",
    "cost_per_success_usd",
)
_SUMMED: Final = ("counted", "fees_usd", "cost_usd", "unpriced_tokens")
_WIDE: Final = ("task", "model", "time_utc", "project", "session")


class Formula(NamedTuple):
    text: str
    result: object


def write_workbook(rows: DiskRows, file: IO[bytes]) -> None:
    if len(rows) > MAX_CALLS:
        raise TurnmeterError(f"a workbook holds at most {MAX_CALLS:,} calls; use --since, or CSV or Parquet")
    tasks: dict[str, list[Row]] = defaultdict(list)
    prices: dict[tuple[Any, ...], int] = {}
    for row in rows:
        tasks[row["task"]].append({name: row[name] for name in ("task", "attempt", "outcome", *_SUMMED)})
        prices.setdefault(tuple(row[name] for name in _PRICED_BY), len(prices) + 2)
    # SUMIF would read a task named `*` or `>5` as a pattern, so calls name their task by number too.
    groups = {task: number for number, task in enumerate(tasks, 1)}
    titles = [*rows.names, "group"]
    calls = ([*_call_cells(row, line, prices), groups[row["task"]]] for line, row in enumerate(rows, 2))
    with Workbook(file, {"constant_memory": True, "remove_timezone": True}) as book:
        _add_tab(
            book, "Tasks", _TASK_TITLES, _task_rows(tasks, xl_col_to_name(len(titles) - 1), len(rows) + 1)
        )
        _add_tab(book, "Rates", _PRICED_BY, prices)
        _add_tab(book, "Calls", titles, calls).autofilter(0, 0, len(rows), len(titles) - 1)


def _call_cells(row: Row, line: int, prices: dict[tuple[Any, ...], int]) -> Iterable[object]:
    cells = dict(row)
    listed = prices[tuple(row[name] for name in _PRICED_BY)]
    for name in RATE_COLUMNS:
        rate = f"Rates!${xl_col_to_name(_PRICED_BY.index(name))}${listed}"
        known = row[name] is not None
        cells[name] = Formula(rate, row[name]) if known else Formula(f'IF({rate}="","",{rate})', "")
    counts, rates = (f"{_LETTER[x[0]]}{line}:{_LETTER[x[-1]]}{line}" for x in (COUNT_COLUMNS, RATE_COLUMNS))
    fees = f"{_LETTER['fees_usd']}{line}"
    cells["cost_usd"] = Formula(f"SUMPRODUCT({counts},{rates})/1000000+{fees}", row["cost_usd"] or 0)
    if row["unpriced_tokens"]:
        cells["unpriced_tokens"] = Formula(f'SUMPRODUCT({counts}*({rates}=""))', row["unpriced_tokens"])
    return cells.values()


def _task_rows(tasks: dict[str, list[Row]], group: str, last: int) -> list[list[object]]:
    """The total comes first, where it stays in sight."""

    def column(letter: str) -> str:
        return f"Calls!${letter}$2:${letter}${max(last, 2)}"

    def line_of(line: int, label: str, rows: list[Row], adding: str) -> list[object]:
        tries = {(row["task"], row["attempt"]): row["outcome"] for row in rows if row["task"]}
        successes = list(tries.values()).count("pass")
        sums = {name: sum(row[name] or 0 for row in rows) for name in _SUMMED}
        formulas = [Formula(adding.format(column(_LETTER[name])), sums[name]) for name in _SUMMED]
        cost = sum(row["cost_usd"] or 0 for row in rows if row["task"])
        spent = f"F{line}" if line > 2 else f'SUMIF(B3:B{len(tasks) + 3},">0",F3:F{len(tasks) + 3})'
        each = Formula(f'IF(C{line}>0,{spent}/C{line},"")', cost / successes if successes else "")
        return [label, len(tries), successes, *formulas, each]

    lines = [line_of(2, "Total", [row for rows in tasks.values() for row in rows], "SUM({})")]
    for number, (task, rows) in enumerate(tasks.items(), 1):
        lines.append(line_of(number + 2, task or "(no task)", rows, f"SUMIF({column(group)},{number},{{}})"))
    return lines


def _add_tab(book: Workbook, name: str, titles: Sequence[str], rows: Iterable[Iterable[object]]) -> Any:
    tab = book.add_worksheet(name)
    bold = book.add_format({"bold": True, "bottom": 1})
    shown = {"time_utc": "yyyy-mm-dd hh:mm:ss", **dict.fromkeys((*COUNT_COLUMNS, "unpriced_tokens"), "#,##0")}
    styles = [
        book.add_format({"num_format": shown.get(title, "0.0000" if "usd" in title else "General")})
        for title in titles
    ]
    for place, title in enumerate(titles):
        tab.set_column(place, place, 28 if title in _WIDE else max(12, len(title) + 3))
        tab.write_string(0, place, safe(title), bold)
    tab.freeze_panes(1, 1)
    for line, cells in enumerate(rows, 1):
        for place, cell in enumerate(cells):
            if isinstance(cell, Formula):
                tab.write_formula(line, place, cell.text, styles[place], cell.result)
            elif isinstance(cell, datetime):
                tab.write_datetime(line, place, cell, styles[place])
            elif isinstance(cell, int | float):
                tab.write_number(line, place, cell, styles[place])
            elif cell:  # XlsxWriter takes text between <r> and </r> for markup
                tab.write_string(line, place, f" {safe(cell)}" if str(cell).startswith("<r>") else safe(cell))
    return tab
