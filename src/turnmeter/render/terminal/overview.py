"""Draws the first screen."""

from collections import Counter
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.profile import heaviest_table, share_table
from turnmeter.render.terminal.sources import draw_places
from turnmeter.render.terminal.table import Row
from turnmeter.reports.advice.results import Advice
from turnmeter.reports.overview import Overview
from turnmeter.reports.results import cells_of

_NEXT: Final = {
    "advise": "what to change, and its saving",
    "profile --by tool,target": "the files and programs behind it",
    "cache": "why the cache missed",
    "view": "a flame graph in the browser",
}
_TOOLS_NAMED: Final = 3


def draw_overview(overview: Overview, suffix: str) -> str:
    """`suffix` is what a suggested command needs to see the same data."""
    content = share_table(_content_rows(list(map(cells_of, overview.rows))), ("content",), 7)
    parts = [
        _headline(overview),
        f"{text.heading('Where the money went')}\n{content}",
        heaviest_table(overview.heaviest_blocks, 3),
        *map(_top_advice, overview.advice),
        _next_commands(suffix),
        text.notes(overview.notes),
    ]
    return "\n\n".join(filter(None, parts))


def _next_commands(suffix: str) -> str:
    commands = {f"  turnmeter {name}{suffix}": purpose for name, purpose in _NEXT.items()}
    width = max(map(len, commands)) + 2
    has_room = width + max(map(len, _NEXT.values())) <= text.screen_width()
    lines = (
        text.style(command, bold=True) + (" " * (width - len(command)) + purpose) * has_room
        for command, purpose in commands.items()
    )
    return "\n".join([text.heading("Next"), *lines])


def _headline(overview: Overview) -> str:
    total = overview.total
    cost = "Unpriced" if total.cost_usd is None else text.money(total.cost_usd)
    cost += "+" if total.cost_usd and (total.unpriced_tokens or total.subagents_without_log) else ""
    days = " to ".join(filter(None, dict.fromkeys((overview.first_day, overview.last_day))))
    hits = total.cache_hit_rate
    facts = [text.counted(overview.sessions, "session"), text.counted(total.calls, "call")]
    facts += [] if hits is None else [f"{text.percent(hits)} of input from the cache"]
    agents = (
        f"{row.labels['agent']} {text.money(usd)}"
        for row in overview.agents[:4]
        if (usd := row.figures.cost_usd)
    )
    lines = [
        f"{text.heading(cost)}  {days}".rstrip(),
        text.paragraph(" · ".join(facts)),
        text.paragraph(" · ".join(agents), dim=True),
    ]
    costs = [row.figures.cost_usd or 0 for row in overview.trend][-(text.screen_width() - 20) :]
    if len(costs) > 1 and any(costs):
        scale = text.style(f"≤{text.money(max(costs))} a {overview.period}", dim=True)
        lines += ["", f"{text.style(text.sparkline(costs), fg=text.ACCENT)} {scale}"]
    return "\n".join(lines)


def _top_advice(advice: Advice) -> str:
    saving = f"{text.money(advice.saving_usd)} ({text.percent(advice.saving_share)})"
    price = ", giving up some context" if advice.loses == "context" else ""
    line = f"{advice.change} [{advice.agent}]: it would have saved {saving}{price}."
    return f"{text.heading('Top advice')}\n{text.paragraph(line)}"


def _content_rows(rows: list[Row]) -> list[Row]:
    """By kind, but with the costliest tools' results on rows of their own."""
    results = Counter({row["tool"]: row["cost_usd"] or 0 for row in rows if row["kind"] == "tool result"})
    named = {tool for tool, _ in results.most_common(_TOOLS_NAMED) if not tool.startswith("(")}

    def name_of(row: Row) -> str:
        if row["kind"] != "tool result":
            return str(row["kind"])
        return f"{row['tool']} results" if row["tool"] in named else "other tool results"

    return [{**row, "content": name_of(row)} for row in rows]


def draw_nothing_found(places: list[str]) -> str:
    ways = "Try `turnmeter demo` on made-up sessions, or name a file or folder: `turnmeter PATH`."
    return f"{draw_places('No agent logs were found in', places)}\n\n{text.paragraph(ways)}"
