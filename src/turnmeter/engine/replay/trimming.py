"""Replays trimming, from only what the plugin knows just before a call."""

from turnmeter.engine.replay.context import Context, StepHook
from turnmeter.engine.replay.script import Step
from turnmeter.policy import trimming
from turnmeter.policy.decision import Moment


def trim(context: Context) -> StepHook:
    trimmed_at = 0  # in calls
    next_look = 0  # the size below which no warm trim can pay

    def hook(step: Step) -> None:
        nonlocal trimmed_at, next_look
        if context.last is None:
            return
        is_cold = _is_cold(context, step, step.time - context.last.time)
        was_edited = step.growth < 0 or context.cache.intact is not None
        if context.size < next_look and not is_cold and not was_edited:
            return
        moment = _moment(context, step, is_cold, context.calls - trimmed_at)
        items = list(context.items.values())
        if edits := trimming.trim(items, moment, context.policy):
            context.set_aside(edits, "trimmed", step)
            if any(map(trimming.is_folded, edits)):
                context.size += trimming.FOLD_NOTE_TOKENS
            context.cache.note_trim()
            context.bill.trims += step.pricing.is_billed
            trimmed_at = context.calls
            next_look = 0
        else:
            next_look = context.size + trimming.least_growth(items, moment, context.policy)

    return hook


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
