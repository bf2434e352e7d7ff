"""Replays trimming, from only what the plugin knows just before a call."""

from typing import Final

from turnmeter.engine.replay.context import Context, StepHook
from turnmeter.engine.replay.script import Step
from turnmeter.model.thread import Kind
from turnmeter.policy import trimming
from turnmeter.policy.decision import Item, Moment

_LOADING_TOOLS: Final = ("Skill", "ToolSearch")
_SERVER_TOOL_ID: Final = "srvtoolu_"


def trim(context: Context) -> StepHook:
    trimmed_at = 0  # in calls
    next_look = 0  # the size below which no warm trim can pay
    out_of_reach: set[int] = set()
    trimmable = context.view(lambda block: trimming.left_behind(block) is not None)

    def hook(step: Step) -> None:
        nonlocal trimmed_at, next_look
        out_of_reach.update(_out_of_reach(step))
        if context.cache.intact is not None:  # the history was compacted or edited
            next_look = 0
        if context.calls - trimmed_at < trimming.LEAST_CALLS_BETWEEN or context.last is None:
            return
        is_cold = _is_cold(context, step, step.time - context.last.time)
        if context.size < next_look and not is_cold:
            return
        moment = _moment(context, step, is_cold, context.calls - trimmed_at)
        items = [item for item in trimmable() if item.id not in out_of_reach]
        items += [item for item in step.entering if item.block.kind is Kind.PROMPT]  # it dates the others
        edits = trimming.trim(items, moment, context.policy)
        if edits and not _has_server_tools(items):
            context.set_aside(edits, "trimmed", step)
            if any(map(trimming.is_folded, edits)):
                context.size += trimming.FOLD_NOTE_TOKENS
            context.cache.note_trim()
            context.bill.trims += step.pricing.is_billed
            trimmed_at = context.calls
            next_look = 0
        elif context.size >= next_look:
            next_look = context.size + trimming.least_growth(items, moment, context.policy)

    return hook


def _out_of_reach(step: Step) -> list[int]:
    """What no plugin can replace: a step that loads a skill or a tool, and a prompt's reminders."""
    for item in step.entering:
        if item.block.tool in _LOADING_TOOLS and item.block.tool_call_id:
            return [item.id for item in step.entering if item.block.kind is not Kind.THINKING]
    return [item.id for item in step.entering if item.block.kind is Kind.REMINDER] if step.new_prompt else []


def _has_server_tools(items: list[Item]) -> bool:
    """The plugin cannot build such a history anew, and so leaves it alone."""
    return any(item.block.tool_call_id.startswith(_SERVER_TOOL_ID) for item in items)


def _is_cold(context: Context, step: Step, idle_seconds: float) -> bool:
    lasts = max(context.cache.lifetime(step), context.policy.keep_alive or 0)
    return idle_seconds > lasts or context.cache.mode(step) != "all"


def _moment(context: Context, step: Step, is_cold: bool, calls_since_trim: int) -> Moment:
    rules, rates = step.caching.rules, context.rates(step)
    write_rate = rates.long_write if context.cache.lifetime(step) > rules.lifetime else rates.cache_write
    return Moment(
        context.size,
        context.cache.marked_prefix,
        is_cold,
        rates.cache_read,
        write_rate if rules.reports_writes else rates.input,
        calls_since_trim,
    )
