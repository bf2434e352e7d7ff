"""Clearing old tool results, each leaving a placeholder, once the context is large."""

from collections.abc import Container, Iterable
from typing import Final

from turnmeter.model.thread import Block, Kind
from turnmeter.policy.decision import Edit, Item, tokens_saved
from turnmeter.policy.settings import Policy

PLACEHOLDER: Final = "[Result cleared.]"
PLACEHOLDER_TOKENS: Final = 12


def clear_results(items: Iterable[Item], size: int, unread: Container[int], policy: Policy) -> list[Edit]:
    """All results but the last few, with their images. `unread` are the ids that the model has yet to see."""
    if not policy.clear_at or size <= policy.clear_at:
        return []
    results = [item for item in items if is_result(item.block)]
    calls = list(dict.fromkeys(map(_call_of, results)))
    kept = set(calls[max(0, len(calls) - policy.clear_keep) :])
    edits = [
        Edit(item, PLACEHOLDER_TOKENS)
        for item in results
        if _call_of(item) not in kept and item.id not in unread
    ]
    return edits if tokens_saved(edits) >= max(1, policy.clear_at_least) else []


def is_result(block: Block) -> bool:
    """A tool's text, or an image that it returned."""
    return block.kind is Kind.TOOL_RESULT or bool(block.image and block.tool)


def _call_of(result: Item) -> str | int:
    return result.block.tool_call_id or result.id
