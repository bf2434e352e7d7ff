"""Gemini CLI's chats: one JSON document before 0.39, and since then a journal of messages and edits."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Final

from msgspec import Raw, field, json

from turnmeter.ingest.calls import flag_gaps, identify, seconds, setup_of, uncached
from turnmeter.ingest.discovery import original_path
from turnmeter.ingest.documents import ABSENT, CamelFields, parse, parse_records
from turnmeter.ingest.editable import EditableThread
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Count, Depth, Flag, Kind, Thread, Trait
from turnmeter.providers.blocks import call_key

_START: Final = re.compile(rb'\s*\{[^{]{0,2000}"(?:projectHash"|messages":(?s:.*?)"type":\s*"gemini")')
_JOURNAL: Final = re.compile(rb'\s*\{(?!.*"messages")[^\n]*\}[ \t\r]*(?:\n|$)')
# For a journal that has lost its header.
_JOURNAL_LINE: Final = re.compile(rb'\s*\{"(?:\$set|\$patch|\$rewindTo|id)":')
_ANSWER_LINE: Final = re.compile(
    rb'^\{"id": ?"[^"]*", ?"timestamp": ?"[^"]*", ?"type": ?"gemini"', re.MULTILINE
)
_INJECTED: Final = re.compile(rb'"(?:\\n)*<(session_context|loaded_context|state_snapshot)>')


class _Media(CamelFields):
    mime_type: str = ""
    data: str = ""


class _Function(CamelFields):
    """A call or a response."""

    id: str = ""
    name: str = ""
    args: Raw = ABSENT
    response: Raw = ABSENT
    parts: "list[_Part] | None" = None
    # Only in a message's `toolCalls`.
    status: str = ""
    agent_id: str | None = None  # the session of the subagent that it ran
    result: "list[_Part | str] | _Part | str | None" = None


class _Part(CamelFields):
    text: Raw = ABSENT
    thought: bool | str | None = None
    inline_data: _Media | None = None
    function_call: _Function | None = None
    function_response: _Function | None = None


class _Tokens(CamelFields):
    input: Count = 0
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0
    total: Count = 0


class _Record(CamelFields):
    """A header, a message or an edit."""

    session_id: str = ""
    project_hash: str = ""
    start_time: datetime | None = None
    kind: str = ""
    directories: list[str] | None = None
    messages: list[Raw] | None = None

    id: str = ""
    type: str = ""
    timestamp: datetime | None = None
    content: list[_Part | str] | _Part | str | None = None
    tool_calls: list[_Function] | None = None
    tokens: _Tokens | None = None
    model: str | None = None

    set: "_Record | None" = field(default=None, name="$set")
    patch: "_Record | None" = field(default=None, name="$patch")
    rewind_to: str = field(default="", name="$rewindTo")
    updates: "list[_Record] | None" = None
    remove_ids: list[str] | None = None


_RECORDS: Final = json.Decoder(_Record, strict=False)


def recognises(log: Log) -> bool:
    return bool(_START.match(log.head) or _ANSWER_LINE.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    is_journal = _JOURNAL.match(log.head) or _JOURNAL_LINE.match(log.head) or _ANSWER_LINE.search(log.head)
    records = list(log.records(_RECORDS)) if is_journal else [parse(log.content(), _Record)]
    header = next((record for record in records if record.session_id), _Record())
    chat = _Chat(_thread_of(header, Path(original_path(log.path))))
    for record in _merged(log, records):
        chat.read(record)
    if chat.calls:
        yield chat.finish()


def _thread_of(header: _Record, path: Path) -> Thread:
    name = header.session_id or path.stem
    thread = Thread(name, "gemini-cli", name, Depth.LOG, seconds(header.start_time))
    chats = next((folder for folder in path.absolute().parents[:4] if folder.name == "chats"), None)
    if header.kind == "subagent":
        thread.subagent = "subagent"
        thread.subagent_id = name
        if chats and path.absolute().parent != chats:  # chats/<parent's id>/<id>.jsonl
            thread.session = thread.parent = path.absolute().parent.name
    if chats and (root := chats.with_name(".project_root")).is_file():
        thread.project = root.read_text("utf-8-sig", errors="replace").strip()
    else:
        thread.project = header.directories[0] if header.directories else header.project_hash[:12]
    return thread


def _merged(log: Log, records: list[_Record]) -> list[_Record]:
    """Each message once, where it first stood, with the usage and tool calls that later lines add."""
    merged: list[_Record] = []
    first_of: dict[str, _Record] = {}
    for record in records:
        listed = (record.set or record).messages
        messages = list(parse_records(log, listed, _Record, "message")) if listed else []
        for message in messages or [record]:
            if first := first_of.get(message.id):
                first.tokens = message.tokens or first.tokens
                first.model = message.model or first.model
                first.tool_calls = message.tool_calls or first.tool_calls
            else:
                merged.append(message)
                if message.id:
                    first_of[message.id] = message
        if listed is not None and record.set:  # the whole history, written anew
            merged.append(_Record(kind="history", updates=messages))
    return merged


class _Chat(EditableThread):
    def __init__(self, thread: Thread) -> None:
        super().__init__(thread)
        self._unanswered: dict[str, _Function] = {}
        self._answered: set[str] = set()
        self._asked_at: float | None = None

    def read(self, record: _Record) -> None:
        if record.type == "user":
            self._read_user(record)
        elif record.type == "gemini" or record.tokens:
            self._read_answer(record)
        elif record.kind == "history":
            self._add_recorded_results()
            self.restate(message.id for message in record.updates or ())
        elif record.patch:
            self.drop(record.patch.remove_ids or ())
        elif record.rewind_to:
            self._add_recorded_results()
            self.drop(self.since(record.rewind_to))

    def _read_user(self, message: _Record) -> None:
        parts = _parts(message.content)
        for part in parts:
            if part.function_response:
                self._unanswered.get(part.function_response.id, _Function()).result = None
        self._add_recorded_results()
        self.begin(message.id or object())
        self._asked_at = seconds(message.timestamp)
        for part in parts:
            if part.function_response:
                self._add_response(part.function_response)
            elif part.inline_data:
                self._add_media(part.inline_data)
            elif not (injected := _INJECTED.match(part.text)):
                self.add_prompt(part.text)
            elif injected[1] == b"state_snapshot":
                self.note_compaction()
                self.add(Kind.SUMMARY, part.text)
            else:
                self.add(Kind.INSTRUCTIONS, part.text, target=injected[1].decode())

    def _read_answer(self, message: _Record) -> None:
        self._add_recorded_results()
        if message.tokens or message.model:  # the client's own answers name no model
            self._add_call(message)
        self.begin(message.id or object())
        parts = _parts(message.content)
        if message.tokens and message.tokens.thoughts:
            self.add(Kind.THINKING, "", Trait.GENERATED)
        for part in parts:
            if part.text and not part.thought:
                self.add(Kind.TEXT, part.text, Trait.GENERATED)
        asked = message.tool_calls or [part.function_call for part in parts if part.function_call]
        self._unanswered = {function.id: function for function in asked}
        self._answered = set()
        for function in asked:
            self.add_tool_call(function.name, function.id, function.args)
            if function.agent_id:
                self.add_spawn(function.agent_id, seconds(message.timestamp))

    def _add_call(self, message: _Record) -> None:
        call = flag_gaps(_call_of(message, message.tokens or _Tokens()))
        call.start = self._asked_at
        self._asked_at = None
        identity = message.id or f"{self.thread.id}{call.time}"
        # Usage may come in a later line. By this key, the call then replaces its uncounted self.
        call.keys = call.seeks = uncounted = (call_key(identity, 0),)
        if not call.flags & Flag.NO_USAGE:
            identify(call, identity, self.thread.id)
            call.keys += uncounted
        self.add_call(call)

    def _add_recorded_results(self) -> None:
        """Older chats keep a result only beside its call; newer ones repeat it in the next message."""
        for function in self._unanswered.values():
            for part in _parts(function.result):
                if response := part.function_response:
                    response.id = response.id or function.id
                    if response.id not in self._answered:
                        self._add_response(response)
                elif part.inline_data:
                    self._add_media(part.inline_data, function.id)
                else:
                    self.add_tool_result(function.id, part.text)
            function.result = None

    def _add_response(self, response: _Function) -> None:
        self._answered.add(response.id)
        asked = self._unanswered.get(response.id)
        self.add_tool_result(response.id, response.response, failed=bool(asked and asked.status == "error"))
        for part in response.parts or ():
            if part.inline_data:
                self._add_media(part.inline_data, response.id)

    def _add_media(self, media: _Media, tool_call_id: str = "") -> None:
        if media.mime_type.startswith("image/"):
            self.add_image(media.data, tool_call_id=tool_call_id)
        else:
            self.add_unseen(Kind.DOCUMENT)


def _call_of(message: _Record, tokens: _Tokens) -> Call:
    """Counts are per request. `input` includes `cached`, unless `total` shows that it does not."""
    output = tokens.output + tokens.thoughts
    is_net = tokens.total == tokens.input + tokens.cached + tokens.tool + output
    fresh = tokens.input if is_net else uncached(tokens.input, tokens.cached)
    time = seconds(message.timestamp)
    setup = setup_of(message.model or "", "google")
    return Call(
        time, setup, fresh + tokens.tool, 0, tokens.cached, output, end=time, reasoning=tokens.thoughts
    )


def _parts(content: list[_Part | str] | _Part | str | None) -> list[_Part]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [_Part(Raw(json.encode(part))) if isinstance(part, str) else part for part in parts]
