"""The saved output of `claude -p` with `--output-format stream-json` or `json`, and the Agent SDK's.

Its replies carry only the output count from their start. The true counts come in a `result` after each turn.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Raw, field, json

from turnmeter.ingest.calls import Dollars, Moment, money, whole_session_key
from turnmeter.ingest.documents import ABSENT, CamelFields, Fields, parse, parse_records
from turnmeter.ingest.formats.claude_code.conversation import Conversation
from turnmeter.ingest.formats.claude_code.lines import CompactMetadata, Line, Message
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Count, Depth, Flag, Meter, Setup, Thread, Trait
from turnmeter.providers.anthropic_usage import Usage
from turnmeter.providers.blocks import call_key
from turnmeter.rules.models import plain_name
from turnmeter.rules.prices.rates import COUNTS


class _ModelUsage(CamelFields):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    output_tokens: Count = 0
    long_write: Count | None = field(default=None, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: Count = 0
    cost: Dollars | None = field(default=None, name="costUSD")


class _Compaction(Fields):
    trigger: str = ""
    pre_tokens: Count | None = None


class _StreamEvent(Fields):
    type: str = ""
    usage: Usage | None = None


class _Event(Fields):
    type: str = ""
    subtype: str | None = None
    session_id: str = ""
    uuid: str | None = None
    timestamp: Moment | None = None
    cwd: str | None = None
    claude_code_version: str | None = None
    message: Message | str | None = None
    request_id: str | None = None
    parent_tool_use_id: str | None = None
    agent_id: str | None = None
    tool_use_result: Raw = ABSENT
    compact_metadata: _Compaction | None = None
    event: _StreamEvent | None = None
    # result
    usage: Usage | None = None  # of the turn's calls in the main conversation
    model_usage: dict[str, _ModelUsage] = field(
        default_factory=dict, name="modelUsage"
    )  # of all calls so far
    model_usage_since_last_result: dict[str, _ModelUsage] | None = None
    result_index: int | None = None


def read(log: Log) -> Iterator[Thread]:
    sessions: dict[str, _Session] = {}
    for event in _events(log):
        if event.session_id not in sessions:
            sessions[event.session_id] = _Session(event.session_id)
        sessions[event.session_id].read(event)
    for session in sessions.values():
        yield from session.threads()


def _events(log: Log) -> Iterator[_Event]:
    if log.head.lstrip().startswith(b"["):  # `json` with --verbose
        return parse_records(log, parse(log.content(), list[Raw]), _Event, "event")
    if log.head.partition(b"\n")[0].strip() == b"{":  # `json`, indented by another program
        return iter([parse(log.content(), _Event)])
    return log.records(json.Decoder(_Event, strict=False))


class _Session:
    def __init__(self, session: str) -> None:
        self._main = Conversation(Thread(session, "claude-code", session, Depth.EXCERPT))
        self._conversations: dict[str | None, Conversation] = {None: self._main}  # by the spawning tool call
        self._version: str | None = None
        self._counted: defaultdict[str | None, int] = defaultdict(int)  # calls that a result has covered
        self._totals: dict[str, _ModelUsage] = {}

    def read(self, event: _Event) -> None:
        thread = self._main.builder.thread
        thread.project = thread.project or event.cwd or ""
        thread.started = thread.started or (event.timestamp.timestamp() if event.timestamp else None)
        self._version = event.claude_code_version or self._version
        if event.type == "result":
            self._read_result(event)
        elif event.event:
            self._read_stream_event(event, event.event)
        else:
            self._conversation_of(event).read(self._line_of(event))

    def threads(self) -> Iterator[Thread]:
        main = self._main.builder.thread
        for conversation in self._conversations.values():
            thread = conversation.snapshot()
            thread.project = main.project
            thread.started = main.started
            if thread.calls:
                yield thread

    def _line_of(self, event: _Event) -> Line:
        facts = event.compact_metadata
        return Line(
            type=event.type,
            subtype=event.subtype,
            uuid=event.uuid,
            timestamp=event.timestamp,
            message=event.message,
            request_id=event.request_id,
            session_id=event.session_id,
            version=self._version,
            tool_use_result=event.tool_use_result,
            compact_metadata=CompactMetadata(facts.trigger, facts.pre_tokens) if facts else None,
        )

    def _conversation_of(self, event: _Event) -> Conversation:
        spawned_by = event.parent_tool_use_id or None
        if spawned_by not in self._conversations and spawned_by:
            session, agent_id = event.session_id, event.agent_id or spawned_by
            thread = Thread(f"{session}/{agent_id}", "claude-code", session, Depth.EXCERPT, parent=session)
            thread.subagent = self._main.builder.tool_call(spawned_by).target or "subagent"
            thread.subagent_id = agent_id
            self._conversations[spawned_by] = Conversation(thread)
        return self._conversations[spawned_by]

    def _read_stream_event(self, event: _Event, streamed: _StreamEvent) -> None:
        """With --include-partial-messages, each reply ends with its true output count."""
        calls = self._conversation_of(event).builder.calls
        if streamed.type == "message_delta" and streamed.usage and calls:
            calls[-1].output = max(calls[-1].output, streamed.usage.output_tokens or 0)
            calls[-1].flags &= ~Flag.OUTPUT_AT_LEAST

    def _read_result(self, result: _Event) -> None:
        builder = self._main.builder
        if result.usage:
            _share_output(builder.snapshot(), self._counted[None], result.usage.output_tokens or 0)
        shown = [
            call
            for name, conversation in self._conversations.items()
            for call in conversation.builder.calls[self._counted[name] :]
        ]
        for model, total in result.model_usage.items():
            rest = self._usage_of_turn(result, model, total)
            for call in shown:
                if plain_name(call.setup.model) == plain_name(model):
                    _subtract(rest, call)
            if rest.prompt or rest.output:
                _identify(rest, result, shown)
                builder.add_call(rest)
        self._totals = result.model_usage
        self._counted.update({name: len(x.builder.calls) for name, x in self._conversations.items()})

    def _usage_of_turn(self, result: _Event, model: str, total: _ModelUsage) -> Call:
        if result.model_usage_since_last_result is not None:
            return _call_of(model, result.model_usage_since_last_result.get(model, _ModelUsage()), result)
        call = _call_of(model, total, result)
        earlier = _call_of(model, self._totals.get(model, _ModelUsage()), result)
        if earlier.prompt and call.prompt >= earlier.prompt and call.output >= earlier.output:
            _subtract(call, earlier)  # otherwise another process has started its count afresh
        return call


def _share_output(thread: Thread, first: int, output: int) -> None:
    """Shares out the part of a turn's output that its calls do not show, by the sizes of their answers."""
    calls = thread.calls
    rest = output - sum(call.output for call in calls[first:])
    sizes = {index: 1 for index in range(first, len(calls)) if calls[index].flags & Flag.OUTPUT_AT_LEAST}
    if rest < 0:  # a run that failed reports zeros
        return
    for block in thread.blocks:
        if block.traits & Trait.GENERATED and block.enters - 1 in sizes:
            sizes[block.enters - 1] += block.size
    size_left = sum(sizes.values())
    for index, size in sizes.items():
        share = rest * size // size_left
        calls[index].output += share
        calls[index].flags &= ~Flag.OUTPUT_AT_LEAST
        rest -= share
        size_left -= size


def _call_of(model: str, usage: _ModelUsage, result: _Event) -> Call:
    written, long_write = usage.cache_creation_input_tokens, usage.long_write
    split = result.usage and result.usage.cache_creation
    call = Call(None, Setup(model, "anthropic"), usage.input_tokens, written, usage.cache_read_input_tokens)
    call.output = usage.output_tokens
    call.flags = Flag.SUMMED
    call.recorded_cost = money(usage.cost)
    if long_write is None and result.usage and split:  # only the main conversation's writes are split
        long_write = split.ephemeral_1h_input_tokens or 0
    call.long_write = min(long_write or 0, written)
    if long_write is None and written:
        call.flags |= Flag.LIFETIME_UNKNOWN
    if usage.web_search_requests:
        call.meters = {Meter.WEB_SEARCH: usage.web_search_requests}
    return call


def _subtract(total: Call, part: Call) -> None:
    for name in COUNTS:
        setattr(total, name, max(0, getattr(total, name) - getattr(part, name)))
    total.long_write = min(total.long_write, total.cache_write)
    total.recorded_cost = None
    if total.meters and part.meters:
        searches = total.meters[Meter.WEB_SEARCH] - part.meters.get(Meter.WEB_SEARCH, 0)
        total.meters = {Meter.WEB_SEARCH: searches} if searches > 0 else None


def _identify(rest: Call, result: _Event, shown: list[Call]) -> None:
    """The calls that only a result tells of are a copy wherever the session's transcript is known."""
    # In newer versions, the totals of a resumed session include its earlier runs.
    is_running_total = result.result_index == 0 and result.model_usage_since_last_result is None
    identity = result.session_id if is_running_total else result.uuid or f"{result.session_id} {rest.prompt}"
    rest.keys = (call_key(f"{identity} {rest.setup.model}", 0),)
    rest.seeks = (*rest.keys, whole_session_key(result.session_id))
    if shown:
        rest.time = shown[0].time
        rest.seeks += shown[0].seeks
        rest.purpose = "unlisted calls"
        rest.flags |= Flag.PART
