"""Draws a report."""

from collections.abc import Sequence
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table, time_column
from turnmeter.reports.results import MinorNote, cells_of
from turnmeter.reports.usage import Figures, Report

_TOKENS: Final = (
    Column("input", "in", text.count, spare=3),
    Column("cache_write", "write", text.count, spare=3),
    Column("cache_read", "read", text.count, spare=2),
    Column("output", "out", text.count, spare=2),
    Column("reasoning", "think", text.count, spare=6),
)
_COST: Final = Column("cost_usd", "cost", text.money)
_FIGURES: Final = (
    Column("calls", "calls", text.count),
    *_TOKENS,
    Column("cache_hit_rate", "hit", text.percent, spare=1),
    Column("weighted_input_per_call", "/call", text.count, spare=4),
    Column("peak_context", "peak", text.count, spare=5),
    Column("peak_window_share", "win", text.percent, spare=8),
    Column("cost_per_prompt_usd", "/prompt", text.money, spare=7),
    _COST,
)
_LEADING: Final = {
    "session": (
        Column("session", "session", lambda session: session[:13], left=True),
        Column("started", "started", lambda stamp: stamp[:10], spare=1, left=True),
        Column("project", "project"),
    ),
    "limit-window": (
        Column("limit-window", "window", str, left=True),
        Column("user", "user"),
        Column("used_percent", "quota", lambda used: f"{used:.0f}%"),
    ),
}
_CALLS: Final = (
    time_column(),
    Column("model", "model"),
    Column("purpose", "purpose", spare=5),
    *_TOKENS,
    Column("image_sizes", "images", spare=1),
    Column("image_detail", "detail", spare=4),
    Column("error", "error"),
    _COST,
)
_LEGEND: Final = MinorNote(
    "/call is cache-weighted input a call; think is the part of out spent on reasoning."
)


def draw_report(report: Report[Figures], by: tuple[str, ...]) -> str:
    names = [column for name in by for column in _LEADING.get(name, (Column(name, name),))]
    drawn = _table([*names, *_FIGURES], list(map(cells_of, report.rows)), report)
    return f"{drawn}\n\n{text.notes([_LEGEND, *report.notes] if '/call' in drawn else report.notes)}"


def draw_calls(rows: list[Row], report: Report[Figures]) -> str:
    return f"{_table(_CALLS, rows, report)}\n\n{text.notes(report.notes)}"


def _table(columns: Sequence[Column], rows: list[Row], report: Report[Figures]) -> str:
    rest = [{columns[0].key: "the rest", **cells_of(report.rest)}] if report.rest else []
    return table(columns, [*rows, *rest], cells_of(report.total))
