"""Claude Code's events. Names are from https://code.claude.com/docs/en/monitoring-usage."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from msgspec import Struct, convert, field

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import Moment, claude_session_key
from turnmeter.ingest.formats.otel.events import Amount, sized_block
from turnmeter.ingest.formats.otel.otlp import Signal
from turnmeter.model.cost import DOLLAR
from turnmeter.model.thread import Call, Count, Depth, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.blocks import call_key
from turnmeter.providers.shell import Action
from turnmeter.providers.tool_calls import action_of, name_call

_NAMES: Final = {
    f"claude_code.{name}": name
    for name in ("api_request", "api_error", "user_prompt", "assistant_response", "tool_result", "compaction")
} | {"claude_code.llm_request": "api_request"}  # the same request as a span
_MAIN_SOURCES: Final = ("repl_main_thread", "sdk", "main")
_SUBAGENT_SOURCES: Final = ("agent:", "subagent")
_PLATFORMS: Final = {"bedrock": "bedrock", "vertex": "vertex", "foundry": "azure"}


class _Event(Struct, gc=False):
    session: str = field(default="", name="session.id")
    stamp: Moment | None = field(default=None, name="event.timestamp")
    sequence: int = field(default=0, name="event.sequence")
    provider: str = field(default="", name="anthropic.provider")
    agent_name: str = field(default="", name="agent.name")
    skill: str = field(default="", name="skill.name")
    agent_id: str = ""
    query_source: str = ""
    request_id: str = ""
    model: str = ""
    speed: str = ""
    effort: str = ""
    context_window_size: Count = 0
    input_tokens: Count | None = None
    output_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_creation_tokens: Count = 0
    cache_creation_1h_tokens: Count | None = None
    cost_usd: Amount | None = None
    duration_ms: Amount = 0
    ttft_ms: Amount | None = None
    status_code: int | str = ""
    prompt_length: Count = 0
    response_length: Count = 0
    command_name: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: str = ""
    success: bool = True
    tool_input_size_bytes: Count = 0
    tool_result_size_bytes: Count = 0
    trigger: str = ""
    pre_tokens: Count | None = None
    # Not attributes, but filled in on reading.
    kind: str = ""
    time: float = 0
    version: str = ""
    action: Action | None = None

    @property
    def agent(self) -> str:
        return self.agent_id or (self.query_source if self.query_source.startswith(_SUBAGENT_SOURCES) else "")

    @property
    def purpose(self) -> str:
        if not self.query_source or self.query_source.startswith(_MAIN_SOURCES + _SUBAGENT_SOURCES):
            return ""
        return "compaction" if self.query_source == "compact" else self.query_source[:60].replace("_", " ")


class ClaudeCodeEvents:
    def __init__(self) -> None:
        # By session and agent, then by identity: an exporter sends a batch again when it gets no answer.
        self._events: dict[tuple[str, str], dict[str, _Event]] = defaultdict(dict)
        self._requests: set[str] = set()

    def add(self, signal: Signal) -> None:
        if not (name := _NAMES.get(signal.name)):
            return
        event = convert(signal.attributes, _Event, strict=False)
        if signal.is_span and not (event.request_id and event.input_tokens is not None):
            return  # nothing would match it with its event
        event.kind, event.time = name, event.stamp.timestamp() if event.stamp else signal.end
        event.version = str(signal.resource.get("service.version", ""))
        event.session = event.session or str(signal.resource.get("session.id", "unknown"))
        event.action = action_of(event.tool_name, event.tool_input or "{}")
        event.tool_input = ""
        counts = f"{event.input_tokens}:{event.cache_read_tokens}:{event.output_tokens}"
        identity = f"{event.session}:{name}:{event.time}:{event.sequence}:{event.tool_name}:{counts}"
        if name == "api_request" and event.request_id:
            identity = f"{event.request_id}:{counts}"
            if identity in self._requests and signal.is_span:
                return
            self._requests.add(identity)
        self._events[event.session, event.agent][identity] = event

    def threads(self) -> Iterator[Thread]:
        for (session, agent), events in self._events.items():
            thread = _thread(session, agent, events)
            if thread.calls:
                yield thread


def _thread(session: str, agent: str, events: dict[str, _Event]) -> Thread:
    requests = [event for event in events.values() if event.kind == "api_request"]
    # A tool may finish before the answer that called it has ended.
    ended = {event.request_id: event.time for event in requests if event.request_id}
    order = sorted(
        events.items(),
        key=lambda item: (max(item[1].time, ended.get(item[1].request_id, 0)), item[1].kind != "api_request"),
    )
    thread = Thread(f"{session}/{agent}" if agent else session, "claude-code", session, Depth.COUNTS)
    thread.started = order[0][1].time or None
    if agent:
        thread.parent = session
        thread.subagent = next((event.agent_name for event in requests if event.agent_name), "subagent")
    # Older versions name no source, and run their side calls on Haiku.
    mixed = any("haiku" not in event.model for event in requests)
    builder = ThreadBuilder(thread)
    for identity, event in order:
        if event.kind in ("api_request", "api_error"):
            call = _call(event, identity)
            if mixed and not event.query_source and "haiku" in event.model:
                call.purpose = "side call"
            if call.error:
                builder.calls.append(call)
            else:
                builder.add_call(call)
        else:
            _add_content(builder, event)
    return builder.finish()


def _call(event: _Event, identity: str) -> Call:
    platform = _PLATFORMS.get(event.provider, "")
    speed = "fast" if event.speed == "fast" else ""
    setup = Setup(
        event.model,
        "anthropic",
        platform,
        event.version,
        "",
        event.effort,
        speed,
        window=event.context_window_size,
    )
    written = event.cache_creation_tokens
    call = Call(None, setup, event.input_tokens or 0, written, event.cache_read_tokens, event.output_tokens)
    call.long_write = min(event.cache_creation_1h_tokens or 0, written)
    call.request_id, call.purpose, call.skill = event.request_id, event.purpose, event.skill
    if event.time:
        call.start, call.end = event.time - event.duration_ms / 1000, event.time
        call.first_token = None if event.ttft_ms is None else call.start + event.ttft_ms / 1000
        call.time = call.first_token or call.end
    if event.cost_usd is not None:
        call.recorded_cost = round(event.cost_usd * DOLLAR)
    if written and event.cache_creation_1h_tokens is None:
        call.flags |= Flag.LIFETIME_UNKNOWN
    if event.kind == "api_error":
        call.flags |= Flag.PART
        call.error = str(event.status_code) if str(event.status_code).isdecimal() else "error"
    elif event.input_tokens is None:
        call.flags |= Flag.NO_USAGE
    named = event.request_id and not call.error
    call.keys = (call_key(event.request_id if named else identity, call.prompt),)
    # Older versions, and Bedrock, give no request id; the log then knows the call by its session and counts.
    call.seeks = (*call.keys, claude_session_key(event.session, call.cache_read, call.prompt))
    return call


def _add_content(builder: ThreadBuilder, event: _Event) -> None:
    now = len(builder.calls)
    if event.kind == "user_prompt" and event.command_name != "compact":
        builder.next_flags |= Flag.NEW_PROMPT
        builder.history.append(sized_block(Kind.PROMPT, now, event.prompt_length))
    elif event.kind == "assistant_response" and not event.purpose:
        builder.history.append(sized_block(Kind.TEXT, now, event.response_length, Trait.GENERATED))
    elif event.kind == "tool_result":
        for kind, size, own in (
            (Kind.TOOL_CALL, event.tool_input_size_bytes, Trait.GENERATED),
            (Kind.TOOL_RESULT, event.tool_result_size_bytes, 0 if event.success else Trait.ERROR),
        ):
            if size or kind is Kind.TOOL_RESULT:
                block = sized_block(kind, now, size, own, event.tool_name, event.tool_use_id)
                builder.history.append(name_call(block, event.tool_name, event.action or Action()))
    elif event.kind == "compaction" and event.success:
        builder.compact(event.trigger, event.pre_tokens, event.duration_ms / 1000)
        builder.add_unseen(Kind.SUMMARY)
