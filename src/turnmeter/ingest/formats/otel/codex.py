"""Codex's events. They carry no response id, so a call is known by its conversation and counts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from msgspec import Struct, convert, field

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import Moment, session_key
from turnmeter.ingest.formats.otel.events import Amount, sized_block
from turnmeter.ingest.formats.otel.otlp import Signal
from turnmeter.model.thread import Block, Call, Count, Depth, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.blocks import call_key, content_block
from turnmeter.providers.tool_calls import action_of, name_call, name_result

_NAMES: Final = frozenset({"codex.api_request", "codex.user_prompt", "codex.tool_result"})
_INNER_CALL: Final = (
    "exec-"  # made by a script in the `exec` tool; only that script's result reaches the model
)


class _Event(Struct, gc=False):
    conversation: str = field(default="unknown", name="conversation.id")
    stamp: Moment | None = field(default=None, name="event.timestamp")
    version: str = field(default="", name="app.version")
    status: int | str = field(default=200, name="http.response.status_code")
    model: str = ""
    model_reasoning_effort: str = ""
    service_tier: str = ""
    input_token_count: Count | None = None
    output_token_count: Count = 0
    cached_token_count: Count | None = None
    cache_write_token_count: Count = 0
    reasoning_token_count: Count | None = None
    duration_ms: Amount = 0
    prompt_length: Count = 0
    tool_name: str = ""
    call_id: str = ""
    arguments: str = ""
    output: str = ""
    success: bool = True


class _Step(Struct, gc=False):
    """What an event adds to a thread, without its text."""

    time: float
    call: Call | None = None
    blocks: list[Block] = []
    sent: float | None = None  # when the request left whose answer comes next


class CodexEvents:
    def __init__(self) -> None:
        self.seen = False
        # By conversation, then by identity: an exporter sends a batch again when it gets no answer.
        self._steps: dict[str, dict[str, _Step]] = defaultdict(dict)
        self._parents: dict[str, str] = {}

    def add(self, signal: Signal) -> None:
        self.seen = True
        given = signal.attributes
        if signal.name == "codex.agent_communication" and given.get("kind") == "spawn":
            self._parents[str(given.get("receiver_thread_id"))] = str(given.get("sender_thread_id"))
        if signal.name not in _NAMES and "input_token_count" not in given:
            return
        event = convert(given, _Event, strict=False)
        step = _Step(event.stamp.timestamp() if event.stamp else signal.end)
        identity = (
            f"{event.conversation}:{signal.name}:{step.time}:{event.call_id}:{event.output_token_count}"
        )
        if signal.name == "codex.user_prompt":
            step.blocks = [sized_block(Kind.PROMPT, 0, event.prompt_length)]
        elif signal.name == "codex.tool_result":
            step.blocks = [] if event.call_id.startswith(_INNER_CALL) else _tool_blocks(event)
        elif signal.name == "codex.api_request" and str(event.status).startswith("2"):
            step.sent = step.time - event.duration_ms / 1000
        elif signal.name in ("codex.api_request", "codex.sse_event", "codex.websocket_event"):
            step.call = _call(event, step.time or None, identity)
        self._steps[event.conversation][identity] = step

    def threads(self) -> Iterator[Thread]:
        for conversation, steps in self._steps.items():
            ordered = sorted(steps.values(), key=lambda step: step.time)
            thread = Thread(
                conversation, "codex", self._root(conversation), Depth.COUNTS, ordered[0].time or None
            )
            if parent := self._parents.get(conversation):
                thread.parent, thread.subagent = parent, "subagent"
            if _fill(ThreadBuilder(thread), ordered).calls:
                yield thread

    def _root(self, conversation: str) -> str:
        passed = set()
        while conversation in self._parents and conversation not in passed:
            passed.add(conversation)
            conversation = self._parents[conversation]
        return conversation


def _tool_blocks(event: _Event) -> list[Block]:
    call = content_block(Kind.TOOL_CALL, 0, event.arguments, Trait.GENERATED, tool_call_id=event.call_id)
    name_call(call, event.tool_name, action_of(event.tool_name, event.arguments))
    traits = 0 if event.success else Trait.ERROR
    result = content_block(Kind.TOOL_RESULT, 0, event.output, traits, tool_call_id=event.call_id)
    return [call, name_result(result, call)]


def _call(event: _Event, time: float | None, identity: str) -> Call:
    tier = "" if event.service_tier in ("default", "auto") else event.service_tier
    setup = Setup(
        event.model, "openai", version=event.version, effort=event.model_reasoning_effort, tier=tier
    )
    prompt = event.input_token_count or 0
    read = event.cached_token_count or 0
    output = event.output_token_count
    written = event.cache_write_token_count
    call = Call(time, setup, max(prompt - read - written, 0), written, read, output, end=time)
    call.reasoning = event.reasoning_token_count
    if event.input_token_count is None:
        call.flags, call.error = Flag.PART, str(event.status)[:10]
    elif event.cached_token_count is None:
        call.flags = Flag.CACHE_UNKNOWN
    elif written:
        call.flags = Flag.LIFETIME_UNKNOWN
    call.keys = (call_key(identity, prompt),)
    call.seeks = (*call.keys, session_key(event.conversation, call))
    return call


def _fill(builder: ThreadBuilder, steps: list[_Step]) -> Thread:
    sent = None
    context = 0
    for step in steps:
        sent = step.sent or sent
        for block in step.blocks:
            block.enters = len(builder.calls)
            builder.history.append(block)
            if block.kind is Kind.PROMPT and not builder.thread.subagent:
                builder.next_flags |= Flag.NEW_PROMPT
        if step.call and step.call.error:
            builder.calls.append(step.call)
        elif step.call:
            if step.call.prompt < context / 2:  # no event announces a compaction
                builder.compact(tokens_before=context)
                builder.add_unseen(Kind.SUMMARY)
            step.call.start, sent, context = sent, None, step.call.prompt
            builder.add_call(step.call)
    return builder.finish()
