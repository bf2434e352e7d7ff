"""The tools and system prompt that Claude Code logs, as blocks."""

import re
from collections.abc import Iterable, Iterator
from typing import Final

from msgspec import DecodeError, Raw

from turnmeter.ingest.formats.claude_code.lines import TOOL, Attachment, Shape, Tool
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.blocks import content_block

# Only the client's own headings become names. Others are the user's text.
_HEADING: Final = re.compile(
    r"^# (auto memory|Memory|Harness|System|Environment|Context management|Session-specific guidance|Language"
    r"|Doing tasks|Executing actions with care|Using your tools|Tone and style|Output Style"
    r"|MCP Server Instructions)\b",
    re.MULTILINE,
)


def prefix_of(shape: Shape) -> list[Block]:
    """The prefix of a logged request."""
    system = [shape.system] if isinstance(shape.system, str) else [part.text for part in shape.system]
    return [*_definitions(shape.tools), *(block for text in system if text for block in _sections(text))]


def snapshot_prefix(snapshot: Attachment) -> list[Block]:
    """The prefix in a `prompt_snapshot`, which versions that log no requests also write."""
    prompt = snapshot.system_prompt
    text = prompt if isinstance(prompt, str) else "\n\n".join(prompt)
    return prefix_of(Shape(text, snapshot.tools))


def _definitions(tools: Iterable[Raw]) -> Iterator[Block]:
    for definition in tools:
        tool = _tool_of(definition)
        if tool.schema:  # a snapshot wraps what was sent
            definition = tool.schema
            tool.defer_loading = _tool_of(definition).defer_loading
        if not tool.defer_loading:
            yield content_block(Kind.TOOL_DEFINITION, 0, definition, tool=tool.name)


def _tool_of(definition: Raw) -> Tool:
    try:
        return TOOL.decode(definition)
    except (DecodeError, UnicodeError):  # it was sent all the same
        return Tool()


def _sections(text: str) -> Iterator[Block]:
    opening, *rest = _HEADING.split(text)
    traits = 0
    for heading, body in [("", opening), *zip(rest[::2], rest[1::2], strict=True)]:
        if heading or body:
            name = heading.lower().removeprefix("auto ")
            yield content_block(Kind.SYSTEM, 0, heading + body, traits, target=name)
            traits = Trait.CONTINUES
