"""Trimming the history with no model call: what is spent becomes a pointer to where it is kept."""

from collections.abc import Sequence
from typing import Final

from turnmeter.model.thread import Kind
from turnmeter.policy.decision import Edit, Item, Moment, tokens_saved
from turnmeter.policy.settings import Policy

POINTER_TOKENS: Final = 40
LEAST_TRIM: Final = 10_000  # tokens

# What stands in the place of each kind. A tool call keeps its short arguments beside the pointer.
_LEFT_BEHIND: Final = {
    Kind.TOOL_RESULT: POINTER_TOKENS,
    Kind.IMAGE: POINTER_TOKENS,
    Kind.TOOL_CALL: 2 * POINTER_TOKENS,
    Kind.THINKING: 0,
}
_SMALLEST_FACTOR: Final = 3  # an item goes only if it is this many times what it leaves behind
_INSTRUCTING_TOOLS: Final = frozenset(("Skill", "ToolSearch", "AskUserQuestion", "ExitPlanMode"))


def pointer(where: str) -> str:
    return f"[Set aside in {where}]"


def trim(items: Sequence[Item], moment: Moment, policy: Policy) -> list[Edit]:
    """What to trim now, which is nothing unless the cache is cold or the saving will repay the rewrite."""
    edits = spent(items, policy) if policy.trim else []
    return edits if is_worthwhile(tokens_saved(edits), moment, policy) else []


def spent(items: Sequence[Item], policy: Policy) -> list[Edit]:
    """What a trim takes. Prompts, answers, instructions and the last steps stay word for word."""
    recent = sorted({item.block.enters for item in items})[-policy.trim_keep :]
    return [
        Edit(item, _LEFT_BEHIND[item.block.kind])
        for item in items
        if item.block.enters < recent[0] and is_trimmable(item)
    ]


def is_trimmable(item: Item) -> bool:
    block = item.block
    left = _LEFT_BEHIND.get(block.kind)
    is_from_the_user = block.kind is Kind.IMAGE and not block.tool_call_id
    if left is None or is_from_the_user or block.tool in _INSTRUCTING_TOOLS:
        return False
    return item.tokens > _SMALLEST_FACTOR * left


def is_worthwhile(saved: int, moment: Moment, policy: Policy) -> bool:
    """Whether removing this many tokens pays for itself within the policy's number of calls."""
    if saved < LEAST_TRIM:
        return False
    if moment.is_cold:
        return True
    rewritten = max(0, moment.size - saved - moment.prefix)
    rewrite_cost = rewritten * (moment.write_rate - moment.read_rate)
    return saved * moment.read_rate * policy.trim_repay >= rewrite_cost
