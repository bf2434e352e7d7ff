"""Draws a check, for a terminal or as Markdown."""

import re
from collections.abc import Sequence
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.compare import change_table
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.reports.results import cells_of
from turnmeter.reports.tasks.breakdown import Change
from turnmeter.reports.tasks.checks import Check, Verdict
from turnmeter.reports.tasks.metrics import is_share

_SHOWN: Final = 6
_PUNCTUATION: Final = re.compile(r"[\\`*_{}\[\]<>()#+!|~&$@:]")
_CHECKS: Final = (
    Column("result", "result"),
    Column("config", "config"),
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


def exact_money(usd: float) -> str:
    """Finer than elsewhere, since a limit may be missed narrowly."""
    return f"${usd:,.{4 if usd >= 0.01 else 6}f}"


def _amount(figure: str, value: float | None) -> str:
    if value is None:
        return text.BLANK
    if figure.endswith("_usd"):
        return exact_money(value)
    if figure.endswith("_seconds"):
        return f"{value:,.3f} s"
    return f"{value:.1%}" if is_share(figure) else f"{value:,.1f}".removesuffix(".0")


def _cells(verdict: Verdict) -> Row:
    figure, sign = verdict.figure, "≥" if verdict.kind == "min" else "≤"
    return {
        "result": "ok" if verdict.passed else "FAIL",
        "config": verdict.config or "",
        "figure": figure,
        "value": _amount(figure, verdict.value),
        "limit": text.BLANK if verdict.limit is None else f"{sign} {_amount(figure, verdict.limit)}",
        "baseline": _amount(figure, verdict.baseline),
    }


def _subject(verdict: Verdict) -> str:
    return f"{verdict.figure} of {verdict.config}" if verdict.config else verdict.figure


def _findings(result: Check) -> list[str]:
    gaps = [f"{_subject(x)} cannot pass: {x.missing}." for x in result.checks if x.missing]
    return list(dict.fromkeys(gaps)) + [
        f"{miss.misses:,} × {miss.summary} ({miss.detail}): {miss.tokens:,} tokens"
        f"{'' if miss.cost_usd is None else ', ' + text.money(miss.cost_usd)}. {miss.fix}"
        for miss in result.misses
    ]


def _headline(result: Check) -> str:
    failed = dict.fromkeys(_subject(verdict) for verdict in result.checks if not verdict.passed)
    return f"Failed: {', '.join(failed)}" if failed else "Passed"


def _content_title(has_baseline: bool, suffix: str) -> str:
    return ("What grew since the baseline" if has_baseline else "The costliest content") + suffix


def _per_attempt(result: Check) -> str:
    return (
        f", per attempt of {text.safe(result.content_config)}" if result.content_config else ", per attempt"
    )


def draw_content(content: Sequence[Change], has_baseline: bool, title_suffix: str = "") -> str:
    title = _content_title(has_baseline, title_suffix)
    if has_baseline:
        return change_table(title, content, ("before", "now"))
    return text.section(title, table(_CONTENT, list(map(cells_of, content[:_SHOWN]))))


def draw_check(result: Check) -> str:
    parts = [
        table(_CHECKS, list(map(_cells, result.checks))),
        "\n".join(text.paragraph(finding, "- ") for finding in _findings(result)),
        draw_content(result.content, result.has_baseline, _per_attempt(result)),
        text.notes(result.notes),
        text.paragraph(_headline(result), bold=True, fg="green" if result.passed else "red"),
    ]
    return "\n\n".join(filter(None, parts))


def as_markdown(result: Check) -> str:
    is_shown = {"config": any(x.config for x in result.checks), "baseline": result.has_baseline}
    parts = [
        f"### turnmeter check — {_escaped(_headline(result))}",
        _markdown_table([x for x in _CHECKS if is_shown.get(x.key, True)], list(map(_cells, result.checks))),
        "\n".join(f"- {_escaped(line)}" for line in [*_findings(result), *result.notes]),
    ]
    if content := list(map(cells_of, result.content[:_SHOWN])):
        columns = (*_CONTENT, *_GROWTH) if result.has_baseline else _CONTENT
        title = _escaped(_content_title(result.has_baseline, _per_attempt(result)))
        parts += [f"**{title}**", _markdown_table(columns, content)]
    return "\n\n".join(filter(None, parts)) + "\n\n"


def _markdown_table(columns: Sequence[Column], rows: Sequence[Row]) -> str:
    lines = [[x.title for x in columns], ["---:" if x.show else "---" for x in columns]]
    lines += [[_escaped((x.show or str)(row[x.key])) for x in columns] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _escaped(words: str) -> str:
    """A tool's name comes from a log, and must not become a link, an image or HTML."""
    return _PUNCTUATION.sub(r"\\\g<0>", text.safe(words))
