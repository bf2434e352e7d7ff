"""Draws the advice."""

from collections.abc import Iterator
from itertools import groupby
from typing import Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, table
from turnmeter.reports.advice.results import Advice, AdviceReport, Effect, Finding
from turnmeter.reports.results import cells_of

_SECTIONS: Final = {
    "nothing": "Changes that lose nothing",
    "recoverable": "Changes that the model can undo by fetching",
    "context": "Changes that give up some context",
}
_FINDINGS: Final = {
    "setup": "What your set-up cost",
    "habit": "What habits cost",
    "choice": "Choices that only you can judge",
}
_OVERLAP: Final = "These are costs, not savings: no setting enforces a fix, and they overlap with all above."
_NAMES_SHOWN: Final = 3
_LEAST_SHOWN: Final = 0.004  # of the bill


def draw_advice(report: AdviceReport, offer: bool = False) -> str:
    """`offer` points to --apply, where there is something for it to do."""
    parts = [text.headline(_title(report))]
    numbered = enumerate(report.advice, 1)
    for loses, entries in groupby(numbered, lambda entry: entry[1].loses):
        parts.append(text.section(_SECTIONS[loses], "\n".join(line for x in entries for line in _entry(*x))))
    if len(report.advice) > 1:
        parts.append(text.paragraph("Each saving is on top of those above it.", dim=True))
    parts += map(_alternative, report.alternatives)
    parts += map(text.paragraph, report.rules_of_thumb)
    if offer and any(advice.settings for advice in report.advice):
        parts.append(
            text.paragraph("`turnmeter advise --apply` offers to make the changes that are settings.")
        )
    parts += _findings(report.findings)
    parts += ("\n".join(_effect(effect)) for effect in report.applied)
    return "\n\n".join(filter(None, [*parts, text.notes(report.notes)]))


def _title(report: AdviceReport) -> str:
    spent = text.money(report.billed_usd) + (f" since {report.since}" if report.since else "")
    if report.advice:
        saved = _saving(report.saving_usd, report.saving_usd / report.billed_usd, report.range_usd)
        return f"Of {spent}, these would have saved {saved}"
    if report.findings:
        return f"No further setting would have saved much of {spent}"
    return f"Nothing is worth changing in the {spent} spent"


def _saving(usd: float, share: float, ends: tuple[float, float]) -> str:
    low, high = map(text.money, ends)
    return f"{text.money(usd)} ({text.percent(share)}{f'; {low} to {high}' if low != high else ''})"


def _entry(number: int, advice: Advice) -> Iterator[str]:
    saving = _saving(advice.saving_usd, advice.saving_share, advice.range_usd)
    yield text.paragraph(f"{advice.change} [{advice.agent}]: {saving}", f"{number}. ", bold=True)
    price = "; ".join(_price(advice))
    lines = [f"Price: {price}."] if price else []
    if advice.extra_steps_to_erase is not None:
        lines.append(f"{text.counted(advice.extra_steps_to_erase, 'extra step')} would erase the saving.")
    if lines:
        yield text.paragraph(" ".join(lines), "   ")
    yield from (text.paragraph(line, "   · ", fg="green") for line in advice.how)


def _alternative(advice: Advice) -> str:
    saving = _saving(advice.saving_usd, advice.saving_share, advice.range_usd)
    line = f"In place of the plugin, and giving up context: {advice.change} [{advice.agent}]: {saving}"
    return "\n".join(
        [text.paragraph(line), *(text.paragraph(how, "   · ", fg="green") for how in advice.how)]
    )


def _price(advice: Advice) -> Iterator[str]:
    if advice.compactions > 0:
        waiting = text.duration(advice.seconds_waited)
        yield f"{text.counted(advice.compactions, 'compaction')} and {waiting} of waiting"
    if advice.tokens_lost > 0:
        yield f"{text.count(advice.tokens_lost)} tokens of context"
    if advice.loses == "recoverable" and advice.tokens_set_aside > 0:
        fetches = text.counted(advice.fetches, "call")
        yield f"{text.count(advice.tokens_set_aside)} tokens set aside; {fetches} to fetch some, charged here"


def _findings(findings: list[Finding]) -> Iterator[str]:
    shown = [finding for finding in findings if (finding.cost_share or 0) >= _LEAST_SHOWN]
    for kind, title in _FINDINGS.items():
        yield text.section(title, "\n".join(line for x in shown if x.kind == kind for line in _finding(x)))
    if shown:
        hidden = len(findings) - len(shown)
        yield text.paragraph(_OVERLAP + (f" --json has {hidden} smaller ones." if hidden else ""), dim=True)


def _finding(finding: Finding) -> Iterator[str]:
    names = ", ".join(
        f"{text.shorten(x.name, 48)} {text.money(x.cost_usd)}" for x in finding.names[:_NAMES_SHOWN]
    )
    if len(finding.names) == 1:
        names = finding.names[0].name
    cost = f"{text.money(finding.cost_usd):>8}  "
    yield text.paragraph(f"{finding.finding} [{finding.agent}]" + (f": {names}" if names else ""), cost)
    yield from (text.paragraph(line, " " * len(cost), fg="green") for line in finding.how)


def _effect(effect: Effect) -> Iterator[str]:
    title = f"Since {text.minute(effect.applied_at)} [{effect.agent}]: {'; '.join(effect.changes)}"
    yield text.headline(title)
    if not effect.after.sessions:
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
    sides = {"before": effect.before, "after": effect.after}
    yield table(columns, [{"side": name, **cells_of(side)} for name, side in sides.items()])
    yield text.paragraph(_verdict(effect))


def _verdict(effect: Effect) -> str:
    change, interval = effect.cost_per_prompt_change, effect.interval
    if change is None:
        return "There is nothing to compare: one side has no prompts, or has unpriced tokens."
    moved = f"A prompt costs {text.percent(abs(change))} {'less' if change < 0 else 'more'}"
    if interval is None:
        return f"{moved}, but there are too few sessions to tell that from chance."
    doubt = "That may be chance." if interval[0] <= 0 <= interval[1] else "Your work may have changed too."
    return f"{moved} (95%: {interval[0]:+.0%} to {interval[1]:+.0%}). {doubt}"
