"""Trimming the history with no model call: what is spent becomes a pointer to where it is kept.

The figures here and the defaults of the settings were chosen by `bench/cuts.py`.
"""

from collections.abc import Sequence
from math import ceil
from typing import Final

from turnmeter.model.thread import Block, Kind
from turnmeter.policy.decision import Edit, Item, Moment, tokens_saved
from turnmeter.policy.settings import Policy

POINTER_TOKENS: Final = 35  # with what frames a result
FOLD_NOTE_TOKENS: Final = 100  # that say where the steps which one trim folded are
LONGEST_KEPT_ARGUMENT: Final = 200  # characters; a longer string in a tool call becomes a pointer
LEAST_CALLS_BETWEEN: Final = 4  # Claude Code ends a turn that is compacted more often

_TRIMMED_CALL_TOKENS: Final = 125  # on average: its short arguments, and pointers for the others
_LEAST_SHRINKING: Final = 1.3  # an item goes only if it is this many times what it leaves behind
_LEAST_WARM_TRIM: Final = 20_000  # tokens
_LEAST_COLD_TRIM: Final = 4000
_LEAST_GROWTH: Final = 5000
_COLD_KEEP_SHARE: Final = 0.25  # in a cold context, each kept step is paid for again at the write rate

_INSTRUCTING_TOOLS: Final = frozenset(("Skill", "ToolSearch", "AskUserQuestion", "ExitPlanMode"))
# What Claude Code adds by itself, and that is out of date after a few steps.
_REPORTS: Final = frozenset(("task-notification", "edited_text_file"))
_NOTICES: Final = frozenset(("diagnostics", "task_reminder", "todo_reminder", "total_tokens_reminder"))

# Replay asks about every block many times, and looking up a member of an enum is slow.
_THINKING: Final = Kind.THINKING
_TOOL_CALL: Final = Kind.TOOL_CALL


def pointer(where: str) -> str:
    return f"[Set aside in {where}]"


def trim(items: Sequence[Item], moment: Moment, policy: Policy) -> list[Edit]:
    """What to trim now, which is nothing unless the cache is cold or the saving will repay the rewrite."""
    if not policy.trim or moment.calls_since_trim < LEAST_CALLS_BETWEEN:
        return []
    keep = ceil(policy.trim_keep * _COLD_KEEP_SHARE) if moment.is_cold else policy.trim_keep
    edits = spent(items, keep, policy)
    return edits if _shortfall(tokens_saved(edits), moment, policy) <= 0 else []


def least_growth(items: Sequence[Item], moment: Moment, policy: Policy) -> int:
    """How much a warm context must grow before `trim` is asked again. Asking takes time."""
    most_saved = sum(
        [
            item.tokens - left
            for item in items
            if (left := left_behind(item.block)) is not None and item.tokens > _LEAST_SHRINKING * left
        ]
    )
    return max(_LEAST_GROWTH, _shortfall(most_saved, moment._replace(is_cold=False), policy))


def spent(items: Sequence[Item], keep: int, policy: Policy) -> list[Edit]:
    """What a trim takes. Prompts, answers, instructions and the last `keep` steps stay word for word.

    All thinking goes, since its signature holds only for the history as it was. The oldest tool calls are
    folded: they and their results leave nothing behind.
    """
    now = max([item.block.enters for item in items], default=0)
    folded = _folded_calls(items, now - policy.trim_fold) if policy.trim_fold else ()
    last_spent = now - keep
    edits = []
    for item in items:
        block = item.block
        if block.tool_call_id in folded:
            edits.append(Edit(item, 0))
        elif block.enters <= last_spent or block.kind is _THINKING:
            left = left_behind(block)
            if left is not None and item.tokens > _LEAST_SHRINKING * left:
                edits.append(Edit(item, left))
    return edits


def is_folded(edit: Edit) -> bool:
    return edit.tokens == 0 and bool(edit.item.block.tool_call_id)


def _folded_calls(items: Sequence[Item], last_step: int) -> set[str]:
    old = [item.block for item in items if item.block.enters <= last_step]
    return {block.tool_call_id for block in old if block.tool not in _INSTRUCTING_TOOLS} - {""}


def left_behind(block: Block) -> int | None:
    """The tokens that stand in a trimmed block's place; None for a block that always stays."""
    if block.tool_call_id:
        if block.tool in _INSTRUCTING_TOOLS:
            return None
        return _TRIMMED_CALL_TOKENS if block.kind is _TOOL_CALL else POINTER_TOKENS
    if block.via in _REPORTS:
        return POINTER_TOKENS
    is_notice = block.target in _NOTICES and block.kind is Kind.REMINDER
    return 0 if is_notice or block.kind is _THINKING else None


def _shortfall(saved: int, moment: Moment, policy: Policy) -> int:
    """How many more tokens would have to go for a trim to pay within the policy's number of calls."""
    if moment.is_cold:
        return _LEAST_COLD_TRIM - saved
    rewritten = max(0, moment.size - saved - moment.prefix)
    rewrite_cost = rewritten * (moment.write_rate - moment.read_rate)
    saving_per_token = moment.read_rate * policy.trim_repay
    return max(_LEAST_WARM_TRIM, round(rewrite_cost / max(saving_per_token, 1e-6))) - saved
