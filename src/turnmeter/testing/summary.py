"""Draws the costs of a test run, and the content behind a test that cost too much."""

from collections.abc import Mapping
from typing import Any, Final

import click
from msgspec import convert

from turnmeter.render.terminal import text
from turnmeter.render.terminal.check import draw_content, exact_money
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.reports.tasks.breakdown import Parts
from turnmeter.reports.tasks.checks import growth
from turnmeter.testing.baseline import Result

_ROWS: Final = 20
_COLUMNS: Final = (
    Column("test", "test"),
    Column("result", "result", str, left=True),
    Column("calls", "calls", text.whole),
    Column("cost", "cost", str),
    Column("limit", "limit", exact_money, spare=1),
    Column("baseline", "baseline", exact_money, spare=1),
)


def draw_summary(costs: Mapping[str, Any]) -> str:
    """Failures first, and then the costliest. A plus marks a cost that is known only in part."""
    results = convert(costs, dict[str, Result])
    ranked = sorted(results.items(), key=lambda pair: (pair[1].passed, -pair[1].cost_usd, pair[0]))
    rows = [_cells(name, result) for name, result in ranked[:_ROWS]]
    if len(ranked) > _ROWS:
        rows.append({"test": f"{len(ranked) - _ROWS:,} more"})
    every = results.values()
    cost = exact_money(sum(x.cost_usd for x in every)) + "+" * any(
        x.calls and not x.is_measured for x in every
    )
    return click.unstyle(table(_COLUMNS, rows, {"calls": sum(x.calls for x in every), "cost": cost}))


def draw_growth(before: Parts | None, after: Parts) -> str:
    return click.unstyle(draw_content(growth(before or {}, after), before is not None))


def _cells(name: str, result: Result) -> Row:
    return {
        "test": name,
        "result": "ok" if result.passed else "FAIL",
        "calls": result.calls,
        "cost": exact_money(result.cost_usd) + "+" * bool(result.calls and not result.is_measured),
        "limit": result.max_usd,
        "baseline": result.baseline_usd,
    }
