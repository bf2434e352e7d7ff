"""Draws the advice."""

from collections.abc import Iterator
from typing import Any, Final

from turnmeter.views import text
from turnmeter.views.table import Row

_SECTIONS: Final = ("Changes that lose nothing", "Changes that give up some context", "Habits")


def draw_advice(result: dict[str, Any]) -> str:
    billed, saving = result["billed_usd"], result["saving_usd"]
    period = f" since {result['since']}" if result.get("since") else ""
    if result["advice"]:
        title = f"Of {text.money(billed)}{period}, these would have saved {text.money(saving)} ({saving / billed:.0%})"
    else:
        title = f"Nothing is worth changing in the {text.money(billed)} spent{period}"
    parts, section = [text.paragraph(title, bold=True, fg=text.ACCENT)], ""
    for number, advice in enumerate(result["advice"], 1):
        own = _SECTIONS[2 if advice["kind"] == "habit" else not advice["lossless"]]
        heading = f"{text.heading(own)}\n" if own != section else ""
        parts.append(heading + "\n".join(_entry(number, advice)))
        section = own
    notes = ["Each saving is on top of those above it."] * (len(result["advice"]) > 1) + result["notes"]
    return "\n\n".join([*parts, *map(text.paragraph, result["rules_of_thumb"]), text.notes(notes)])


def _entry(number: int, advice: Row) -> Iterator[str]:
    saving = f"{text.money(advice['saving_usd'])} ({text.percent(advice['saving_share'])})"
    yield text.paragraph(f"{advice['change']} [{advice['agent']}]: {saving}", f"{number}. ", bold=True)
    price = [
        f"{advice['compactions']:,} compactions and {text.duration(advice['seconds_waited'])} of waiting"
        * (advice["compactions"] > 0),
        f"{advice['restarts']:,} fresh starts" * (advice["restarts"] > 0),
        f"{text.count(advice['tokens_lost'])} tokens of context" * (advice["tokens_lost"] > 0),
    ]
    lines = [f"Price: {'; '.join(filter(None, price))}."] if any(price) else []
    if advice["extra_steps_to_erase"] is not None:
        lines.append(f"{advice['extra_steps_to_erase']:,} extra steps would erase the saving.")
    if lines:
        yield text.paragraph(" ".join(lines), "   ")
    yield from (text.paragraph(line, "   ", fg="green") for line in advice["how"])
