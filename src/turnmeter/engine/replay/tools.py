"""Replays a lean start: tool definitions that are left out or deferred, and shorter listings."""

from typing import Final

from msgspec.structs import replace

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.editing import edited, made_up, with_steps
from turnmeter.engine.replay.script import Script
from turnmeter.policy import lean_start
from turnmeter.policy.settings import Policy
from turnmeter.rules.prices.lookup import Prices

SEARCH_TOOL_TOKENS: Final = 250
_SEARCH_CALL_TOKENS: Final = 60


def shorten_listings(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    return edited(script, lambda step: lean_start.shorten_listings(step.entering, policy))


def remove_tools(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    return edited(script, lambda step: lean_start.remove_tools(step.entering, script.called_tools, policy))


def defer_tools(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    """A definition enters when it is first needed, at the price of one more pass to search for it."""
    if not script.steps or not script.steps[0].caching.rules.defers_tools:
        return script
    deferred = (edit.item for step in script.steps for edit in lean_start.defer_tools(step.entering, policy))
    waiting = {item.block.tool: item.tokens for item in deferred}
    if not waiting:
        return script
    has_search = any(item.block.tool == "ToolSearch" for item in script.steps[0].entering)
    search_tool = 0 if has_search else SEARCH_TOOL_TOKENS
    script = edited(script, lambda step: lean_start.defer_tools(step.entering, policy))
    steps = [replace(script.steps[0], growth=script.steps[0].growth + search_tool)]
    for step in script.steps[1:]:
        called = {item.block.tool for item in step.entering if item.block.tool_call_id}
        if found := [waiting.pop(tool) for tool in called & waiting.keys()]:
            asking = steps.pop()
            steps.append(replace(asking, output=_SEARCH_CALL_TOKENS))
            steps.append(made_up(asking, sum(found) + _SEARCH_CALL_TOKENS, asking.output))
        steps.append(step)
    return with_steps(script, steps, script.prefix + search_tool, script.floor + search_tool)
