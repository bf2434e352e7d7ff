"""Carries out a trim: sets aside what is spent, and builds the rows that take its place."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any, Final, TypeAlias

from msgspec import json

from turnmeter.clients.plugin.aside import Aside
from turnmeter.clients.plugin.content import Content, Message
from turnmeter.clients.plugin.conversation import Conversation
from turnmeter.clients.plugin.protocol import Row, Trim
from turnmeter.clients.plugin.records import Action, Event, SessionRecord
from turnmeter.model.thread import Kind
from turnmeter.policy.decision import Edit, tokens_saved
from turnmeter.policy.trimming import LONGEST_KEPT_ARGUMENT, is_folded, pointer

Json: TypeAlias = dict[str, Any]

_POINTER_OPENING: Final = pointer("")[:-1]
_LONGEST_POINTER: Final = 600  # characters
_FOLD_NOTE: Final = (
    "Earlier steps made tool calls that are no longer shown. They and their results are in {}. "
    "Search that folder for anything that you need again."
)


def trim_rows(request: Trim, record: SessionRecord) -> list[int | Json] | None:
    conversation = Conversation(request)
    edits = conversation.due_edits(record.opening.policy)
    if not edits:
        return None
    edit_of = {conversation.contents[edit.item.id]: edit for edit in edits}
    rows = _Rebuild(edit_of, Aside(record.opening.transcript)).rows(conversation.messages, request.rows)
    event = Event(
        request.now,
        Action.TRIMMED,
        tokens_saved(edits),
        request.agent_id,
        size_before=conversation.size,
        was_cold=conversation.moment.is_cold,
        compacts_at=request.auto_compact_threshold or 0,
    )
    record.add(event)
    return rows


class _Rebuild:
    """Builds calls, results and reminders anew, in the shapes that the client takes. None is a folded one."""

    def __init__(self, edit_of: dict[Content, Edit], aside: Aside) -> None:
        self._edit_of = edit_of
        self._aside = aside
        self._has_named_folder = False
        self._folded: list[str] = []
        self._folded_path = aside.new_path()
        self._has_fold_note = False
        self._calls: dict[str, Json | None] = {}
        self._results: dict[str, Json | None] = {}
        self._after_result: dict[str, str] = {}  # the reminders that follow it
        self._report_rows: dict[int, str] = {}

    def rows(self, messages: list[Message], rows: list[Row]) -> list[int | Json]:
        for message in messages:
            if any(content in self._edit_of for content in message.contents):
                (self._add_answer if message.role == "assistant" else self._add_user_message)(message)
        if self._folded:
            self._aside.save(self._folded_path, "\n\n".join(self._folded).encode())
        return [new for index, row in enumerate(rows) for new in self._rows_for(index, row)]

    def _is_folded(self, content: Content) -> bool:
        return content in self._edit_of and is_folded(self._edit_of[content])

    def _add_answer(self, message: Message) -> None:
        for content in message.contents:
            if content.block.kind is Kind.THINKING and content.text:
                self._aside.save(self._aside.new_path(".thinking.txt"), content.text.encode())
        calls = [content for content in message.contents if content.block.kind is Kind.TOOL_CALL]
        # The client puts a new call after its kept neighbours, so a step's calls are all built or none.
        if any(call in self._edit_of for call in calls):
            for call in calls:
                self._calls[call.part.id] = self._call(call)

    def _call(self, call: Content) -> Json | None:
        part = call.part
        if self._is_folded(call):
            self._folded.append(f"Call {part.id}: {part.name} {json.encode(part.input).decode()}")
            return None
        arguments = self._with_pointers(part.input) if call in self._edit_of else part.input
        return {"tool_use_id": part.id, "tool": part.name, "input": arguments}

    def _with_pointers(self, value: Any) -> Any:
        """Paths stay, to show what the call acted on."""
        if isinstance(value, dict):
            return {key: x if key.endswith("path") else self._with_pointers(x) for key, x in value.items()}
        if isinstance(value, list):
            return list(map(self._with_pointers, value))
        is_long = isinstance(value, str) and len(value) > LONGEST_KEPT_ARGUMENT
        return self._pointer_to(value) if is_long else value

    def _add_user_message(self, message: Message) -> None:
        results = [content for content in message.contents if content.block.kind is Kind.TOOL_RESULT]
        reminders = [content for content in message.contents if content.block.kind is Kind.REMINDER]
        for result in results:
            if reminders or result in self._edit_of:  # any of them may have reminders hanging on it
                self._results[result.part.tool_use_id] = self._result(result)
        texts = list(map(self._reminder, reminders))
        if not self._has_fold_note and any(map(self._is_folded, results)):
            self._has_fold_note = True
            texts.append(_as_reminder(_FOLD_NOTE.format(self._folded_path)))
        carried = "\n".join(filter(None, texts))
        self._report_rows |= dict.fromkeys(message.report_rows, "")
        if results:
            self._after_result[results[-1].part.tool_use_id] = carried
        else:
            self._report_rows[message.report_rows[0]] = carried

    def _result(self, result: Content) -> Json | None:
        call_id, is_gone = result.part.tool_use_id, self._is_folded(result)
        stays_whole = is_gone or result not in self._edit_of or not result.text
        texts = [result.text if stays_whole else self._pointer_to(result.text)]
        for image in result.images:
            suffix = "." + "".join(filter(str.isalnum, image.media_type.partition("/")[2]))
            texts.append(self._set_aside(b64decode(image.data), suffix))
        text = "\n".join(filter(None, texts))
        if is_gone:
            self._folded.append(f"Result of {call_id}:\n{text}")
            return None
        return {"tool_use_id": call_id, "text": text, "isError": result.part.is_error}

    def _reminder(self, reminder: Content) -> str:
        edit = self._edit_of.get(reminder)
        if edit is None:
            return reminder.text
        name = reminder.block.via
        return _as_reminder(f"{name}: {self._pointer_to(reminder.text)}") if edit.tokens else ""

    def _pointer_to(self, text: str) -> str:
        is_pointer = text.startswith(_POINTER_OPENING) and len(text) < _LONGEST_POINTER
        return text if is_pointer else self._set_aside(text.encode(), ".txt")

    def _set_aside(self, content: bytes, suffix: str) -> str:
        path = self._aside.new_path(suffix)
        self._aside.save(path, content)
        if self._has_named_folder:
            return pointer(path.name)
        self._has_named_folder = True
        return pointer(f"{path}, the folder of all files set aside")

    def _rows_for(self, index: int, row: Row) -> Iterator[int | Json]:
        if row.role == "assistant":
            yield from self._answer_rows(index, row)
            return
        text = self._report_rows.get(index) or "".join(
            self._after_result.get(x, "") for x in row.tool_results
        )
        results = []
        if index in self._report_rows or any(call in self._results for call in row.tool_results):
            results = [result for call in row.tool_results if (result := self._results[call])]
        else:
            yield index
        if text or results:
            yield {"role": "user", "text": text, "toolUses": [], "toolResults": results}

    def _answer_rows(self, index: int, row: Row) -> Iterator[int | Json]:
        """A row with neither text nor calls is thinking, which always goes."""
        if any(call in self._calls for call in row.tool_uses):
            calls = [built for call in row.tool_uses if (built := self._calls[call])]
            if calls or row.text:
                yield {"role": "assistant", "text": row.text, "toolUses": calls}
        elif row.text or row.tool_uses:
            yield index


def _as_reminder(text: str) -> str:
    return f"<system-reminder>\n{text}\n</system-reminder>"
