"""What Codex's history items put into the context."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import ceil
from typing import Any, Final

from msgspec import DecodeError, Raw, json

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.formats.codex.lines import PARTS, Part, Payload, TruncationPolicy
from turnmeter.ingest.formats.codex.scripts import add_script
from turnmeter.ingest.named_parts import NamedPart, split_blocks
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.blocks import content_block, list_in

# The client wraps what it injects in a tag, or heads it with the file's name.
_INJECTED: Final = re.compile(rb'"(?:\\n)*(?:<([a-z][a-z_ ]{2,40})>|# (AGENTS\.md) instructions)')
_CLIENT_TAGS: Final = re.compile(
    r"AGENTS\.md|skill|multi_agent_role"
    r"|.*(?:instructions|context|notification|aborted|mode|plugins|user_action|model_switch)"
)
_MEMORY_FOLDER: Final = re.compile(r"\n*# AGENTS\.md instructions for ([^\n]{1,300})")
_SKILL_NAME: Final = re.compile(rb'"<skill>\\n<name>([\w.:-]{1,100})<')
_SKILL_ENTRY: Final = re.compile(r"^- ([\w.:-]{1,100}): (?=.*\((?:file|\w+ resource): ).*+\n?", re.MULTILINE)
_HOOK_TEXT: Final = "hooks.additional_context"

# In a result's header, which is plain, a script's, or JSON within the text.
_FAILED: Final = re.compile(rb'exited with code [1-9-]|"Exit code: [1-9-]|"Script failed|exit_code\\":[1-9-]')
_HEADER_BYTES: Final = 160

_BYTES_PER_TOKEN: Final = 4  # Codex's own estimate
_ALLOWANCE: Final = 1.2  # that Codex adds to its limit for a result's wrapping


def is_answer(item: Payload) -> bool:
    return item.role == "assistant" or item.type == "reasoning" or item.type.endswith("_call")


def result_limit(policy: TruncationPolicy | None) -> int:
    """How many tokens of a tool result Codex sends under this policy."""
    if policy is None:
        return 0
    return ceil(policy.limit * _ALLOWANCE / (_BYTES_PER_TOKEN if policy.mode == "bytes" else 1))


def add_item(builder: ThreadBuilder, item: Payload, system_prompt: int, limit: int) -> None:
    """`system_prompt` is that block's fingerprint, as newer logs repeat it. `limit` is for tool results."""
    if item.type in ("message", "agent_message"):
        _add_message(builder, item, system_prompt)
    elif item.type == "reasoning":
        builder.add(Kind.THINKING, item.summary, Trait.GENERATED)
    elif item.type.endswith("_call"):
        _add_tool_call(builder, item)
    elif item.type.endswith("_output"):
        _add_output(builder, item, limit)
    elif item.type.startswith("compaction"):  # encrypted
        builder.add_unseen(Kind.SUMMARY)


def _add_message(builder: ThreadBuilder, item: Payload, system_prompt: int) -> None:
    parts = [Part(Raw(json.encode(item.content)))] if isinstance(item.content, str) else item.content
    labels = item.internal_chat_message_metadata_passthrough
    kinds = iter((labels and labels.content_item_kinds) or ())
    for part in parts or ():
        if next(kinds, "") == _HOOK_TEXT:
            builder.add(Kind.REMINDER, part.text, target="additional_context").via = "hook"
        elif part.image_url:
            builder.add_image(part.image_url, part.detail or "")
        elif item.role == "assistant":
            builder.add(Kind.TEXT, part.text, Trait.GENERATED)
        else:
            _add_text(builder, item, part.text)
        if builder.history[-1].fingerprint == system_prompt:
            builder.history.pop()


def _add_text(builder: ThreadBuilder, item: Payload, text: Raw) -> None:
    found = _INJECTED.match(text)
    tag = (found[1] or found[2]).decode() if found else ""
    tag = tag if _CLIENT_TAGS.fullmatch(tag) else ""
    if tag == "subagent_notification" or (item.author and bytes(text).startswith(b'"Message Type: FINAL')):
        builder.add(Kind.TOOL_RESULT, text, tool="spawn_agent").via = "task-notification"
    elif tag == "skills_instructions":
        builder.add_copies(_skill_listing(bytes(text)))
    elif tag == "AGENTS.md":
        folder = _MEMORY_FOLDER.match(_decoded(text))
        builder.add(Kind.INSTRUCTIONS, text, target=f"{folder[1]}/{tag}" if folder else tag).via = tag
    elif skill := _SKILL_NAME.match(text):
        builder.add(Kind.INSTRUCTIONS, text, tool="Skill", target=skill[1].decode())
    elif item.role == "developer" or tag.endswith(("instructions", "skill")):
        builder.add(Kind.INSTRUCTIONS, text, target=tag)
    elif tag or item.role != "user":
        builder.add(Kind.REMINDER, text, target=tag)
    else:
        builder.add_prompt(text)


@lru_cache(maxsize=16)  # every session and subagent repeats the same few
def _skill_listing(text: bytes) -> list[Block]:
    listing = _decoded(text)
    entries = (NamedPart(line[0], line[1], "Skill", Trait.LISTED) for line in _SKILL_ENTRY.finditer(listing))
    return split_blocks(Kind.INSTRUCTIONS, "skills_instructions", listing, entries)


def _decoded(text: Raw | bytes) -> str:
    try:
        return json.decode(text, type=str)
    except (DecodeError, UnicodeError):  # a tool's own JSON
        return str(text, "utf-8", "replace")


def _add_tool_call(builder: ThreadBuilder, item: Payload) -> None:
    given = item.arguments or item.input or item.action or ""
    arguments = given if isinstance(given, str) else json.encode(given)
    tool = _full_name(item.namespace or "", item.name or item.type.removesuffix("_call"))
    call_id = item.call_id or ""
    if not (tool == "exec" and isinstance(arguments, str) and add_script(builder, arguments, call_id)):
        builder.add_tool_call(tool, call_id, arguments)
    if item.type == "web_search_call":  # the server read the pages into the context
        builder.add_unseen(Kind.TOOL_RESULT, tool)


def _add_output(builder: ThreadBuilder, item: Payload, limit: int) -> None:
    """The log holds a result from before Codex cut it. The parts of one result share the limit."""
    room = limit * _BYTES_PER_TOKEN
    may_be_cut = 0 < room < len(item.output)
    for part in list_in(item.output, PARTS) or [Part(item.output)]:
        if part.image_url:
            builder.add_image(part.image_url, part.detail or "", item.call_id or "")
            continue
        sent: object = part.text or item.tools
        if may_be_cut:
            text = _decoded(part.text).encode()
            sent = _without_middle(text, room) if len(text) > room else sent
            room = max(0, room - len(text))
        builder.add_tool_result(item.call_id or "", sent, bool(_FAILED.search(part.text, 0, _HEADER_BYTES)))


def _without_middle(text: bytes, room: int) -> str:
    half = room // 2
    return (text[:half] + b"[tokens truncated]" + text[len(text) - half :]).decode(errors="ignore")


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
