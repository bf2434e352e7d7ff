"""Draws the cache report."""

from collections import defaultdict
from statistics import median
from typing import Any, Final

from turnmeter.engine.cache.causes import REASONS
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, session_column, table, time_column

_FIXES_SHOWN: Final = 4
_MISSES_SHOWN: Final = 5
_EVIDENCE: Final = (
    "Cost is what a miss cost over a hit. Evidence is reported by the server, proven by a difference "
    "between requests, inferred from circumstances, or unknown; + marks a mix."
)


def draw_cache(report: dict[str, Any]) -> str:
    total = report["total"]
    share = (
        f", {text.percent(total['cost_usd'] / total['billed_usd'])} of the bill"
        if total["billed_usd"]
        else ""
    )
    title = f"{text.counted(total['misses'], 'miss')} cost {text.money(total['cost_usd'])}{share}"
    parts = [
        text.heading(title if total["misses"] else "No cache misses"),
        _causes(report["causes"]),
        text.section("What to do", "\n".join(map(_fix, report["causes"][:_FIXES_SHOWN]))),
        text.section("Dearest misses", _misses(report["misses"][:_MISSES_SHOWN])),
        text.section("Gaps between calls", _gaps([gap for gap in report["gaps"] if gap["calls"]])),
        text.section(
            f"Compactions: medians of {len(report['compactions'])}", _compactions(report["compactions"])
        ),
        text.section("Blow-ups", _blowups(report["blowups"])),
        text.notes([_EVIDENCE] * bool(total["misses"]) + list(report["notes"])),
    ]
    return "\n\n".join(filter(None, parts))


def _causes(causes: list[Row]) -> str:
    columns = (
        Column("summary", "cause"),
        Column("evidence", "evidence"),
        Column("misses", "misses", text.whole),
        Column("tokens", "tokens", text.count),
        Column("cost_usd", "cost", text.money),
    )
    rows = [
        {**row, "evidence": next(iter(row["evidence"])) + "+" * (len(row["evidence"]) > 1)} for row in causes
    ]
    return table(columns, rows)


def _fix(cause: Row) -> str:
    return text.paragraph(
        f"{cause['summary'][0].upper()}{cause['summary'][1:]} ({cause['example']}). {cause['fix']}", "· "
    )


def _misses(misses: list[Row]) -> str:
    columns = (
        time_column(),
        session_column(),
        Column("summary", "cause"),
        Column("tokens", "tokens", text.count, spare=1),
        Column("cost_usd", "cost", text.money),
    )
    return table(columns, [{**miss, "summary": REASONS[miss["reason"]].summary} for miss in misses])


def _gaps(gaps: list[Row]) -> str:
    columns = (
        Column("gap", "gap"),
        Column("calls", "calls", text.whole),
        Column("misses", "misses", text.whole),
        Column("share", "missed", text.percent),
        Column("bar", "", text.bar, color="yellow"),
    )
    return table(columns, [{**x, **dict.fromkeys(("share", "bar"), x["misses"] / x["calls"])} for x in gaps])


def _compactions(events: list[Row]) -> str:
    columns = (
        Column("before", "before", text.count),
        Column("after", "after", text.count),
        Column("summary", "summary", text.count),
        Column("seconds", "took", text.duration),
        Column("reread_tokens", "read again", text.count),
    )
    known = {column.key: [x[column.key] for x in events if x[column.key] is not None] for column in columns}
    return table(columns, [{key: median(values) for key, values in known.items() if values}])


def _blowups(blowups: list[Row]) -> str:
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    for blowup in blowups:
        groups[blowup["summary"]].append(blowup)
    rows = [
        {**group[0], "times": sum(x["times"] for x in group), "cost_usd": sum(x["cost_usd"] for x in group)}
        for group in groups.values()
    ]
    columns = (
        Column("summary", "pattern"),
        session_column("worst in"),
        Column("times", "times", text.whole),
        Column("cost_usd", "involved", text.money),
    )
    return table(columns, sorted(rows, key=lambda row: -row["cost_usd"]))
