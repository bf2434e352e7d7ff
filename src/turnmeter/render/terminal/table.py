"""Rows as a table that fits the terminal, or as CSV."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Final, NamedTuple, TypeAlias

from turnmeter.query.disk_rows import DiskRows
from turnmeter.render.terminal.text import BLANK, minute, safe, screen_width, shorten, style, width_of

Row: TypeAlias = Mapping[str, Any]

_NARROWEST_NAME: Final = 24
_WORD: Final = re.compile(r"[^\W_]+")
_FORMULA_STARTS: Final = ("=", "+", "-", "@", "\t", "\r")


class Column(NamedTuple):
    key: str
    title: str
    show: Callable[[Any], str] | None = None  # None for names, which stand left and may be shortened
    spare: int = 0  # when the terminal is narrow, the column with the highest number goes first
    color: str | None = None
    left: bool = False  # stands left as a name does, but is never shortened


def time_column(title: str = "time") -> Column:
    return Column("time", title, minute, left=True)


def session_column(title: str = "session", spare: int = 0) -> Column:
    """As much of the id as `--session` usually needs."""
    return Column("session", title, lambda session: session[:8], spare, left=True)


def table(columns: Sequence[Column], rows: Sequence[Row], total: Row | None = None) -> str:
    """A column that is empty in every row is left out. The total's label is its first cell."""
    every = [*rows, total] if total else rows
    columns = [column for column in columns if any(_cell(column, row) not in ("", BLANK) for row in every)]
    if not columns:
        return ""
    cells = {column: [column.title, *(_cell(column, row) for row in every)] for column in columns}
    if total and columns[0].key not in total:
        cells[columns[0]][-1] = "total"
    widths = _fit({column: max(map(width_of, texts)) for column, texts in cells.items()})
    gap = "  " if sum(widths.values()) + 2 * (len(widths) - 1) <= screen_width() else " "
    for column, width in widths.items():
        if not column.show:
            cells[column] = _shortened(cells[column], width)
    lines = []
    for index in range(len(every) + 1):
        texts = [_pad(column, cells[column][index], width, index > 0) for column, width in widths.items()]
        lines.append(gap.join(texts).rstrip())
    lines[0] = style(lines[0], dim=True)
    if total:
        rule = "─" * (sum(widths.values()) + len(gap) * (len(widths) - 1))
        lines[-1:] = [style(rule, dim=True), style(lines[-1], bold=True)]
    return "\n".join(lines)


def _cell(column: Column, row: Row) -> str:
    if column.key not in row:
        return ""
    value = row[column.key]
    if column.key == "cost_usd" and value and row.get("subagents_without_log") and column.show:
        return f"{column.show(value)}+"
    if column.key == "cost_usd" and row.get("unpriced_tokens"):
        return "unpriced" if not value or not column.show else f"{column.show(value)}+"
    return BLANK if value is None else safe(column.show(value) if column.show else value)


def _fit(widths: dict[Column, int]) -> dict[Column, int]:
    """Shortens long names, then drops spare columns, then shortens names further."""
    room = screen_width() + 1

    def needed(longest_name: int) -> int:
        return sum(
            (width if column.show else min(width, longest_name)) + 1 for column, width in widths.items()
        )

    while needed(_NARROWEST_NAME) > room and (spare := max(widths, key=lambda column: column.spare)).spare:
        del widths[spare]
    longest = next((length for length in range(room, 4, -1) if needed(length) <= room), 4)
    return {column: width if column.show else min(width, longest) for column, width in widths.items()}


def _shortened(names: list[str], width: int) -> list[str]:
    """Each name within the width. Names that differ stay different."""
    short = {name: shorten(name, width) for name in names}
    alike: dict[str, list[str]] = defaultdict(list)
    for name, cut in short.items():
        alike[cut].append(name)
    for group in alike.values():
        if len(group) > 1:
            short |= _telling_parts(group, width)
    # Even those parts can be equal, and then only a number tells them apart.
    uses = Counter(short.values())
    clashing = [name for name, cut in short.items() if uses[cut] > 1 and cut != name]
    for number, name in enumerate(clashing, 1):
        mark = f"~{number}"
        short[name] = shorten(short[name], max(width - len(mark), 1)) + mark
    return [short[name] for name in names]


def _telling_parts(names: list[str], width: int) -> dict[str, str]:
    """Cuts each name to the part in which it differs from the name that is most like it."""
    ordered = sorted(names)
    parts = {}
    for place, name in enumerate(ordered):
        neighbours = ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2]
        differs_at = max(_shared_length(name, other) for other in neighbours)
        starts = [word.start() for word in _WORD.finditer(name, 0, differs_at + 1)]
        # As much of the whole end as fits, or else the end from the word that differs.
        start = next((at for at in starts if width_of(name[at:]) < width), max(starts, default=0))
        if width_of(name[start : differs_at + 1]) > width - 2:
            start = differs_at
        indent = " " * min(len(name) - len(name.lstrip(" ")), width // 4)
        part = f"{indent}…{name[start : start + width]}" if start else name[: width + 1]
        while width_of(part) > width:
            part = f"{part[:-2]}…"
        parts[name] = part if width_of(name) > width else name
    return parts


def _shared_length(one: str, other: str) -> int:
    unequal = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unequal, min(len(one), len(other)))


def _pad(column: Column, text: str, width: int, is_body: bool) -> str:
    text = shorten(text, width)
    padding = " " * (width - width_of(text))
    text = style(text, fg=column.color) if column.color and is_body else text
    return padding + text if column.show and not column.left else text + padding


def as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    if isinstance(value, str):
        return f"'{safe(value)}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else safe(value)
    return as_text("; ".join(map(str, value))) if isinstance(value, list | tuple) else value


def write_csv(rows: Sequence[Row] | DiskRows, file: IO[str]) -> None:
    import csv

    names = rows.names if isinstance(rows, DiskRows) else list({name: None for row in rows for name in row})
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(as_text, names))
    writer.writerows([as_text(row.get(name)) for name in names] for row in rows)
    file.flush()
