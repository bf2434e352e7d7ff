"""What Claude Code's attachments put into the context: listings, memory files, hooks' text and reminders."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Final

from msgspec import DecodeError, Raw, json

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.documents import Fields
from turnmeter.ingest.formats.claude_code.content import add_task_report
from turnmeter.ingest.formats.claude_code.lines import Attachment
from turnmeter.ingest.named_parts import NamedPart, split_blocks
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.targets import server_of

# Attachments that reach the model, with the field that holds their text where `rendered` is absent.
_SENT: Final = {
    "skill_listing": (Kind.INSTRUCTIONS, "content"),
    "invoked_skills": (Kind.INSTRUCTIONS, "skills"),
    "agent_listing_delta": (Kind.INSTRUCTIONS, "added_lines"),
    "deferred_tools_delta": (Kind.INSTRUCTIONS, "added_lines"),
    "nested_memory": (Kind.INSTRUCTIONS, "content"),
    "instructions": (Kind.INSTRUCTIONS, "files"),
    "file": (Kind.DOCUMENT, "content"),
    "queued_command": (Kind.PROMPT, "prompt"),
    "edited_text_file": (Kind.REMINDER, "snippet"),
    "diagnostics": (Kind.REMINDER, "files"),
    "hook_additional_context": (Kind.REMINDER, "content"),
    "hook_success": (Kind.REMINDER, "content"),
    "task_reminder": (Kind.REMINDER, "content"),
    "todo_reminder": (Kind.REMINDER, "content"),
}
_SENT_WHEN_EMPTY: Final = ("task_reminder", "todo_reminder")
_EMPTY_STRING_BYTES: Final = 2
_ENTRY: Final = re.compile(r"^- (\w[\w.:-]{0,99}?)(?=: |$)", re.MULTILINE)
_HOOK_EVENT: Final = re.compile(r"\w{1,40}(?::[\w-]{1,80})?")


class _Text(Fields):
    """A rendered message, or a memory file."""

    content: str = ""
    path: str = ""


_TEXTS: Final = json.Decoder(str | list[str | _Text])


def add_attachment(builder: ThreadBuilder, attachment: Attachment, rendered: Raw) -> None:
    if attachment.added_blocks:
        for server, notes in zip(attachment.added_names, attachment.added_blocks, strict=False):
            builder.add(Kind.INSTRUCTIONS, notes, tool=f"mcp__{_as_in_tool_names(server)}")
        return
    name = attachment.type
    kind, field = _SENT.get(name, (Kind.REMINDER, ""))
    logged = getattr(attachment, field) if field else b""
    text = rendered or logged
    if len(text) <= _EMPTY_STRING_BYTES and name not in _SENT_WHEN_EMPTY:
        return
    if name in _SPLITTERS and (blocks := _split(name, bytes(logged), bytes(rendered))):
        builder.add_copies(blocks)
    elif name.startswith("hook_"):
        event = _HOOK_EVENT.match(attachment.hook_name or name)
        builder.add(kind, text, target=event[0] if event else name).via = "hook"
    elif not (name == "queued_command" and add_task_report(builder, logged, text)):
        path = attachment.filename or attachment.path
        builder.add(kind, text, target=path or name).via = name if path else ""


def _as_in_tool_names(server: str) -> str:
    """The server "claude.ai Linear" has tools such as mcp__claude_ai_Linear__get_issue."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", server)


@lru_cache(maxsize=32)  # every session and subagent of a project repeats the same few
def _split(name: str, logged: bytes, rendered: bytes) -> list[Block]:
    try:
        entries = _entries_of(logged)
        whole = "\n".join(entry.content for entry in (_entries_of(rendered) if rendered else entries))
    except (DecodeError, UnicodeError, RecursionError):
        return []  # it is then sized whole
    return split_blocks(Kind.INSTRUCTIONS, name, whole, _SPLITTERS[name](entries))


def _entries_of(text: bytes) -> list[_Text]:
    decoded = _TEXTS.decode(text)
    entries = [decoded] if isinstance(decoded, str) else decoded
    return [_Text(entry) if isinstance(entry, str) else entry for entry in entries]


def _skills(entries: list[_Text]) -> Iterator[NamedPart]:
    """All stand in one text, where a description may run over several lines."""
    listing = "\n".join(entry.content for entry in entries)
    names = list(_ENTRY.finditer(listing))
    ends = [name.start() for name in names[1:]] + [len(listing)]
    for name, end in zip(names, ends, strict=False):
        yield NamedPart(listing[name.start() : end], name[1], "Skill", Trait.LISTED)


def _agents(entries: list[_Text]) -> Iterator[NamedPart]:
    for entry in entries:
        if name := _ENTRY.match(entry.content):
            yield NamedPart(entry.content, name[1], "Agent", Trait.LISTED)


def _deferred_tools(entries: list[_Text]) -> Iterator[NamedPart]:
    """The names of each MCP server's tools."""
    for server, tools in groupby((entry.content for entry in entries), server_of):
        if server:
            yield NamedPart("\n".join(tools), "", f"mcp__{server}", Trait.LISTED)


def _memory_files(entries: list[_Text]) -> Iterator[NamedPart]:
    return (NamedPart(text, file.path) for file in entries if (text := file.content.strip()))


_SPLITTERS: Final = {
    "skill_listing": _skills,
    "agent_listing_delta": _agents,
    "deferred_tools_delta": _deferred_tools,
    "instructions": _memory_files,
}
