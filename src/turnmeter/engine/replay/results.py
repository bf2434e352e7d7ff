"""Replays the levers on tool results: capping, shortening and clearing."""

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.context import Context, StepHook
from turnmeter.engine.replay.editing import edited
from turnmeter.engine.replay.script import Script, Step
from turnmeter.policy import capping, clearing, shortening
from turnmeter.policy.settings import Policy
from turnmeter.rules.prices.lookup import Prices


def cap_results(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    return edited(script, lambda step: capping.cap_results(step.entering, policy))


def limit_tool_output(context: Context) -> StepHook:
    def hook(step: Step) -> None:
        context.set_aside(capping.limit_tool_output(step.entering, context.policy), "limited", step)

    return hook


def shorten_results(context: Context) -> StepHook:
    limit = context.policy.shorten_results or 0

    def hook(step: Step) -> None:
        long = [context.items[item.id] for item in step.entering if item.tokens > limit]
        if long:
            context.set_aside(shortening.shorten_results(long, context.policy), "shortened", step)

    return hook


def clear_results(context: Context) -> StepHook:
    results = context.view(clearing.is_result)

    def hook(step: Step) -> None:
        edits = clearing.clear_results(results(), context.size, context.unread(step), context.policy)
        context.give_up(edits, step)

    return hook
