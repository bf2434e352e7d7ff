"""Bounding the history: compacting it, or starting afresh."""

from collections.abc import Callable
from typing import Final

from turnmeter.engine.replay.context import Context
from turnmeter.engine.replay.script import Step

WINDOW_SHARE: Final = 0.9  # where clients compact by themselves
_INSTRUCTION_TOKENS: Final = 300


def compact(context: Context) -> Callable[[Step], None]:
    """Charged for the summary call, the rewrite, and what is read again."""
    policy, typical = context.policy, context.assumed.compaction
    after = context.script.floor + typical.kept
    # Compacting to about the size that the context has would never end.
    worthwhile = 1.1 * (after + typical.reread_tokens)
    threshold = max(policy.compact_at or float("inf"), worthwhile)

    def act(step: Step) -> None:
        window = step.rates.window if policy.switch_to else 0
        if (
            context.last
            and not step.summed
            and (context.size > threshold or context.size > window * WINDOW_SHARE > worthwhile)
        ):
            context.size += _INSTRUCTION_TOKENS
            context.send(step, typical.summary)
            context.start_over(step, after)
            context.bill.compactions += step.billed
            context.bill.seconds_waited += step.billed * typical.seconds

    return act


def restart(context: Context) -> Callable[[Step], None]:
    """Only at a prompt. There is no summary, and the agent reads again as after a compaction."""
    policy, floor, prompts = context.policy, context.script.floor, 0

    def act(step: Step) -> None:
        nonlocal prompts
        if not step.new_prompt:
            return
        prompts += 1
        was_idle = (
            context.last and policy.restart_after and step.time - context.last.time > policy.restart_after
        )
        is_due = policy.restart_every and prompts > policy.restart_every
        if (was_idle or is_due) and context.size > floor:
            prompts = 1
            context.start_over(step, floor)
            context.bill.restarts += step.billed

    return act
