"""Trimming the history with no model call: what is spent becomes a pointer to where it is kept."""

from collections.abc import Sequence
from typing import Final

from turnmeter.model.thread import Kind
from turnmeter.policy.decision import Edit, Item, Moment, tokens_saved
from turnmeter.policy.settings import Policy

POINTER_TOKENS: Final = 35  # with what frames a result
LEAST_TRIM: Final = 10_000  # tokens
LEAST_CALLS_BETWEEN: Final = 4  # Claude Code ends a turn that is compacted more often

# What stands in the place of each kind. A tool call keeps its short arguments beside the pointer.
_LEFT_BEHIND: Final = {
    Kind.TOOL_RESULT: POINTER_TOKENS,
    Kind.IMAGE: POINTER_TOKENS,
    Kind.TOOL_CALL: POINTER_TOKENS + 65,
    Kind.THINKING: 0,
}
_SMALLEST_FACTOR: Final = 2  # an item goes only if it is this many times what it leaves behind
_INSTRUCTING_TOOLS: Final = frozenset(("Skill", "ToolSearch", "AskUserQuestion", "ExitPlanMode"))


def pointer(where: str) -> str:
    return f"[Set aside in {where}]"


def trim(items: Sequence[Item], moment: Moment, policy: Policy) -> list[Edit]:
    """What to trim now, which is nothing unless the cache is cold or the saving will repay the rewrite."""
    if not policy.trim or moment.calls_since_trim < LEAST_CALLS_BETWEEN:
        return []
    edits = spent(items, policy)
    return edits if _shortfall(tokens_saved(edits), moment, policy) <= 0 else []


def least_growth(items: Sequence[Item], moment: Moment, policy: Policy) -> int:
    """How much a warm context must grow before `trim` is worth asking again."""
    most_saved = sum([item.tokens - _LEFT_BEHIND[item.block.kind] for item in items if is_trimmable(item)])
    return max(0, _shortfall(most_saved, moment._replace(is_cold=False), policy))


def spent(items: Sequence[Item], policy: Policy) -> list[Edit]:
    """What a trim takes. Prompts, answers, instructions and the last steps stay word for word.

    All thinking goes, since its signature holds only for the history as it was.
    """
    last_old = max([item.block.enters for item in items], default=0) - policy.trim_keep
    return [
        Edit(item, _LEFT_BEHIND[item.block.kind])
        for item in items
        if (item.block.enters <= last_old or item.block.kind is Kind.THINKING) and is_trimmable(item)
    ]


def is_trimmable(item: Item) -> bool:
    block = item.block
    left = _LEFT_BEHIND.get(block.kind)
    if left is None:
        return False
    if block.kind is Kind.THINKING:
        return True
    is_from_a_tool = bool(block.tool_call_id) and block.tool not in _INSTRUCTING_TOOLS
    return is_from_a_tool and item.tokens > _SMALLEST_FACTOR * left


def _shortfall(saved: int, moment: Moment, policy: Policy) -> int:
    """How many more tokens would have to go for a trim to pay within the policy's number of calls."""
    if moment.is_cold:
        return LEAST_TRIM - saved
    rewritten = max(0, moment.size - saved - moment.prefix)
    rewrite_cost = rewritten * (moment.write_rate - moment.read_rate)
    saving_per_token = moment.read_rate * policy.trim_repay
    return max(LEAST_TRIM, round(rewrite_cost / max(saving_per_token, 1e-6))) - saved
