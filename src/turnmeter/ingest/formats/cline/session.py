"""A session of Cline's CLI, desktop app or newer extension: `ID.messages.json`, beside `ID.json`."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any, Final

from msgspec import Raw, field, json
from xxhash import xxh3_64_hexdigest

from turnmeter.ingest.calls import (
    Dollars,
    Milliseconds,
    flag_gaps,
    identify,
    money,
    seconds,
    setup_of,
    uncached,
)
from turnmeter.ingest.documents import ABSENT, CamelFields, Fields, companion, parse, parse_records
from turnmeter.ingest.editable import EditableThread
from turnmeter.ingest.hidden_usage import find_cache_writes, find_reasoning
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Count, Depth, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.blocks import content_block, list_in
from turnmeter.providers.shell import Action, describe_command
from turnmeter.providers.tool_calls import action_of, name_call

_LINE_RANGE: Final = re.compile(r":\d+-\w*$")
_HIDES_REASONING: Final = ("openai", "google")  # their models may reason with no thinking to show for it


class _Model(Fields):
    id: str = ""
    provider: str = ""


class _Metrics(CamelFields):
    """`input_tokens` includes the cache. In newer versions, `output_tokens` leaves out reasoning."""

    input_tokens: Count = 0
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    cost: Dollars | None = None


class _Part(Fields):
    type: str = ""
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    data: str = ""
    id: str = ""
    name: str = ""
    input: Raw = ABSENT
    tool_use_id: str = ""
    content: Raw = ABSENT
    is_error: bool = False
    # A tool that takes several files or commands gives one such part for each.
    query: str = ""
    result: Raw = ABSENT
    error: Raw = ABSENT


class _Message(CamelFields):
    id: str = ""
    role: str = ""
    content: list[_Part] | str = ""
    ts: Milliseconds | None = None
    model_info: _Model | None = None
    metrics: _Metrics | None = None


class _Origin(CamelFields):
    version: str = ""
    parent_thread_id: str = ""


class _Document(CamelFields):
    messages: list[Raw]
    session_id: str = ""
    agent: str = "lead"
    origin: _Origin = field(default_factory=_Origin)
    system_prompt: Raw = field(default=ABSENT, name="system_prompt")


class _Manifest(Fields):
    cwd: str = ""
    workspace_root: str = ""
    started_at: datetime | None = None
    provider: str = ""
    model: str = ""


class _Compaction(Fields):
    """The latest one: `messages` are sent in place of the session's first `source_message_count`."""

    source_message_count: int = -1
    messages: list[_Message] = []


_PARTS: Final = json.Decoder(list[_Part])


def read_session(log: Log) -> Thread:
    path, content = Path(log.path).absolute(), log.content()
    is_bare_list = log.head.lstrip().startswith(b"[")
    document = _Document(parse(content, list[Raw])) if is_bare_list else parse(content, _Document)
    name = document.session_id or path.name.partition(".messages")[0]
    root = name if document.agent == "lead" else name.partition("__")[0]
    manifest = companion(log, path.with_name(f"{Path(root).name}.json"), _Manifest) or _Manifest()
    compaction = companion(log, path.with_name(f"{Path(name).name}.compaction.json"), _Compaction)
    messages = list(parse_records(log, document.messages, _Message, "message"))

    thread = Thread(name, "cline", root, Depth.LOG, project=manifest.workspace_root or manifest.cwd)
    thread.started = seconds(manifest.started_at) or seconds(messages[0].ts if messages else None)
    if document.agent != "lead":
        thread.subagent, thread.parent = document.agent, document.origin.parent_thread_id or root
    session = _Session(thread, setup_of(manifest.model, manifest.provider, document.origin.version))
    if document.system_prompt:
        session.set_prefix([content_block(Kind.SYSTEM, 0, document.system_prompt)])
    for position, message in enumerate(messages):
        if compaction and position == compaction.source_message_count:
            session.read_compaction(compaction)
        session.read(message)
    return session.finish()


class _Session(EditableThread):
    def __init__(self, thread: Thread, setup: Setup) -> None:
        super().__init__(thread)
        self._setup = setup
        self._may_have_reasoned: list[Call] = []

    def finish(self) -> Thread:
        find_reasoning(self.calls)
        for call in self.calls:
            if call.reasoning is None:
                find_cache_writes(call)
        for call in self._may_have_reasoned:
            if call.reasoning is None:
                call.flags |= Flag.OUTPUT_AT_LEAST
        return super().finish()

    def read(self, message: _Message) -> None:
        # A resumed task keeps its id, a number. An undated message has its totals, which the task shows.
        is_total_of_task = self.thread.id.isdigit() and not message.ts
        if message.role == "assistant" and message.metrics and not is_total_of_task:
            self._add_call(message, message.metrics)
        self.begin(message.id or object())
        for part in _parts_of(message):
            if message.role == "assistant":
                self._add_answer(part, message)
            else:
                self._add_input(part)

    def read_compaction(self, compaction: _Compaction) -> None:
        self.note_compaction()
        kept: list[object] = []
        for message in compaction.messages:
            kept.append(message.id if self.knows(message.id) else object())
            if not self.knows(message.id):
                self.begin(kept[-1])
                for part in _parts_of(message):
                    self.add(Kind.SUMMARY, part.text or part.content)
        self.restate(kept)

    def _add_call(self, message: _Message, metrics: _Metrics) -> None:
        if model := message.model_info:
            self._setup = setup_of(model.id, model.provider, self._setup.version)
        written, read, time = metrics.cache_write_tokens, metrics.cache_read_tokens, seconds(message.ts)
        fresh = uncached(metrics.input_tokens, written + read)
        call = Call(time, self._setup, fresh, written, read, metrics.output_tokens, end=time)
        call.recorded_cost = money(metrics.cost)
        # A fork copies messages with their ids and times.
        self.add_call(identify(flag_gaps(call), f"cline:{message.ts or message.id}:{read}", self.thread.id))
        has_thinking = any(part.type.endswith("thinking") for part in _parts_of(message))
        if has_thinking or self._setup.provider in _HIDES_REASONING:
            self._may_have_reasoned.append(call)

    def _add_answer(self, part: _Part, message: _Message) -> None:
        if part.type == "tool_use":
            self.add_tool_call(part.name, part.id, part.input)
            if part.name == "spawn_agent" and part.input:
                task = parse(part.input, Any)
                if isinstance(task, dict):
                    self.add_spawn(self._subagent_id(task.get("task")), seconds(message.ts))
        elif part.type.endswith("thinking"):
            self.add(Kind.THINKING, part.thinking, Trait.GENERATED)
        else:
            self.add(Kind.TEXT, part.text, Trait.GENERATED)

    def _add_input(self, part: _Part) -> None:
        if part.type == "tool_result":
            for item in list_in(part.content, _PARTS) or [_Part(text=part.content)]:
                self._add_result(part, item)
        elif part.type == "image":
            self.add_image(part.data)
        elif part.type == "file":
            self.add(Kind.DOCUMENT, part.content)
        elif part.text:
            if self.thread.subagent and not self.thread.subagent_id:
                self.thread.subagent_id = self._subagent_id(parse(part.text, Any))
            self.add_prompt(part.text)

    def _add_result(self, result: _Part, item: _Part) -> None:
        if item.type == "image":
            self.add_image(item.data, tool_call_id=result.tool_use_id)
        elif nested := list_in(item.result, _PARTS):  # a file that is an image
            for inner in nested:
                self._add_result(result, inner)
        else:
            failed = result.is_error or bool(item.error)
            content = item.result or item.text or item.content or item.error
            block = self.add_tool_result(result.tool_use_id, content, failed)
            if item.query:
                name_call(block, block.tool, _action_of(block.tool, item.query))

    def _subagent_id(self, task: object) -> str:
        """Neither log names the other's id, so a subagent is known by its task."""
        return xxh3_64_hexdigest(json.encode([self.thread.session, task]))


def _parts_of(message: _Message) -> list[_Part]:
    content = message.content
    return [_Part("text", Raw(json.encode(content)))] if isinstance(content, str) else content


def _action_of(tool: str, query: str) -> Action:
    if tool == "read_files":
        return action_of("read", json.encode({"path": _LINE_RANGE.sub("", query)}))
    if tool == "fetch_web_content":
        return action_of(tool, json.encode({"url": query}))
    return describe_command(query) if tool == "run_commands" else Action()
