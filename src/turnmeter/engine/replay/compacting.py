"""Replays bounding the history: compacting it, or starting afresh."""

from typing import Final

from turnmeter.engine.replay.context import Context, StepHook
from turnmeter.engine.replay.script import Step
from turnmeter.policy.compacting import is_compaction_due
from turnmeter.policy.restarting import is_restart_due

_INSTRUCTION_TOKENS: Final = 300


def compact(context: Context) -> StepHook:
    """Charged for the summary call, the rewrite, and what is read again."""
    policy, typical = context.policy, context.assumed.compaction
    size_after_last = 0

    def hook(step: Step) -> None:
        nonlocal size_after_last
        window = step.pricing.rates.window if policy.switch_to else 0
        if not context.last or step.is_summed:
            return
        if is_compaction_due(context.size, size_after_last, policy, window):
            kept = min(context.size, context.script.floor + typical.kept)
            context.size += _INSTRUCTION_TOKENS
            context.send(step, typical.summary)
            context.start_over(step, kept)
            size_after_last = context.size
            if step.pricing.is_billed:
                context.bill.compactions += 1
                context.bill.seconds_waited += typical.seconds

    return hook


def restart(context: Context) -> StepHook:
    """There is no summary, and the agent reads again as after a compaction."""
    floor = context.script.floor
    prompts = 0

    def hook(step: Step) -> None:
        nonlocal prompts
        if not step.new_prompt:
            return
        idle_seconds = step.time - context.last.time if context.last else 0
        if is_restart_due(prompts, idle_seconds, context.policy) and context.size > floor:
            prompts = 0
            context.start_over(step, floor)
            context.bill.restarts += step.pricing.is_billed
        prompts += 1

    return hook
