"""Taking tool definitions out of the prefix: for good, or until they are needed."""

from typing import Final

from msgspec.structs import replace

from turnmeter.engine.replay.context import Assumptions
from turnmeter.engine.replay.editing import made_up, resized, with_steps
from turnmeter.engine.replay.script import Script, Step
from turnmeter.model.thread import Block, Kind
from turnmeter.policy.settings import EVERY_TOOL, Policy
from turnmeter.providers.targets import server_of
from turnmeter.rules.prices.lookup import Prices

SEARCH_TOOL_TOKENS: Final = 250
_SEARCH_CALL_TOKENS: Final = 60


def group_of(tool: str) -> str:
    """A tool's MCP server, or else its own name."""
    return server_of(tool) or tool


def _is_named(block: Block, names: tuple[str, ...]) -> bool:
    return bool(block.tool) and (EVERY_TOOL in names or block.tool in names or server_of(block.tool) in names)


def _called(step: Step) -> set[str]:
    return {piece.block.tool for piece in step.pieces if piece.block.tool_call_id}


def remove_tools(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    """A server that the thread calls stays, since the work could not be done without it."""
    needed = {group_of(tool) for step in script.steps for tool in _called(step)}

    def is_removed(block: Block) -> bool:
        is_definition = block.kind is Kind.TOOL_DEFINITION or (
            block.kind is Kind.INSTRUCTIONS and server_of(block.tool)
        )
        return (
            bool(is_definition)
            and _is_named(block, policy.remove_tools)
            and group_of(block.tool) not in needed
        )

    return resized(script, lambda piece, _: 0 if is_removed(piece.block) else piece.tokens)


def defer_tools(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    """A definition enters when it is first needed, at the price of one more pass to search for it."""
    if not script.steps or not script.steps[0].rules.defers_tools:
        return script

    def is_deferred(block: Block) -> bool:
        return (
            block.kind is Kind.TOOL_DEFINITION and bool(block.size) and _is_named(block, policy.defer_tools)
        )

    waiting = {x.block.tool: x.tokens for step in script.steps for x in step.pieces if is_deferred(x.block)}
    if not waiting:
        return script
    script = resized(script, lambda piece, _: 0 if is_deferred(piece.block) else piece.tokens)
    steps = [replace(script.steps[0], growth=script.steps[0].growth + SEARCH_TOOL_TOKENS)]
    for step in script.steps[1:]:
        if found := [waiting.pop(tool) for tool in sorted(_called(step)) if tool in waiting]:
            asking = steps.pop()
            steps.append(replace(asking, output=_SEARCH_CALL_TOKENS))
            steps.append(made_up(asking, sum(found) + _SEARCH_CALL_TOKENS, asking.output))
        steps.append(step)
    return with_steps(script, steps, script.prefix + SEARCH_TOOL_TOKENS, script.floor + SEARCH_TOOL_TOKENS)
