"""Trims a conversation: sets aside what is spent, and builds the rows that take its place."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from turnmeter.clients.plugin.aside import Aside
from turnmeter.clients.plugin.conversation import THINKING, Conversation, images_in, with_long_strings
from turnmeter.clients.plugin.protocol import ApiMessage, Check, Part, Row, Trim, Verdict
from turnmeter.clients.plugin.records import Action, Event, SessionRecord
from turnmeter.policy.decision import Edit, tokens_saved
from turnmeter.policy.settings import Policy
from turnmeter.policy.trimming import least_growth, pointer, trim


def due_edits(conversation: Conversation, policy: Policy) -> list[Edit]:
    return trim(conversation.items, conversation.moment, policy) if conversation.can_be_rebuilt else []


def check(request: Check, record: SessionRecord) -> Verdict:
    conversation, policy = Conversation(request), record.opening.policy
    growth = request.state.size // 2  # often enough to keep the scale right
    if policy.trim and conversation.can_be_rebuilt:
        growth = min(growth, least_growth(conversation.items, conversation.moment, policy))
    return Verdict(bool(due_edits(conversation, policy)), request.state.size + growth, conversation.scale)


def trim_rows(request: Trim, record: SessionRecord) -> list[int | dict[str, Any]] | None:
    conversation = Conversation(request)
    edits = due_edits(conversation, record.opening.policy)
    if not edits:
        return None
    rebuild = _Rebuild(conversation, Aside(record.opening.transcript))
    trimmed = {id(conversation.parts[edit.item.id]) for edit in edits}
    for message in request.messages:
        rebuild.add(message, trimmed)
    rows = [new for index, row in enumerate(request.rows) for new in rebuild.rows_for(index, row)]
    record.add(
        Event(
            request.now,
            Action.TRIMMED,
            tokens_saved(edits),
            request.agent_id,
            size_before=conversation.size,
            was_cold=conversation.moment.is_cold,
            compacts_at=request.auto_compact_threshold or 0,
        )
    )
    return rows


class _Rebuild:
    """The tool calls and results that are built anew, in the shapes that the client takes."""

    def __init__(self, conversation: Conversation, aside: Aside) -> None:
        self._conversation = conversation
        self._aside = aside
        self._has_named_folder = False
        self._calls: dict[str, dict[str, Any]] = {}
        self._results: dict[str, dict[str, Any]] = {}
        self._reminders: dict[str, str] = {}  # by the id of the result that they follow

    def add(self, message: ApiMessage, trimmed: set[int]) -> None:
        """`trimmed` has the identities of the parts that go."""
        for part in message.content:
            if part.type in THINKING and part.thinking:
                self._aside.save(self._aside.new_path(".thinking.txt"), part.thinking.encode())
        calls = [part for part in message.content if part.type == "tool_use"]
        # The client puts a new call after its kept neighbours, so a step's calls are all built or none.
        if any(id(call) in trimmed for call in calls):
            for call in calls:
                arguments = (
                    with_long_strings(call.input, self._pointer_to) if id(call) in trimmed else call.input
                )
                self._calls[call.id] = {"tool_use_id": call.id, "tool": call.name, "input": arguments}
        results = [part for part in message.content if part.type == "tool_result"]
        if any(id(result) in trimmed for result in results):
            self._add_results(results, trimmed, self._conversation.reminders_in(message) or "")

    def _add_results(self, results: list[Part], trimmed: set[int], reminders: str) -> None:
        self._reminders[results[-1].tool_use_id] = reminders
        for result in results:
            if id(result) in trimmed or reminders:
                text = self._conversation.results[result.tool_use_id]
                pointers = [self._pointer_to(text) if text and id(result) in trimmed else text]
                for image in images_in(result):
                    suffix = "." + "".join(filter(str.isalnum, image.media_type.partition("/")[2]))
                    pointers.append(self._set_aside(b64decode(image.data), suffix))
                self._results[result.tool_use_id] = {
                    "tool_use_id": result.tool_use_id,
                    "text": "\n".join(filter(None, pointers)),
                    "isError": result.is_error,
                }

    def _pointer_to(self, text: str) -> str:
        return self._set_aside(text.encode(), ".txt")

    def _set_aside(self, content: bytes, suffix: str) -> str:
        path = self._aside.new_path(suffix)
        self._aside.save(path, content)
        if self._has_named_folder:
            return pointer(path.name)
        self._has_named_folder = True
        return pointer(f"{path}, the folder of all files set aside")

    def rows_for(self, index: int, row: Row) -> Iterator[int | dict[str, Any]]:
        if row.role == "assistant" and not (row.has_text or row.tool_uses):
            return  # it is thinking
        if row.tool_uses and not row.has_text and all(call in self._calls for call in row.tool_uses):
            yield {"role": "assistant", "text": "", "toolUses": [self._calls[call] for call in row.tool_uses]}
        elif row.tool_results and all(call in self._results for call in row.tool_results):
            text = "".join(self._reminders.get(call, "") for call in row.tool_results)
            results = [self._results[call] for call in row.tool_results]
            yield {"role": "user", "text": text, "toolUses": [], "toolResults": results}
        else:
            yield index
