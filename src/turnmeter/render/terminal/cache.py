"""Draws the cache report."""

from collections import defaultdict
from statistics import median
from typing import Final

from turnmeter.engine.cache.causes import REASONS
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, session_column, table, time_column
from turnmeter.reports.cache import BlowupRow, CacheReport, CauseRow, CompactionRow, GapRow, MissRow
from turnmeter.reports.results import MinorNote, cells_of

_FIXES_SHOWN: Final = 5
_MISSES_SHOWN: Final = 5
_EVIDENCE: Final = MinorNote(
    "Cost is what a miss cost over a hit. Evidence is reported by the server, proven by a difference "
    "between requests, inferred from circumstances, or unknown; + marks a mix."
)


def draw_cache(report: CacheReport) -> str:
    total = report.total
    share = f", {text.percent(total.cost_usd / total.billed_usd)} of the bill" if total.billed_usd else ""
    title = f"{text.counted(total.misses, 'miss')} cost {text.money(total.cost_usd)}{share}"
    parts = [
        text.heading(title if total.misses else "No cache misses"),
        _causes(report.causes),
        text.section("What to do", _fixes(report.causes)),
        text.section("Costliest misses", _misses(report.misses[:_MISSES_SHOWN])),
        text.section("Gaps between calls", _gaps(report.gaps)),
        text.section(f"Compactions: medians of {len(report.compactions)}", _compactions(report.compactions)),
        text.section("Blow-ups", _blowups(report.blowups)),
        text.notes([_EVIDENCE, *report.notes] if total.misses else report.notes),
    ]
    return "\n\n".join(filter(None, parts))


def _causes(causes: list[CauseRow]) -> str:
    columns = (
        Column("summary", "cause"),
        Column("evidence", "evidence"),
        Column("misses", "misses", text.whole),
        Column("tokens", "tokens", text.count),
        Column("cost_usd", "cost", text.money),
    )
    return table(columns, [{**cells_of(cause), "evidence": _evidence(cause)} for cause in causes])


def _evidence(cause: CauseRow) -> str:
    commonest, *others = cause.evidence
    return f"{commonest}+" if others else commonest


def _fixes(causes: list[CauseRow]) -> str:
    """Each fix with the cost of just those misses that it fits."""
    fixes = sorted(
        ((row, cause) for cause in causes for row in cause.fixes), key=lambda pair: -pair[0].cost_usd
    )
    lines = (
        f"{text.money(row.cost_usd)}: {cause.summary} ({row.example}). {row.fix}"
        for row, cause in fixes[:_FIXES_SHOWN]
    )
    return "\n".join(text.paragraph(line, "· ") for line in lines)


def _misses(misses: list[MissRow]) -> str:
    columns = (
        time_column(),
        session_column(),
        Column("summary", "cause"),
        Column("tokens", "tokens", text.count, spare=1),
        Column("cost_usd", "cost", text.money),
    )
    return table(columns, [{**cells_of(miss), "summary": REASONS[miss.reason].summary} for miss in misses])


def _gaps(gaps: list[GapRow]) -> str:
    columns = (
        Column("gap", "gap"),
        Column("calls", "calls", text.whole),
        Column("misses", "misses", text.whole),
        Column("share", "missed", text.percent),
        Column("share", "", text.bar, color="yellow"),
    )
    return table(columns, [{**cells_of(gap), "share": gap.misses / gap.calls} for gap in gaps if gap.calls])


def _compactions(events: list[CompactionRow]) -> str:
    columns = (
        Column("before", "before", text.count),
        Column("after", "after", text.count),
        Column("summary", "summary", text.count),
        Column("seconds", "took", text.duration),
        Column("reread_tokens", "read again", text.count),
    )
    rows = list(map(cells_of, events))
    known = {
        column.key: [row[column.key] for row in rows if row[column.key] is not None] for column in columns
    }
    return table(columns, [{key: median(values) for key, values in known.items() if values}])


def _blowups(blowups: list[BlowupRow]) -> str:
    groups = defaultdict[str, list[BlowupRow]](list)
    for blowup in blowups:
        groups[blowup.pattern].append(blowup)
    totals = [
        BlowupRow(
            pattern, own[0].summary, own[0].session, sum(x.times for x in own), sum(x.cost_usd for x in own)
        )
        for pattern, own in groups.items()
    ]
    columns = (
        Column("summary", "pattern"),
        session_column("worst in"),
        Column("times", "times", text.whole),
        Column("cost_usd", "involved", text.money),
    )
    return table(columns, [cells_of(row) for row in sorted(totals, key=lambda row: -row.cost_usd)])
