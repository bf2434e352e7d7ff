"""Cutting every long tool result to one size as it enters."""

from collections.abc import Iterable
from typing import Final

from turnmeter.model.thread import Kind
from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.settings import Policy

# Codex counts four bytes to a token and allows a fifth more. With JSON's escapes, that is this much.
_CODEX_BYTES_PER_TOKEN: Final = 5.5


def cap_results(entering: Iterable[Item], policy: Policy) -> list[Edit]:
    cap = policy.cap_results
    return [
        Edit(item, cap)
        for item in entering
        if cap and item.tokens > cap and item.block.kind is Kind.TOOL_RESULT
    ]


def limit_tool_output(entering: Iterable[Item], policy: Policy) -> list[Edit]:
    """What Codex's `tool_output_token_limit` does: it cuts by bytes, and spares no result."""
    most_bytes = (policy.tool_output_limit or 0) * _CODEX_BYTES_PER_TOKEN
    return [
        Edit(item, round(item.tokens * most_bytes / item.block.size))
        for item in entering
        if 0 < most_bytes < item.block.size
        and item.block.kind is Kind.TOOL_RESULT
        and item.block.tool_call_id
    ]
