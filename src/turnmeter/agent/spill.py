"""Keeps a large tool result in a file. The model gets its two ends, and a tool for the rest."""

import re
from collections.abc import Callable
from functools import cached_property
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from turnmeter.agent.tools import Tool
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Block, Kind
from turnmeter.policy.capping import cap_results
from turnmeter.policy.decision import Item
from turnmeter.policy.settings import Policy

_HEAD_SHARE: Final = 0.75  # errors and totals stand at the end
_LEAST_PAGE: Final = 400  # characters
_AROUND_MATCH: Final = 100


class Spill:
    """Shortened results, in private temporary files. The model names one by number, never by a path."""

    def __init__(self, policy: Policy, tokens_of: Callable[[str], float]) -> None:
        self._policy = policy
        self._tokens_of = tokens_of
        self._page_sizes: dict[int, int] = {}
        self.tool = Tool(self.read_result, allowed_callers=["direct"])

    def capped(self, text: str) -> str:
        result = Item(0, Block(Kind.TOOL_RESULT, 0), ceil(self._tokens_of(text)))
        edits = cap_results([result], self._policy)
        if not edits:
            return text
        number = len(self._page_sizes) + 1
        self._path(number).write_bytes(text.encode())
        room = len(text) * edits[0].tokens // result.tokens
        self._page_sizes[number] = max(room, _LEAST_PAGE)
        note = "\n[Characters {} to {} of {} are left out. They are result {} of read_result.]\n"
        shown = max(0, room - len(note))
        head = round(shown * _HEAD_SHARE)
        tail = len(text) - (shown - head)
        return text[:head] + note.format(head, tail, len(text), number) + text[tail:]

    def read_result(self, result: int, start: int = 0, search: str = "") -> str:
        """Reads a shortened tool result from character `start`, or lists where it holds the text `search`."""
        if result not in self._page_sizes:
            raise TurnmeterError(f"there is no result {result}")
        text = self._path(result).read_bytes().decode()
        room = self._page_sizes[result]
        start = max(0, start)
        if not search:
            end = start + room
            return text[start:end] + (f"\n[More from {end}.]" if end < len(text) else "\n[End.]")
        lines: list[str] = []
        for match in re.compile(re.escape(search), re.IGNORECASE).finditer(text, start):
            if room <= 0:
                return "\n".join([*lines, f"[More from {match.start()}.]"])
            before = text[max(0, match.start() - _AROUND_MATCH) : match.start()].rpartition("\n")[2]
            after = text[match.end() : match.end() + _AROUND_MATCH].partition("\n")[0]
            lines.append(f"{match.start() - len(before)}: {before}{match[0]}{after}")
            room -= len(lines[-1])
        return "\n".join(lines) or "No match."

    def saved(self) -> list[tuple[int, str]]:
        """The page size and the text of each result, in order."""
        return [(size, self._path(number).read_bytes().decode()) for number, size in self._page_sizes.items()]

    def restore(self, saved: list[tuple[int, str]]) -> None:
        for number, (size, text) in enumerate(saved, 1):
            self._path(number).write_bytes(text.encode())
            self._page_sizes[number] = size

    def close(self) -> None:
        if self._page_sizes:
            self._page_sizes.clear()
            vars(self).pop("_folder").cleanup()

    @cached_property
    def _folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="turnmeter-")

    def _path(self, number: int) -> Path:
        return Path(self._folder.name, str(number))
