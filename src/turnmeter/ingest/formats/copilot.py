"""Copilot CLI's events. A call shows only its output; the other counts come as totals at each shutdown."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Final

from msgspec import Raw, field, json
from msgspec.structs import astuple, replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import flag_gaps, identify, seconds, uncached
from turnmeter.ingest.documents import ABSENT, CamelFields, parse_record
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Count, Depth, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.blocks import content_block
from turnmeter.rules.models import maker_of

_START: Final = re.compile(rb'\s*\{.*"type": ?"session\.(?:start|resume)"')


class _Usage(CamelFields):
    """`input_tokens` includes reads and writes, and `output_tokens` reasoning."""

    input_tokens: Count = 0
    cache_write_tokens: Count = 0
    cache_read_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_tokens: Count = 0


class _Metrics(CamelFields):
    usage: _Usage = field(default_factory=_Usage)


class _Context(CamelFields):
    cwd: str | None = None
    branch: str | None = None


class _ToolRequest(CamelFields):
    tool_call_id: str = ""
    name: str = ""
    arguments: Raw = ABSENT


class _Result(CamelFields):
    content: Raw = ABSENT
    message: Raw = ABSENT  # of an error


class _Data(CamelFields):
    """The payloads of the events that are read, in one."""

    session_id: str | None = None
    copilot_version: str | None = None
    context: _Context | None = None
    selected_model: str | None = None
    new_model: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    content: Raw = ABSENT
    transformed_content: Raw = ABSENT
    reasoning_text: Raw = ABSENT
    tool_requests: list[_ToolRequest] | None = None
    output_tokens: Count | None = None
    api_call_id: str | None = None
    parent_tool_call_id: str | None = None
    tool_call_id: str = ""
    success: bool = True
    result: _Result | None = None
    error: _Result | str | None = None
    summary_content: Raw = ABSENT
    pre_compaction_tokens: Count | None = None
    model_metrics: dict[str, _Metrics] | None = None


class _Event(CamelFields):
    type: str = ""
    id: str = ""
    timestamp: datetime | None = None
    agent_id: str | None = None
    data: Raw = ABSENT  # other events use the same names for other things


_EVENTS: Final = json.Decoder(_Event)
_SETUP_EVENTS: Final = ("session.start", "session.resume", "session.model_change")
_READ_EVENTS: Final = {
    *_SETUP_EVENTS,
    *("session.shutdown", "session.compaction_complete", "tool.execution_complete"),
    *("system.message", "user.message", "assistant.message"),
}


def recognises(log: Log) -> bool:
    return bool(_START.match(log.head[:8000]))


def read(log: Log) -> Iterator[Thread]:
    session = _Session(Path(log.path).absolute().parent.name)
    for event in log.records(_EVENTS):
        if event.type in _READ_EVENTS and (data := parse_record(log, event.data, _Data, event.type)):
            session.read(event, data)
    return (builder.finish() for builder in session.builders.values() if builder.calls)


class _Session:
    def __init__(self, name: str) -> None:
        self._main = ThreadBuilder(Thread(name, "copilot", name, Depth.LOG))
        self.builders = {"": self._main}
        self._setup = Setup()
        self._system: dict[ThreadBuilder, Raw] = {}
        self._untotalled: list[Call] = []  # since the client last started
        self._totals: dict[str, _Usage] = {}  # at the last shutdown, by model

    def read(self, event: _Event, data: _Data) -> None:
        builder = self._builder_of(event.agent_id or data.parent_tool_call_id or "")
        if event.type == "assistant.message":
            self._read_answer(builder, event, data)
        elif event.type == "tool.execution_complete":
            result = data.result or data.error
            content = result.content or result.message if isinstance(result, _Result) else result
            builder.add_tool_result(data.tool_call_id, content, failed=not data.success)
        elif event.type == "user.message":
            builder.add_prompt(data.transformed_content or data.content)
        elif event.type == "system.message" and data.content != self._system.get(builder):
            self._system[builder] = data.content  # each prompt repeats it
            builder.set_prefix([content_block(Kind.SYSTEM, 0, data.content)])
        elif event.type == "session.compaction_complete" and data.success:
            builder.compact(tokens_before=data.pre_compaction_tokens)
            builder.add(Kind.SUMMARY, data.summary_content)
        elif event.type in _SETUP_EVENTS and builder is self._main:
            self._read_setup(event, data)
        elif event.type == "session.shutdown" and data.model_metrics:
            self._read_totals(event, {model: metrics.usage for model, metrics in data.model_metrics.items()})

    def _builder_of(self, agent: str) -> ThreadBuilder:
        if agent not in self.builders:
            main = self._main.thread
            thread = Thread(f"{main.id}/{agent}", main.agent, main.id, main.depth, main.started, main.project)
            thread.subagent, thread.parent = "subagent", main.id
            self.builders[agent] = ThreadBuilder(thread)
        return self.builders[agent]

    def _read_setup(self, event: _Event, data: _Data) -> None:
        thread, setup, context = self._main.thread, self._setup, data.context or _Context()
        thread.id = thread.session = data.session_id or thread.id
        thread.started = thread.started or seconds(event.timestamp)
        thread.project = thread.project or context.cwd or ""
        model = data.new_model or data.selected_model or setup.model
        self._setup = Setup(
            model,
            maker_of(model),
            version=data.copilot_version or setup.version,
            branch=context.branch or setup.branch,
            effort=data.reasoning_effort or setup.effort,
        )
        if event.type == "session.resume":
            self._main.next_flags |= Flag.RESUMED
            self._untotalled = []

    def _on(self, model: str) -> Setup:
        return replace(self._setup, model=model, provider=maker_of(model))

    def _read_answer(self, builder: ThreadBuilder, event: _Event, data: _Data) -> None:
        last = builder.calls[-1] if builder.calls else None
        if last and last.id and last.id == data.api_call_id:  # one answer in several chunks
            last.output = max(last.output, data.output_tokens or 0)
        else:
            setup = self._on(data.model) if data.model else self._setup
            call = Call(seconds(event.timestamp), setup, flags=Flag.NO_USAGE, id=data.api_call_id or "")
            builder.add_call(identify(call, event.id or f"copilot:{call.time}"))
            call.output = data.output_tokens or 0  # it may still change, so it is no part of the key
            self._untotalled.append(call)
        if data.reasoning_text:
            builder.add(Kind.THINKING, data.reasoning_text, Trait.GENERATED)
        builder.add(Kind.TEXT, data.content, Trait.GENERATED)
        for request in data.tool_requests or ():
            builder.add_tool_call(request.name, request.tool_call_id, request.arguments)

    def _read_totals(self, event: _Event, totals: dict[str, _Usage]) -> None:
        """Adds one row a model, with all that the calls since the last start do not show."""
        calls, self._untotalled = self._untotalled, []
        logged: Counter[str] = Counter()
        for call in calls:
            logged[call.setup.model] += call.output
        spent = _advance(self._totals, totals, logged.total())
        self._totals = totals
        output = Counter({model: usage.output_tokens for model, usage in spent.items()})
        if output.total() < logged.total():  # the totals miss some calls, so these stay marked
            output.clear()
        else:
            models_agree = logged <= output  # older logs do not name a subagent's model
            for call in calls:
                call.flags &= ~Flag.NO_USAGE
                call.output = call.output if models_agree else 0
            output -= logged if models_agree else Counter()
        for model, usage in spent.items():
            written, read = usage.cache_write_tokens, usage.cache_read_tokens
            fresh, setup = uncached(usage.input_tokens, written + read), self._on(model)
            row = Call(seconds(event.timestamp), setup, fresh, written, read, output[model])
            row.purpose, row.flags = "session total", Flag.PART | Flag.SUMMED
            if row.prompt or row.output:
                self._main.add_call(identify(flag_gaps(row), f"{event.id or row.time}:{model}"))


def _advance(before: dict[str, _Usage], after: dict[str, _Usage], logged_output: int) -> dict[str, _Usage]:
    """Some versions count on after a resume and others start again. Only the former leaves room for both."""
    if not before.keys() <= after.keys():
        return after
    advance = {
        model: _Usage(*map(int.__sub__, astuple(usage), astuple(before.get(model, _Usage()))))
        for model, usage in after.items()
    }
    grew = all(min(astuple(usage)) >= 0 for usage in advance.values())
    return (
        advance if grew and sum(usage.output_tokens for usage in advance.values()) >= logged_output else after
    )
