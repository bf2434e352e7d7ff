"""What a scripted model reads, and what it may answer, whichever API carries it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from standin.tokens import count_tokens

Json: TypeAlias = dict[str, Any]

FRAMING_TOKENS = 3  # around every part


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


@dataclass
class Part:
    """One piece of a prompt."""

    role: str  # tools, system, user or assistant
    kind: str  # definition, text, image, thinking, call, result or summary
    text: str  # of a call, its arguments
    tool: str = ""
    call_id: str = ""
    extra_tokens: int = 0  # for images, and for the definitions that a search loaded
    unread: str = ""  # what tells it from others beside its text, such as an image's data
    marker: int = 0  # the lifetime in seconds of a cache breakpoint after it
    by_server: bool = False  # the call or result of a tool that the provider runs

    @property
    def tokens(self) -> int:
        return FRAMING_TOKENS + count_tokens(self.tool + self.text) + self.extra_tokens

    @property
    def key(self) -> str:
        return digest(self.role, self.kind, self.text, self.tool, self.call_id, self.unread)


def tokens_of(parts: Sequence[Part]) -> int:
    return sum(part.tokens for part in parts)


@dataclass
class Request:
    """`parts` is what the model reads: no deferred tool, cleared result or result of a program's call."""

    api: str  # messages, converse, responses, chat or gemini
    model: str
    body: Json
    parts: list[Part]
    compacting: bool = False  # the server wants a summary of the messages, as text

    def of_kind(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]

    @property
    def tools(self) -> list[str]:
        """The names of the tools that are not deferred."""
        return [part.tool for part in self.of_kind("definition")]

    @property
    def results(self) -> list[Part]:
        return self.of_kind("result")

    @property
    def last(self) -> Part:
        return self.parts[-1]


@dataclass
class Text:
    text: str


@dataclass
class Thinking(Text):
    pass


@dataclass
class Refusal(Text):
    text: str = "I cannot help with that."


@dataclass
class ToolUse:
    name: str
    input: Json = field(default_factory=dict)
    toolset: str = ""  # such as computer, for a member of one of Anthropic's toolsets


@dataclass
class ToolSearch:
    """Loads the deferred tools that match a regular expression. The model is then asked again."""

    pattern: str


@dataclass
class Program:
    """Python for the container, where each tool is an async function. The model reads only what it prints."""

    code: str


@dataclass
class Pause:
    """Ends a Messages answer with `pause_turn`."""


Block: TypeAlias = Text | ToolUse | ToolSearch | Program | Pause
Model: TypeAlias = Callable[[Request], str | Block | Sequence[str | Block]]


class Rejected(Exception):
    """The API would not take this request."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def require(condition: object, message: str) -> None:
    if not condition:
        raise Rejected(message)


def listed(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def check_pairs(parts: Sequence[Part]) -> None:
    """Every call of a client's tool has a result after it, and every result has a call."""
    waiting = set()
    for part in parts:
        if part.kind == "call" and not part.by_server:
            waiting.add(part.call_id)
        elif part.kind == "result" and not part.by_server:
            require(part.call_id in waiting, f"No tool call found for the output with id {part.call_id}.")
            waiting.remove(part.call_id)
    require(not waiting, f"No tool output found for the calls {sorted(waiting)}.")
