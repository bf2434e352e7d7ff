"""Draws a check, for a terminal or as Markdown."""

import re
from collections.abc import Sequence
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.compare import change_table
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.reports.results import cells_of
from turnmeter.reports.tasks.metrics import is_share

_SHOWN: Final = 6
_PUNCTUATION: Final = re.compile(r"[\\`*_{}\[\]<>()#+!|~&$@:]")
_CHECKS: Final = (
    Column("result", "result"),
    Column("figure", "figure"),
    Column("value", "value", str),
    Column("limit", "limit", str),
    Column("baseline", "baseline", str),
)
_CONTENT: Final = (
    Column("name", "content"),
    Column("after_tokens", "tokens", text.count),
    Column("after_usd", "cost", text.money),
)
_GROWTH: Final = (
    Column("before_tokens", "tokens before", text.count),
    Column("change_usd", "change", text.money),
)
_GREW: Final = "What grew since the baseline, per attempt"
_DEAREST: Final = "The costliest content, per attempt"


def _amount(figure: str, value: float | None) -> str:
    """Finer than elsewhere, since a limit may be missed narrowly."""
    if value is None:
        return text.BLANK
    if figure.endswith("_usd"):
        return f"${value:,.{4 if value >= 0.01 else 6}f}"
    return f"{value:.1%}" if is_share(figure) else f"{value:,.1f}".removesuffix(".0")


def _cells(check: Row) -> Row:
    figure = check["figure"]
    return {
        "result": "ok" if check["passed"] else "FAIL",
        "figure": figure,
        "value": _amount(figure, check["value"]),
        "limit": f"{'≥' if check['kind'] == 'min' else '≤'} {_amount(figure, check['limit'])}",
        "baseline": _amount(figure, check["baseline"]),
    }


def _findings(result: Row) -> list[str]:
    gaps = [f"{x['figure']} cannot pass: {x['missing']}." for x in result["checks"] if x["missing"]]
    return list(dict.fromkeys(gaps)) + [
        f"{miss['misses']:,} × {miss['summary']} ({miss['detail']}): {miss['tokens']:,} tokens"
        f"{'' if miss['cost_usd'] is None else ', ' + text.money(miss['cost_usd'])}. {miss['fix']}"
        for miss in result["misses"]
    ]


def _headline(result: Row) -> str:
    failed = dict.fromkeys(check["figure"] for check in result["checks"] if not check["passed"])
    return f"Failed: {', '.join(failed)}" if failed else "Passed"


def draw_check(result: Row) -> str:
    content = result["content"]
    if result["has_baseline"]:
        why = change_table(_GREW, content, ("before", "now"))
    else:
        why = text.section(_DEAREST, table(_CONTENT, list(map(cells_of, content[:_SHOWN]))))
    parts = [
        table(_CHECKS, list(map(_cells, result["checks"]))),
        "\n".join(text.paragraph(finding, "- ") for finding in _findings(result)),
        why,
        text.notes(result["notes"]),
        text.paragraph(_headline(result), bold=True, fg="green" if result["passed"] else "red"),
    ]
    return "\n\n".join(filter(None, parts))


def as_markdown(result: Row) -> str:
    grew = result["has_baseline"]
    parts = [
        f"### turnmeter check — {_escaped(_headline(result))}",
        _markdown_table(_CHECKS if grew else _CHECKS[:-1], list(map(_cells, result["checks"]))),
        "\n".join(f"- {_escaped(line)}" for line in [*_findings(result), *result["notes"]]),
    ]
    if content := list(map(cells_of, result["content"][:_SHOWN])):
        columns = (*_CONTENT, *_GROWTH) if grew else _CONTENT
        parts += [f"**{_GREW if grew else _DEAREST}**", _markdown_table(columns, content)]
    return "\n\n".join(filter(None, parts)) + "\n\n"


def _markdown_table(columns: Sequence[Column], rows: Sequence[Row]) -> str:
    lines = [[x.title for x in columns], ["---:" if x.show else "---" for x in columns]]
    lines += [[_escaped((x.show or str)(row[x.key])) for x in columns] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escaped(words: str) -> str:
    """A tool's name comes from a log, and must not become a link, an image or HTML."""
    return _PUNCTUATION.sub(r"\\\g<0>", text.safe(words))
