"""Draws the advice."""

from collections.abc import Iterator
from typing import Any, Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, Row, table

_SECTIONS: Final = ("Changes that lose nothing", "Changes that give up some context", "Habits")


def draw_advice(result: dict[str, Any], offer: bool = False) -> str:
    """`offer` points to --apply, where there is something for it to do."""
    billed, saving = result["billed_usd"], result["saving_usd"]
    period = f" since {result['since']}" if result.get("since") else ""
    if result["advice"]:
        saved = f"{text.money(saving)} ({saving / billed:.0%})"
        title = f"Of {text.money(billed)}{period}, these would have saved {saved}"
    else:
        title = f"Nothing is worth changing in the {text.money(billed)} spent{period}"
    parts, section = [text.headline(title)], ""
    for number, advice in enumerate(result["advice"], 1):
        own = _SECTIONS[2 if advice["kind"] == "habit" else not advice["lossless"]]
        heading = f"{text.heading(own)}\n" if own != section else ""
        parts.append(heading + "\n".join(_entry(number, advice)))
        section = own
    notes = ["Each saving is on top of those above it."] * (len(result["advice"]) > 1) + result["notes"]
    parts += map(text.paragraph, result["rules_of_thumb"])
    if offer and any(advice["setting"] and not advice.get("applied_at") for advice in result["advice"]):
        parts.append(
            text.paragraph("`turnmeter advise --apply` offers to make the changes that are settings.")
        )
    parts += ("\n".join(_effect(effect)) for effect in result.get("applied", ()))
    return "\n\n".join([*parts, text.notes(notes)])


def _entry(number: int, advice: Row) -> Iterator[str]:
    saving = f"{text.money(advice['saving_usd'])} ({text.percent(advice['saving_share'])})"
    yield text.paragraph(f"{advice['change']} [{advice['agent']}]: {saving}", f"{number}. ", bold=True)
    waiting = f"{text.duration(advice['seconds_waited'])} of waiting"
    price = [
        f"{text.counted(advice['compactions'], 'compaction')} and {waiting}" * (advice["compactions"] > 0),
        text.counted(advice["restarts"], "fresh start") * (advice["restarts"] > 0),
        f"{text.count(advice['tokens_lost'])} tokens of context" * (advice["tokens_lost"] > 0),
    ]
    lines = [f"Price: {'; '.join(filter(None, price))}."] if any(price) else []
    if advice["extra_steps_to_erase"] is not None:
        lines.append(f"{text.counted(advice['extra_steps_to_erase'], 'extra step')} would erase the saving.")
    if lines:
        yield text.paragraph(" ".join(lines), "   ")
    if advice.get("applied_at"):
        yield text.paragraph(
            f"Applied on {advice['applied_at'][:10]}; the saving is from before then.", "   "
        )
    else:
        yield from (text.paragraph(line, "   · ", fg="green") for line in advice["how"])


def _effect(effect: Row) -> Iterator[str]:
    title = f"Since {text.minute(effect['applied_at'])} [{effect['agent']}]: {'; '.join(effect['changes'])}"
    yield text.headline(title)
    if not effect["after"]["sessions"]:
        yield "No session has started since."
        return
    columns = (
        Column("side", ""),
        Column("sessions", "sessions", text.whole),
        Column("prompts", "prompts", text.whole),
        Column("calls_per_prompt", "calls a prompt", "{:.1f}".format),
        Column("cost_per_call_usd", "a call", text.money),
        Column("cost_per_prompt_usd", "a prompt", text.money),
    )
    yield table(columns, [{"side": side, **effect[side]} for side in ("before", "after")])
    yield text.paragraph(_verdict(effect))


def _verdict(effect: Row) -> str:
    change, interval = effect["cost_per_prompt_change"], effect["interval"]
    if change is None:
        return "There is nothing to compare: one side has no prompts, or has unpriced tokens."
    moved = f"A prompt costs {text.percent(abs(change))} {'less' if change < 0 else 'more'}"
    if interval is None:
        return f"{moved}, but there are too few sessions to tell that from chance."
    doubt = "That may be chance." if interval[0] <= 0 <= interval[1] else "Your work may have changed too."
    return f"{moved} (95%: {interval[0]:+.0%} to {interval[1]:+.0%}). {doubt}"
