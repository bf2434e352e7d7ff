"""What Codex's history items put into the context."""

import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Raw, json

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.formats.codex.lines import PARTS, Part, Payload
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.blocks import content_block, list_in
from turnmeter.providers.targets import describe_call

# The client wraps what it injects in a tag, or heads it with the file's name.
_INJECTED: Final = re.compile(rb'"(?:\\n)*(?:<([a-z][a-z_ ]{2,40})>|# (AGENTS\.md) instructions)')
_CLIENT_TAGS: Final = re.compile(
    r"AGENTS\.md|skill|.*(?:instructions|context|notification|aborted|mode|plugins|user_action|model_switch)"
)
# One JavaScript tool stands in for the others: text(await tools.exec_command({cmd: "ls"})).
_INNER_CALL: Final = re.compile(
    r'tools\.(\w{1,100})\((?:\s*\{[^{}]{0,200}?\b(cmd|path|url)"?\s*:\s*("(?:[^"\\]|\\.)*+"))?'
)


def is_answer(item: Payload) -> bool:
    return item.role == "assistant" or item.type == "reasoning" or item.type.endswith("_call")


def add_item(builder: ThreadBuilder, item: Payload, system_prompt: int) -> None:
    """`system_prompt` is that block's fingerprint: newer logs repeat it as a message."""
    if item.type in ("message", "agent_message"):
        parts = [Part(Raw(json.encode(item.content)))] if isinstance(item.content, str) else item.content
        for part in parts or ():
            _add_part(builder, item.role or "", part)
            if builder.history[-1].fingerprint == system_prompt:
                builder.history.pop()
    elif item.type == "reasoning":
        builder.add(Kind.THINKING, item.summary, Trait.GENERATED)
    elif item.type.endswith("_call"):
        _add_tool_call(builder, item)
    elif item.type.endswith("_output"):
        _add_output(builder, item)
    elif item.type.startswith("compaction"):  # encrypted
        builder.add_unseen(Kind.SUMMARY)


def _add_part(builder: ThreadBuilder, role: str, part: Part) -> None:
    if part.image_url:
        builder.add_image(part.image_url, part.detail or "")
    elif role == "assistant":
        builder.add(Kind.TEXT, part.text, Trait.GENERATED)
    else:
        found = _INJECTED.match(part.text)
        tag = (found[1] or found[2]).decode() if found else ""
        tag = tag if _CLIENT_TAGS.fullmatch(tag) else ""
        if role == "developer" or tag.endswith(("instructions", ".md", "skill")):
            builder.add(Kind.INSTRUCTIONS, part.text, target=tag)
        elif tag or role != "user":
            builder.add(Kind.REMINDER, part.text, target=tag)
        else:
            builder.add_prompt(part.text)


def _add_tool_call(builder: ThreadBuilder, item: Payload) -> None:
    given = item.arguments or item.input or item.action or ""
    arguments = given if isinstance(given, str) else json.encode(given)
    tool = _full_name(item.namespace or "", item.name or item.type.removesuffix("_call"))
    block = builder.add_tool_call(tool, item.call_id or "", arguments)
    if tool == "exec" and isinstance(arguments, str) and (inner := _INNER_CALL.search(arguments)):
        block.tool = inner[1]
        block.target, traits = describe_call(
            inner[1], f'{{"{inner[2]}":{inner[3]}}}' if inner[2] else arguments
        )
        block.traits = Trait.GENERATED | traits
    elif item.type == "web_search_call":  # the server read the pages into the context
        builder.add_unseen(Kind.TOOL_RESULT, tool)


def _add_output(builder: ThreadBuilder, item: Payload) -> None:
    for part in list_in(item.output, PARTS) or [Part(item.output)]:
        if part.image_url:
            builder.add_image(part.image_url, part.detail or "", item.call_id or "")
        else:
            builder.add_tool_result(item.call_id or "", part.text or item.tools)


def tool_definitions(tools: list[dict[str, Any]], namespace: str = "") -> Iterator[Block]:
    for tool in tools:
        name = str(tool.get("name") or tool.get("type", ""))
        if isinstance(tool.get("tools"), list):
            yield from tool_definitions([x for x in tool["tools"] if isinstance(x, dict)], name)
        elif not (tool.get("defer_loading") or tool.get("deferLoading")):
            # Calls to `exec` are named for the tool inside them, so it would seem never to be called.
            called_as = "" if name == "exec" else _full_name(namespace, name)
            yield content_block(
                Kind.TOOL_DEFINITION, 0, tool, tool=called_as, target="" if called_as else name
            )


def _full_name(namespace: str, name: str) -> str:
    return f"{namespace.rstrip('_')}__{name.lstrip('_')}" if namespace.startswith("mcp__") else name
