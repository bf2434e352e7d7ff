"""One session's events as threads: the main one, and one for each subagent."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Final

from msgspec import Raw
from msgspec.structs import replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import seconds, session_key
from turnmeter.ingest.formats.copilot.records import Context, Data, Event, Result, Usage, call_of, with_model
from turnmeter.ingest.formats.copilot.store import Answers, StoredCall
from turnmeter.ingest.formats.copilot.totals import Exit, Totals, totals_of
from turnmeter.model.thread import Call, Depth, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.blocks import call_key, content_block
from turnmeter.providers.target_shapes import as_name

_SETUP_EVENTS: Final = ("session.start", "session.resume", "session.model_change")
READ_EVENTS: Final = {
    *_SETUP_EVENTS,
    *("session.shutdown", "session.compaction_complete", "session.usage_record"),
    *("system.message", "user.message", "assistant.message", "tool.execution_complete", "subagent.started"),
}
_MEASURED: Final = (
    *("input", "cache_write", "cache_read", "output", "long_write", "reasoning"),
    *("start", "end", "recorded_cost", "request_id"),
)


@dataclass
class _Run:
    """What happened between a start of the client and its exit."""

    calls: list[Call] = field(default_factory=list)
    answers: dict[str, tuple[str, int]] = field(default_factory=dict)  # the model and output of each
    exit: Exit | None = None
    has_gap: bool = False  # some of its events name a predecessor that the log lacks


class Session:
    def __init__(self, name: str) -> None:
        self._main = ThreadBuilder(Thread(name, "copilot", name, Depth.LOG))
        self._builders = {"": self._main}
        self._setup = Setup()
        self._system: dict[ThreadBuilder, Raw] = {}
        self._runs = [_Run()]
        self._by_response: dict[str, Call] = {}
        self._answered: set[str] = set()  # response ids
        self._totals: Totals | None = None  # at the last exit; unknown if the log's start is missing

    @property
    def id(self) -> str:
        return self._main.thread.id

    def read(self, event: Event, data: Data) -> None:
        tool_call = data.parent_tool_call_id or (data.usage.parent_tool_call_id if data.usage else None)
        builder = self._builder_of(event.agent_id or tool_call or "")
        if event.type == "assistant.message":
            self._read_answer(builder, event, data)
        elif event.type == "session.usage_record" and data.usage:
            self._read_usage(builder, event, data.usage)
        elif event.type == "session.compaction_complete":
            self._read_compaction(builder, event, data)
        elif event.type == "session.shutdown" and data.model_metrics:
            self._read_exit(event, totals_of(data.model_metrics))
        elif event.type in _SETUP_EVENTS and builder is self._main:
            self._read_setup(event, data)
        elif event.type == "subagent.started":
            builder = self._builder_of(event.agent_id or data.tool_call_id or "subagent")
            builder.thread.subagent = as_name(data.agent_name or "") or "subagent"
        else:
            self._read_content(builder, event, data)

    def note_gap(self) -> None:
        self._runs[-1].has_gap = True

    def lacks_usage(self) -> bool:
        return any(call.flags & Flag.NO_USAGE for run in self._runs for call in run.calls)

    def complete_from(self, stored: list[StoredCall]) -> None:
        """Gives each answer the counts of its row in the store. Rows with no answer are added as calls."""
        answers = Answers(call for run in self._runs for call in run.calls)
        for _, agent, row in stored:
            if call := answers.take_match(row):
                if call.flags & Flag.NO_USAGE:
                    _take_usage(call, row)
            elif run := self._run_at(row.time):
                row.purpose = row.purpose or "unlogged"
                row.seeks = (session_key(self.id, row),)
                self._builder_of(agent).add_call(row)
                run.calls.append(row)

    def threads(self, bad_lines: int) -> list[Thread]:
        for run in self._runs:
            for call in run.calls:
                if call.prompt:
                    call.keys += (session_key(self.id, call),)  # which the store's row seeks
                    call.keys += (call_key(call.id, call.prompt),) if call.id else ()
            # Calls that were cut out of the log may be stored already, and the totals would bill them again.
            if run.exit and not (run.has_gap and run.exit.requests() > len(run.calls) + bad_lines):
                self._add_totals(run.exit, run.calls)
        return [builder.finish() for builder in self._builders.values() if builder.calls]

    def _add_totals(self, exit: Exit, calls: list[Call]) -> None:
        rows = exit.unexplained(calls)
        for row in rows:
            self._main.add_call(row)
        for heir in rows or calls[-1:]:
            heir.keys += tuple(exit.format_1_keys())
        if not rows and calls:  # an earlier reading may have stored rows, before the store could be read
            calls[-1].keys += tuple(call_key(f"{exit.id}:{model}", 0) for model in exit.after)

    def _run_at(self, time: float | None) -> _Run | None:
        """None for a time before the log's first line, if its start is missing."""
        started = self._main.thread.started
        if time is None or started is None or time < started:
            return None
        ended_later = (run for run in self._runs if run.exit and time <= (run.exit.time or 0))
        return next(ended_later, self._runs[-1])

    def _builder_of(self, agent: str) -> ThreadBuilder:
        if agent not in self._builders:
            main = self._main.thread
            thread = Thread(f"{main.id}/{agent}", main.agent, main.id, main.depth, main.started, main.project)
            thread.subagent, thread.parent = "subagent", main.id
            self._builders[agent] = ThreadBuilder(thread)
        return self._builders[agent]

    def _read_setup(self, event: Event, data: Data) -> None:
        thread, context = self._main.thread, data.context or Context()
        thread.id = thread.session = data.session_id or thread.id
        thread.started = thread.started or seconds(event.timestamp)
        thread.project = thread.project or context.cwd or ""
        self._setup = replace(
            with_model(self._setup, data.new_model or data.selected_model),
            version=data.copilot_version or self._setup.version,
            branch=context.branch or self._setup.branch,
            effort=data.reasoning_effort or self._setup.effort,
        )
        if event.type == "session.start":
            self._totals = {}
        elif event.type == "session.resume":
            self._main.next_flags |= Flag.RESUMED
            self._runs.append(_Run(has_gap=self._runs[-1].has_gap))

    def _read_content(self, builder: ThreadBuilder, event: Event, data: Data) -> None:
        if event.type == "tool.execution_complete":
            result = data.result or data.error
            content = result.content or result.message if isinstance(result, Result) else result
            builder.add_tool_result(data.tool_call_id, content, failed=not data.success)
        elif event.type == "user.message":
            builder.add_prompt(data.transformed_content or data.content)
        elif event.type == "system.message" and data.content != self._system.get(builder):
            self._system[builder] = data.content  # each prompt repeats it
            builder.set_prefix([content_block(Kind.SYSTEM, 0, data.content)])

    def _read_usage(self, builder: ThreadBuilder, event: Event, usage: Usage) -> None:
        measured = call_of(usage, seconds(event.timestamp), self._setup)
        if call := self._by_response.get(measured.id):
            _take_usage(call, measured)
        else:
            self._add_call(builder, measured, event)

    def _read_answer(self, builder: ThreadBuilder, event: Event, data: Data) -> None:
        """An answer follows the record of its usage, if there is one, and may come in several chunks."""
        response, setup = data.api_call_id or "", with_model(self._setup, data.model)
        call = self._by_response.get(response)
        if not call:
            call = Call(seconds(event.timestamp), setup, flags=Flag.NO_USAGE, id=response)
            self._add_call(builder, call, event)
        elif response not in self._answered:
            call.keys += (_key_of(event),)
            call.seeks += (_key_of(event),)
        self._answered.add(response)
        if call.flags & Flag.NO_USAGE:
            call.output = max(call.output, data.output_tokens or 0)
        answers, name = self._runs[-1].answers, response or event.id
        answers[name] = setup.model, max(data.output_tokens or 0, answers.get(name, ("", 0))[1])
        if data.reasoning_text:
            builder.add(Kind.THINKING, data.reasoning_text, Trait.GENERATED)
        builder.add(Kind.TEXT, data.content, Trait.GENERATED)
        for request in data.tool_requests or ():
            builder.add_tool_call(request.name, request.tool_call_id, request.arguments)

    def _read_compaction(self, builder: ThreadBuilder, event: Event, data: Data) -> None:
        if data.compaction_tokens_used and data.compaction_tokens_used.input_tokens:
            call = call_of(data.compaction_tokens_used, seconds(event.timestamp), self._setup)
            call.purpose = "compaction"
            self._add_call(builder, call, event)
        if data.success:
            builder.compact(data.trigger or "", data.pre_compaction_tokens)
            builder.add(Kind.SUMMARY, data.summary_content)

    def _add_call(self, builder: ThreadBuilder, call: Call, event: Event) -> None:
        """Its counts may come later, so they are no part of the keys that it seeks."""
        call.keys = call.seeks = (_key_of(event), call_key(call.id, 0)) if call.id else (_key_of(event),)
        if call.id:
            self._by_response[call.id] = call
        builder.add_call(call)
        self._runs[-1].calls.append(call)

    def _read_exit(self, event: Event, totals: Totals) -> None:
        run, time = self._runs[-1], seconds(event.timestamp)
        if self._totals is not None:  # else they may cover calls that were cut off, and stored before
            answered: Counter[str] = Counter()
            for model, output in run.answers.values():
                answered[model] += output
            run.exit = Exit(event.id or str(time), time, self._setup, self._totals, totals, answered)
        self._totals = totals
        self._runs.append(_Run())


def _key_of(event: Event) -> int:
    return call_key(f"{event.id or f'copilot:{seconds(event.timestamp)}'}:0", 0)


def _take_usage(call: Call, measured: Call) -> None:
    for name in _MEASURED:
        setattr(call, name, getattr(measured, name))
    call.setup = with_model(call.setup, measured.setup.model)
    call.flags = call.flags & ~Flag.NO_USAGE | measured.flags
