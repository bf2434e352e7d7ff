"""Shortening long tool results as they enter the context, with a pointer to the whole."""

import re
from collections.abc import Iterable
from typing import Final

from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.settings import Policy

WORTHWHILE_FACTOR: Final = 1.5  # a result that is barely too long is not worth the risk of a fetch

# What these return is what the model asked to see, or was written for it.
_SHOWING_PROGRAMS: Final = frozenset(("cat", "sed", "head", "tail", "nl", "bat", "awk", "Get-Content"))
_ANSWERING_TOOLS: Final = frozenset(
    ("Agent", "Task", "TaskOutput", "Skill", "ToolSearch", "AskUserQuestion", "ExitPlanMode", "wait_agent")
)

_ERROR_LINE: Final = re.compile(
    r"error|exception|traceback|\bfail|\bfatal|\bpanic|\bassert|denied|not found|^E  |[✗✘×]", re.IGNORECASE
)
_HEAD_SHARE: Final = 0.6  # of the room that error lines leave
_MOST_ERRORS_SHARE: Final = 1 / 3
_LONGEST_ERROR_LINE: Final = 240


def was_asked_for(result: Block) -> bool:
    """Whether the model asked to see just this. Give `Trait.READS` to a result that fetches text back."""
    shows_files = bool(result.traits & (Trait.READS | Trait.RANGED)) or result.target in _SHOWING_PROGRAMS
    return shows_files or result.tool in _ANSWERING_TOOLS or result.via == "task-notification"


def shorten_results(entering: Iterable[Item], policy: Policy) -> list[Edit]:
    limit = policy.shorten_results
    return [
        Edit(item, limit)
        for item in entering
        if limit
        and item.tokens > WORTHWHILE_FACTOR * limit
        and item.block.kind is Kind.TOOL_RESULT
        and not was_asked_for(item.block)
    ]


def shortened(text: str, edit: Edit, where: str) -> str:
    """The text at the edit's size: its start, its error lines, its end, and where the whole of it is."""
    note = f"[Shortened from {text.count(chr(10)) + 1:,} lines. The whole is in {where}]"
    room = max(0, len(text) * edit.tokens // edit.item.tokens - len(note))
    errors_room = int(room * _MOST_ERRORS_SHARE)
    head_end, tail_start = _middle_of(text, room - errors_room)
    errors = _error_lines(text, head_end, tail_start, errors_room)
    # The two ends get the room that error lines do not need, and so may come to hold some of them.
    head_end, tail_start = _middle_of(text, room - len(errors))
    errors = _error_lines(text, head_end, tail_start, len(errors))
    middle = f"{note}\n{errors}[…]" if errors else note
    shorter = f"{text[:head_end]}\n{middle}\n{text[tail_start:]}"
    return shorter if len(shorter) < len(text) else text


def _middle_of(text: str, room: int) -> tuple[int, int]:
    """Where to cut so that the two ends fill the room: between lines, unless the lines are very long."""
    head = int(room * _HEAD_SHARE)
    tail = room - head
    tail_start = len(text) - tail
    last_break = text.rfind("\n", head // 2, head)
    first_break = text.find("\n", tail_start, tail_start + tail // 2)
    return head if last_break < 0 else last_break, tail_start if first_break < 0 else first_break + 1


def _error_lines(text: str, start: int, end: int, room: int) -> str:
    """The first distinct error lines of a part of the text, each with its line number."""
    found: dict[str, str] = {}
    for number, line in enumerate(text[start:end].split("\n"), text.count("\n", 0, start) + 1):
        line = line[:_LONGEST_ERROR_LINE]
        if line not in found and _ERROR_LINE.search(line):
            numbered = f"{number}: {line}\n"
            room -= len(numbered)
            if room < 0:
                break
            found[line] = numbered
    return "".join(found.values())
