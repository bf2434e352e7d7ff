"""Keeping tool results small, and clearing old ones."""

from collections.abc import Callable
from typing import Final

from turnmeter.engine.replay.context import Assumptions, Context
from turnmeter.engine.replay.editing import resized
from turnmeter.engine.replay.script import Piece, Script, Step
from turnmeter.model.thread import Kind
from turnmeter.policy.settings import Policy
from turnmeter.rules.prices.lookup import Prices

PLACEHOLDER_TOKENS: Final = 12


def cap_results(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    cap = policy.cap_results or 0
    return resized(
        script,
        lambda piece, _: min(piece.tokens, cap) if piece.block.kind is Kind.TOOL_RESULT else piece.tokens,
    )


def clear_results(context: Context) -> Callable[[Step], None]:
    policy = context.policy
    trigger = policy.clear_at or 0

    def act(step: Step) -> None:
        if context.size > trigger:
            old = context.removable(_all_but_last(context, policy.clear_keep), step)
            if sum(piece.tokens - PLACEHOLDER_TOKENS for piece in old) >= max(1, policy.clear_at_least):
                context.bill.tokens_lost += step.billed * context.remove(old, leaving=PLACEHOLDER_TOKENS)

    return act


def _all_but_last(context: Context, keep: int) -> list[Piece]:
    """A result and the images in it are cleared together."""
    results = [
        x
        for x in context.pieces.values()
        if x.block.kind is Kind.TOOL_RESULT or (x.block.image and x.block.tool)
    ]
    names = list(dict.fromkeys(piece.block.tool_call_id or piece.slot for piece in results))
    kept = set(names[max(0, len(names) - keep) :])
    return [piece for piece in results if (piece.block.tool_call_id or piece.slot) not in kept]
