"""What Claude Code's messages put into the context."""

import re
from typing import Final

from msgspec import Raw, json

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.formats.claude_code.lines import PARTS, Line, Part
from turnmeter.model.thread import Kind, Trait
from turnmeter.providers.blocks import list_in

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

_TASK_REPORT: Final = re.compile(
    rb'"<task-notification>(?:\\n)?<task-id>([\w-]{1,60})</task-id>(?:(?:\\n)?<tool-use-id>([\w-]{1,100}))?'
)
_TASK_SUMMARY: Final = re.compile(rb"<summary>(?:Background |Dynamic )?(\w{1,20})")
_TOOL_BY_SUMMARY: Final = {
    b"agent": "Agent",
    b"command": "Bash",
    b"workflow": "Workflow",
    b"monitor": "Monitor",
}
_TASK_STARTED: Final = re.compile(rb"(?:agentId: |Task ID: |\(task )([\w-]{1,60})")
_COMMAND_STARTED: Final = re.compile(rb'"Command running in background with ID: ([\w-]{1,60})')
_TASK_FINDERS: Final = {
    **dict.fromkeys(("Agent", "Task", "Workflow", "Monitor"), _TASK_STARTED.search),
    **dict.fromkeys(("Bash", "PowerShell"), _COMMAND_STARTED.match),
}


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
        if not add_task_report(builder, json.encode(text), text):
            builder.add(Kind.REMINDER, text)
    else:
        builder.add_prompt(text)


def add_task_report(builder: ThreadBuilder, logged: Raw | bytes, sent: object) -> bool:
    """Files a background task's report under the call that started the task. False for any other text."""
    found = _TASK_REPORT.match(logged)
    if not found:
        return False
    sender = builder.tool_call(found[1].decode())
    if not sender.tool and found[2]:
        sender = builder.tool_call(found[2].decode())
    summary = _TASK_SUMMARY.search(logged)
    tool = sender.tool or _TOOL_BY_SUMMARY.get(summary[1].lower() if summary else b"", "")
    builder.add(Kind.TOOL_RESULT, sent, tool=tool, target=sender.target).via = "task-notification"
    return True


def _add_result(builder: ThreadBuilder, result: Part) -> None:
    asked = builder.tool_call(result.tool_use_id)
    if asked.tool in _TASK_FINDERS and (started := _TASK_FINDERS[asked.tool](result.content)):
        builder.answer_under(started[1].decode(), asked)  # a report names its task, but not always the call
    failed = bool(result.is_error)
    parts = list_in(result.content, PARTS)
    if parts is None:
        builder.add_tool_result(result.tool_use_id, result.content, failed)
        return
    for part in parts:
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
