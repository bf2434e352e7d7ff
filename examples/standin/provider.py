"""What all the APIs share: the scripted model, the cache, and the things that a server remembers."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from standin.cache import Cache, Clock, Usage
from standin.script import Block, Json, Model, Part, Request, Text, Thinking, ToolUse, as_text, tokens_of


@dataclass
class Reply:
    model: str
    usage: Usage  # of all passes
    chunks: list[bytes]
    content_type: str = "application/json"


@dataclass
class Provider:
    model: Model
    clock: Clock
    cache: Cache
    held: dict[str, Any] = field(default_factory=dict)  # containers and stored histories, by id

    def ask(self, request: Request) -> list[Block]:
        answer = self.model(request)
        blocks = [answer] if isinstance(answer, str | Block) else answer
        return [Text(block) if isinstance(block, str) else block for block in blocks]

    def summary(self, request: Request) -> Part:
        request.compacting = True
        words = (block.text for block in self.ask(request) if type(block) is Text)
        return Part("assistant", "summary", "".join(words) or "The work so far went well.")

    def answer(self, request: Request, usage: Usage, call_prefix: str) -> list[Part]:
        """Asks a model that has no server tools, and adds its output to `usage`."""
        parts = [spoken(block, call_prefix) for block in self.ask(request)]
        count_output(usage, parts)
        return parts


def spoken(block: Block, call_prefix: str) -> Part:
    if isinstance(block, ToolUse):
        return Part("assistant", "call", as_text(block.input), block.name, new_id(call_prefix))
    if isinstance(block, Text):
        return Part("assistant", "thinking" if isinstance(block, Thinking) else "text", block.text)
    raise NotImplementedError(f"the stand-in has no {type(block).__name__} in this API")


def count_output(usage: Usage, parts: list[Part]) -> None:
    usage.output += tokens_of(parts)
    usage.reasoning += tokens_of([part for part in parts if part.kind == "thinking"])


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def fragments(text: str) -> list[str]:
    """A text as a stream sends it: in up to four pieces."""
    size = len(text) // 4 + 1
    return [text[at : at + size] for at in range(0, len(text), size)]


def whole(model: str, usage: Usage, answer: object) -> Reply:
    return Reply(model, usage, [json.dumps(answer).encode()])


def streamed(model: str, usage: Usage, events: list[Json]) -> Reply:
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    lines = (f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))
    return Reply(model, usage, [line.encode() for line in lines], "text/event-stream")
