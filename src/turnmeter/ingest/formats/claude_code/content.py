"""What Claude Code's lines put into the context."""

from typing import Final

from msgspec import DecodeError, Raw

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.formats.claude_code.lines import PARTS, TOOL, Attachment, Line, Part, Shape, Tool
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.blocks import content_block, list_in

# Text in a user message that the client wrote, not the person.
_INJECTED: Final = (
    b'"<system-reminder>',
    b'"<local-command-',
    b'"<task-notification>',
    b'"<ide_',
    b'"<bash-std',
    b'"[Request interrupted',
)
_INJECTED_TEXT: Final = tuple(opening[1:].decode() for opening in _INJECTED)

# Attachments that reach the model, with the field that holds their text where `rendered` is absent.
_ATTACHMENTS: Final = {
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
_EMPTY_STRING_BYTES: Final = 2


def add_answer(builder: ThreadBuilder, parts: list[Part]) -> None:
    for part in parts:
        if part.type == "tool_use" or part.type == "server_tool_use":
            builder.add_tool_call(part.name, part.id, part.input)
        elif part.type == "text":
            builder.add(Kind.TEXT, part.text, Trait.GENERATED)
        elif part.type == "thinking" or part.type == "redacted_thinking":
            builder.add(Kind.THINKING, part.thinking, Trait.GENERATED)
        elif part.tool_use_id:
            builder.add_tool_result(part.tool_use_id, part.content)


def add_user_content(builder: ThreadBuilder, line: Line, content: list[Part] | str) -> None:
    if isinstance(content, str):
        _add_text(builder, line, content, content.startswith(_INJECTED_TEXT))
        return
    for part in content:
        if part.type == "tool_result":
            _add_result(builder, part)
        elif part.type == "text":
            _add_text(builder, line, part.text, bytes(memoryview(part.text)[:24]).startswith(_INJECTED))
        else:
            _add_media(builder, part, "")


def _add_text(builder: ThreadBuilder, line: Line, text: Raw | str, injected: bool) -> None:
    if line.is_compact_summary:
        builder.add(Kind.SUMMARY, text)
    elif line.source_tool_use_id:  # the body of a skill
        asked = builder.tool_call(line.source_tool_use_id)
        builder.add(Kind.INSTRUCTIONS, text, tool=asked.tool, target=asked.target)
    elif injected or line.is_meta:
        builder.add(Kind.REMINDER, text)
    else:
        builder.add_prompt(text)


def _add_result(builder: ThreadBuilder, result: Part) -> None:
    failed, parts = bool(result.is_error), list_in(result.content, PARTS)
    if parts is None:
        builder.add_tool_result(result.tool_use_id, result.content, failed)
    for part in parts or ():
        if part.type == "text":
            builder.add_tool_result(result.tool_use_id, part.text, failed)
        elif part.type == "tool_reference":  # the server swaps in a definition that the log does not hold
            builder.add_unseen(Kind.TOOL_DEFINITION, part.tool_name)
        else:
            _add_media(builder, part, result.tool_use_id)


def _add_media(builder: ThreadBuilder, part: Part, tool_call_id: str) -> None:
    if part.type == "image" and part.source and not isinstance(part.source, str):
        builder.add_image(part.source.data or part.source.url, tool_call_id=tool_call_id)
    elif part.type == "document":
        builder.add_unseen(Kind.DOCUMENT)


def add_attachment(builder: ThreadBuilder, attachment: Attachment, rendered: Raw) -> None:
    if attachment.added_blocks:
        for server, notes in zip(attachment.added_names, attachment.added_blocks, strict=False):
            builder.add(Kind.INSTRUCTIONS, notes, tool=f"mcp__{server}")
        return
    kind, field = _ATTACHMENTS.get(attachment.type, (Kind.REMINDER, ""))
    text = rendered or (getattr(attachment, field) if field else b"")
    if len(text) > _EMPTY_STRING_BYTES or attachment.type in ("task_reminder", "todo_reminder"):
        builder.add(kind, text, target=attachment.filename or attachment.path or attachment.type)


def prefix_of(shape: Shape) -> list[Block]:
    """The tools and system prompt of a logged request."""
    blocks = [
        content_block(Kind.TOOL_DEFINITION, 0, definition, tool=tool.name)
        for definition in shape.tools
        if not (tool := _tool_of(definition)).defer_loading
    ]
    system = [shape.system] if isinstance(shape.system, str) else [part.text for part in shape.system]
    return blocks + [content_block(Kind.SYSTEM, 0, text) for text in system if text]


def _tool_of(definition: Raw) -> Tool:
    try:
        return TOOL.decode(definition)
    except (DecodeError, UnicodeError):  # it was sent all the same
        return Tool()
