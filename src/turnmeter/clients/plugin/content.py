"""Takes a conversation apart into the contents that a trim can change, and finds those that it cannot.

Claude Code stores a message as rows. A reminder is in no row of its own: it hangs on the row before it, and
goes when that row is built anew. So a message is changed only if all its reminders can be carried over.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final

from msgspec import json

from turnmeter.clients.plugin.aside import fetches_text
from turnmeter.clients.plugin.protocol import ApiMessage, HistoryRequest, Part, Source
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.blocks import content_block
from turnmeter.providers.tool_calls import action_of, name_call, name_result

THINKING: Final = ("thinking", "redacted_thinking")
_REMINDER: Final = "<system-reminder>"
_BETWEEN_REMINDERS: Final = re.compile(r"(?<=</system-reminder>)\s*(?=<system-reminder>)")
_TASK_REPORT: Final = re.compile(r"<task-notification>.*</task-notification>", re.DOTALL)
# How reminders open, under the names that they have in the log. Any other is kept word for word.
_REMINDER_NAMES: Final = {
    name: re.compile(rf"{_REMINDER}\s*{opening}")
    for name, opening in {
        "task-notification": r"(\[SYSTEM NOTIFICATION(?s:.){0,1000}?)?<task-notification>",
        "edited_text_file": r"Note: .{1,500}? (was modified|changed on disk)",
        "diagnostics": "<new-diagnostics>",
        "task_reminder": "The task tools haven't been used recently",
        "todo_reminder": "The TodoWrite tool hasn't been used recently",
        "total_tokens_reminder": "<total_tokens>",
    }.items()
}


@dataclass(eq=False)
class Content:
    """A text, thought, tool call, result or reminder."""

    part: Part
    text: str
    block: Block
    is_editable: bool = True

    @property
    def images(self) -> list[Source]:
        parts = self.part.content if isinstance(self.part.content, list) else [self.part]
        return [
            x.source for x in parts if x.type == "image" and isinstance(x.source, Source) and x.source.data
        ]


@dataclass
class Message:
    role: str
    contents: list[Content]
    report_rows: list[int] = field(default_factory=list)  # the rows of background tasks' reports


def call_block(tool: str, arguments: dict[str, Any], call_id: str, enters: int = 0) -> Block:
    """The block that the log's reader would make, so that the decisions are those that `whatif` prices."""
    block = content_block(Kind.TOOL_CALL, enters, arguments, tool_call_id=call_id)
    block.traits |= Trait.READS if fetches_text(arguments) else 0
    return name_call(block, tool, action_of(tool, json.encode(arguments)))


def result_block(text: str, call: Block) -> Block:
    return name_result(
        content_block(Kind.TOOL_RESULT, call.enters, text, tool_call_id=call.tool_call_id), call
    )


def messages_of(request: HistoryRequest) -> list[Message]:
    reader = _Reader(request)
    return [reader.answer(x) if x.role == "assistant" else reader.user_message(x) for x in request.messages]


class _Reader:
    def __init__(self, request: HistoryRequest) -> None:
        self._step = 0
        self._calls: dict[str, Content] = {}
        # A row has a result as the tool gave it, while the API message joins reminders to it.
        self._results = {call: text for row in request.rows for call, text in row.tool_results.items()}
        texts = Counter(row.text for row in request.rows if row.role == "user")
        self._row_with_text = {row.text: n for n, row in enumerate(request.rows) if texts[row.text] == 1}

    def answer(self, message: ApiMessage) -> Message:
        self._step += 1
        return Message("assistant", list(map(self._answer_content, message.content)))

    def _answer_content(self, part: Part) -> Content:
        if part.type == "tool_use":
            self._calls[part.id] = Content(part, "", call_block(part.name, part.input, part.id, self._step))
            return self._calls[part.id]
        kind, text = (Kind.THINKING, part.thinking) if part.type in THINKING else (Kind.TEXT, part.text)
        return Content(part, text, content_block(kind, self._step, text))

    def user_message(self, message: ApiMessage) -> Message:
        results = [self._result(part) for part in message.content if part.type == "tool_result"]
        others = [part for part in message.content if part.type != "tool_result"]
        added = [x for result in results for x in self._added_texts(Part("text"), _joined_to(result))]
        added += [x for part in others for x in self._added_texts(part, part.text)]
        reports = [found[0] for part in others for found in [_TASK_REPORT.search(part.text)] if found]
        rows = [self._row_with_text[report] for report in reports if report in self._row_with_text]
        contents = [*results, *added]
        has_rows = bool(results or rows)
        if added and not (has_rows and all(content.is_editable for content in contents)):
            for content in contents:
                content.is_editable = False
        for result in results:  # a call can go only together with its result
            if call := self._calls.get(result.part.tool_use_id):
                call.is_editable = result.is_editable
        return Message("user", contents, rows)

    def _result(self, part: Part) -> Content:
        call, own = self._calls.get(part.tool_use_id), self._results.get(part.tool_use_id)
        sent = _text_of(part)
        is_known = call is not None and own is not None and sent.lstrip().startswith(own.strip())
        text = own if is_known and own is not None else sent
        result = Content(part, text, result_block(text, call.block if call else Block(Kind.TOOL_CALL, 0)))
        media = [x for x in part.content if x.type != "text"] if isinstance(part.content, list) else []
        result.is_editable = is_known and len(media) == len(result.images)  # a file can hold all of it
        return result

    def _added_texts(self, part: Part, text: str) -> Iterator[Content]:
        """Only a reminder can be carried over. Anything else may be a prompt, which has a row of its own."""
        if part.type != "text":
            yield Content(part, "", content_block(Kind.DOCUMENT, self._step, ""), is_editable=False)
        for piece in filter(None, _BETWEEN_REMINDERS.split(text.strip())):
            name = next((name for name, opening in _REMINDER_NAMES.items() if opening.match(piece)), "")
            block = content_block(Kind.REMINDER, self._step, piece, target=name)
            block.via = name
            yield Content(part, piece, block, is_editable=piece.startswith(_REMINDER))


def _text_of(result: Part) -> str:
    if isinstance(result.content, str):
        return result.content
    return "\n".join(part.text for part in result.content if part.type == "text")


def _joined_to(result: Content) -> str:
    return _text_of(result.part).lstrip().removeprefix(result.text.strip())
