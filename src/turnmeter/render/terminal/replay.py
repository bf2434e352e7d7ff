"""Draws replays: a what-if, and an estimate."""

from collections.abc import Callable, Sequence
from typing import Any

from turnmeter.policy.settings import Policy
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table


def draw_whatif(result: dict[str, Any], policy: Policy) -> str:
    rows = [
        {
            "name": "billed (measured)",
            "cost_usd": result["billed_usd"],
            "unpriced_tokens": result["unpriced_tokens"],
        },
        {"name": "replayed as it ran", "cost_usd": result["baseline_usd"], **result["baseline"]},
    ]
    if "blind_usd" in result:
        rows.append({"name": "the same, from times and sizes alone", "cost_usd": result["blind_usd"]})
    if result["policy"]:
        rows.append(
            {"name": "replayed with this policy", "cost_usd": result["replayed_usd"], **result["replayed"]}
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
    parts = [_verdict(result, policy) if result["policy"] else "", table(columns, rows)]
    if sweep := result.get("sweep"):
        extra = (
            Column("saving_share", "saves", lambda share: f"{share:.1%}"),
            Column("sessions_compacted_share", "sessions compact", text.percent, spare=1),
            Column("seconds_waited", "waiting", text.duration, spare=2),
        )
        compacts = any(point["compactions"] for point in sweep)
        parts.append(_curve(sweep, "replayed_usd", text.money, extra if compacts else extra[:1]))
    return "\n\n".join(filter(None, [*parts, _assumed(result), text.notes(result["notes"])]))


def _verdict(result: dict[str, Any], policy: Policy) -> str:
    saving, counts = result["saving_usd"], result["replayed"]
    share = f" ({abs(result['saving_share']):.1%})" if result["saving_share"] else ""
    effect = f"{'saves' if saving > 0 else 'costs an extra'} {text.money(abs(saving))}{share}"
    lines = [text.headline(f"{policy.flags()} {effect if saving else 'changes nothing'}")]
    if result["range_usd"]:
        low, high = (text.money(result["baseline_usd"] - cost) for cost in reversed(result["range_usd"]))
        lines.append(text.paragraph(f"Simulated; the saving may be from {low} to {high}."))
    if result["compactions"]:
        sessions = text.percent(result["sessions_compacted_share"])
        waiting = text.duration(result["seconds_waited"])
        compactions = text.counted(result["compactions"], "compaction")
        lines.append(text.paragraph(f"{compactions} in {sessions} of sessions, and {waiting} of waiting."))
    others = {
        "restarts": text.counted(counts["restarts"], "fresh start"),
        "keep_alive_calls": text.counted(counts["keep_alive_calls"], "keep-alive call"),
        "tokens_lost": f"{text.counted(counts['tokens_lost'], 'token')} of context given up",
    }
    if facts := [fact for key, fact in others.items() if counts[key]]:
        lines.append(text.paragraph(", ".join(facts) + "."))
    return "\n".join(lines)


def _curve(
    points: Sequence[Row], key: str, show: Callable[[float], str], extra: Sequence[Column] = ()
) -> str:
    name, costs = next(iter(points[0])), [point[key] for point in points]
    rows = [
        {
            **point,
            "bar": point[key] / (max(costs) or 1),
            "note": "rejected" if point.get("rejected_calls") else "",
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


def _assumed(result: dict[str, Any]) -> str:
    lines = [text.paragraph(line, "· ") for line in result["assumptions"]]
    return text.section("Assumed", "\n".join(lines))


def draw_estimate(result: dict[str, Any], in_dollars: bool) -> str:
    show = text.money if in_dollars else lambda amount: f"{amount:,.6g}"
    hits = result["break_even_hits"]
    facts = [
        f"{result['input_tokens']:,} input tokens cost {show(result['input_cost'])}, and "
        f"{result['output_tokens']:,} output tokens {show(result['output_cost'])}.",
        f"With nothing removed, {result['linear_tokens']:,} input tokens grow with the steps, and "
        f"{result['quadratic_tokens']:,} with their square.",
        f"A cache write is repaid by {text.counted(hits, 'hit')}."
        if hits
        else "The cache has no discount here.",
    ]
    modes = [{"cache": mode, "cost": cost} for mode, cost in result["cost_by_cache"].items()]
    calls = text.counted(result["calls"], "call")
    title = f"{show(result['cost'])} for {calls} with {Policy.of(result['policy']).flags()}"
    parts = [
        "\n".join([text.headline(title), *map(text.paragraph, facts)]),
        _curve(result.get("sweep", modes), "cost", show),
        _assumed(result),
        text.notes(["Simulated.", *result["notes"]]),
    ]
    return "\n\n".join(filter(None, parts))
