"""Draws replays: a what-if, and an estimate."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import UNSET

from turnmeter.policy.settings import Policy
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table
from turnmeter.reports.estimate import Estimate
from turnmeter.reports.results import cells_of
from turnmeter.reports.whatif import Counts, WhatIf


def draw_whatif(result: WhatIf, policy: Policy) -> str:
    rows = [
        {
            "name": "billed (measured)",
            "cost_usd": result.billed_usd,
            "unpriced_tokens": result.unpriced_tokens,
        },
        {"name": "replayed as it ran", "cost_usd": result.baseline_usd, **cells_of(result.baseline)},
    ]
    if result.blind_usd is not UNSET:
        rows.append({"name": "the same, from times and sizes alone", "cost_usd": result.blind_usd})
    if result.policy:
        rows.append(
            {
                "name": "replayed with this policy",
                "cost_usd": result.replayed_usd,
                **cells_of(result.replayed),
            }
        )
    columns = (
        Column("name", ""),
        Column("calls", "calls", text.whole),
        Column("input", "in", text.count, spare=2),
        Column("cache_write", "write", text.count, spare=1),
        Column("cache_read", "read", text.count, spare=1),
        Column("output", "out", text.count, spare=2),
        Column("cost_usd", "cost", text.money),
    )
    parts = [_verdict(result, policy) if result.policy else "", table(columns, rows)]
    if sweep := [cells_of(row) for row in result.sweep or ()]:
        extra = (
            Column("saving_share", "saves", lambda share: f"{share:.1%}"),
            Column("sessions_compacted_share", "sessions compact", text.percent, spare=1),
            Column("seconds_waited", "waiting", text.duration, spare=2),
        )
        compacts = any(point["compactions"] for point in sweep)
        parts.append(_curve(sweep, "replayed_usd", text.money, extra if compacts else extra[:1]))
    return "\n\n".join(filter(None, [*parts, _assumed(result), text.notes(result.notes)]))


def _verdict(result: WhatIf, policy: Policy) -> str:
    saving = result.saving_usd
    share = f" ({abs(result.saving_share):.1%})" if result.saving_share else ""
    effect = f"{'saves' if saving > 0 else 'costs an extra'} {text.money(abs(saving))}{share}"
    lines = [text.headline(f"{policy.flags()} {effect if saving else 'changes nothing'}")]
    if result.range_usd:
        low, high = (text.money(result.baseline_usd - cost) for cost in reversed(result.range_usd))
        lines.append(text.paragraph(f"Simulated; the saving may be from {low} to {high}."))
    if result.compactions:
        sessions = text.percent(result.sessions_compacted_share or 0)
        waiting = text.duration(result.seconds_waited)
        compactions = text.counted(result.compactions, "compaction")
        lines.append(text.paragraph(f"{compactions} in {sessions} of sessions, and {waiting} of waiting."))
    if facts := ", ".join(_effects(result.replayed)):
        lines.append(text.paragraph(f"{facts}."))
    return "\n".join(lines)


def _effects(counts: Counts) -> Iterator[str]:
    if counts.restarts:
        yield text.counted(counts.restarts, "fresh start")
    if counts.keep_alive_calls:
        yield text.counted(counts.keep_alive_calls, "keep-alive call")
    if counts.tokens_lost:
        yield f"{text.counted(counts.tokens_lost, 'token')} of context given up"
    if counts.trims:
        yield text.counted(counts.trims, "trim")
    if counts.tokens_set_aside:
        yield f"{text.count(counts.tokens_set_aside)} tokens set aside"
    if counts.fetches:
        calls = text.counted(counts.fetches, "extra call")
        yield f"{text.count(counts.tokens_fetched)} fetched back in {calls}"


def _curve(
    points: Sequence[Row], key: str, show: Callable[[float], str], extra: Sequence[Column] = ()
) -> str:
    name = next(iter(points[0]))
    most = max(point[key] or 0 for point in points) or 1
    rows = [
        {
            **point,
            "bar": (point[key] or 0) / most,
            "note": "rejected" if point.get("rejected_calls") or point[key] is None else "",
        }
        for point in points
    ]
    if allowed := [row for row in rows if not row["note"]]:
        min(allowed, key=lambda row: row[key])["note"] = "least"
    curve = Column("bar", "", lambda share: text.bar(share, 20), spare=3, color=text.ACCENT)
    return table(
        [
            Column(name, name.replace("_", "-"), str),
            curve,
            Column(key, "cost", show),
            *extra,
            Column("note", ""),
        ],
        rows,
    )


def _assumed(result: WhatIf | Estimate) -> str:
    lines = [text.paragraph(line, "· ") for line in result.assumptions]
    return text.section("Assumed", "\n".join(lines))


def draw_estimate(result: Estimate, in_dollars: bool) -> str:
    show = text.money if in_dollars else lambda amount: f"{amount:,.6g}"
    hits = result.break_even_hits
    facts = [
        f"{result.input_tokens:,} input tokens cost {show(result.input_cost)}, and "
        f"{result.output_tokens:,} output tokens {show(result.output_cost)}.",
        f"With nothing removed, {result.linear_tokens:,} input tokens grow with the steps, and "
        f"{result.quadratic_tokens:,} with their square.",
        f"A cache write is repaid by {text.counted(hits, 'hit')}."
        if hits
        else "The cache has no discount here.",
    ]
    modes = [{"cache": mode, "cost": cost} for mode, cost in result.cost_by_cache.items()]
    calls = text.counted(result.calls, "call")
    title = f"{show(result.cost)} for {calls} with {Policy.of(result.policy).flags()}"
    parts = [
        "\n".join([text.headline(title), *map(text.paragraph, facts)]),
        _curve([cells_of(row) for row in result.sweep] if result.sweep else modes, "cost", show),
        _assumed(result),
        text.notes(["Simulated.", *result.notes]),
    ]
    return "\n\n".join(filter(None, parts))
