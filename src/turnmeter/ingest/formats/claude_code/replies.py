"""Turns Claude Code's replies into calls. A reply is written a block a line, each with the usage so far."""

from datetime import datetime
from typing import Final, TypeAlias

from msgspec.structs import replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import claude_session_key
from turnmeter.ingest.formats.claude_code.lines import Line, Message, Refusal
from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.providers.anthropic_usage import Usage, calls_of, waive_refusal, with_modifiers
from turnmeter.providers.blocks import call_key

_PLATFORMS: Final = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
_BEDROCK_MAKER: Final = "anthropic."  # as in us.anthropic.claude-opus-5-6
_SHORTEST_REAL_ID: Final = 20

_InputCounts: TypeAlias = tuple[int | None, int | None, int | None]


class Replies:
    def __init__(self, builder: ThreadBuilder) -> None:
        self.setup = Setup(provider="anthropic")
        self._stated: tuple[object, ...] = ()  # what the setup was made from
        self._builder = builder
        self._by_id: dict[str, tuple[int, _InputCounts]] = {}  # with the position in the thread's calls
        self._reused_ids: set[str] = set()  # some relays give every reply the same id
        self._line_keys: dict[int, int] = {}  # by position: the key of the line that a call was made from
        self._fallbacks: dict[str | None, list[str | None]] = {}  # by reply: why each model declined
        self.asked_at: datetime | None = None
        self.user_lines = 0

    def note_fallbacks(self, message: Message) -> None:
        for part in message.content if type(message.content) is list else ():
            if part.type == "fallback":
                category = part.trigger.category if type(part.trigger) is Refusal else None
                self._fallbacks.setdefault(message.id, []).append(category)

    def read(self, line: Line, message: Message, usage: Usage) -> None:
        time = line.timestamp.timestamp() if line.timestamp else None
        identity = message.id or line.request_id or f"after {self.user_lines}"
        counts = usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens
        calls = self._builder.calls
        if identity in self._by_id:
            position, known_counts = self._by_id[identity]
            same_input = counts == known_counts
            if self._continues(calls[position], same_input, line):
                self._update(position, same_input, line, message, usage, time)
                self._by_id[identity] = position, counts
                return
            self._reused_ids.add(identity)
        self._by_id[identity] = len(calls), counts
        parts = self._calls_of(len(calls), line, message, usage, time)
        call = parts.pop()
        call.start = self.asked_at.timestamp() if self.asked_at else None
        call.end = time
        self._builder.add_call(call)
        calls += parts

    def distrust_reused_ids(self, calls: list[Call]) -> None:
        """Replaces each call whose id has come twice by one that is known only by its line."""
        for position, line_key in self._line_keys.items() if self._reused_ids else ():
            if calls[position].id in self._reused_ids:
                calls[position] = replace(calls[position], seeks=(line_key,))

    def setup_of(self, line: Line, model: str, message_id: str, usage: Usage) -> Setup:
        platform = _PLATFORMS.get(message_id[:9], "")
        modifiers = usage.speed, usage.service_tier, usage.inference_geo
        stated = model, line.requested_model, platform, line.version, line.git_branch, line.effort, modifiers
        if stated != self._stated:
            model = _with_region(model, line.requested_model or "")
            platform = "bedrock" if _BEDROCK_MAKER in model else platform
            effort = str(line.effort or "")
            setup = Setup(model, "anthropic", platform, line.version or "", line.git_branch or "", effort)
            self._stated = stated
            self.setup = with_modifiers(setup, usage)
        return self.setup

    def _continues(self, call: Call, same_input: bool, line: Line) -> bool:
        """Whether a line belongs to the earlier reply with its id."""
        if line.request_id and call.request_id and line.request_id != call.request_id:
            return False
        if same_input:
            return call.id not in self._reused_ids or call is self._builder.calls[-1]
        # The final usage of a reply has more input than the first when the server ran tools.
        same_request = bool(call.request_id) and line.request_id == call.request_id
        return bool(call.flags & Flag.OUTPUT_AT_LEAST) and (same_request or not call.prompt)

    def _update(
        self, position: int, same_input: bool, line: Line, message: Message, usage: Usage, time: float | None
    ) -> None:
        call = self._builder.calls[position]
        has_finished = message.stop_reason and call.flags & Flag.OUTPUT_AT_LEAST
        if has_finished or not same_input or (usage.iterations and len(usage.iterations) > 1):
            call = self._revise(position, self._calls_of(position, line, message, usage, call.time))
        elif usage.output_tokens and usage.output_tokens > call.output and not call.error:
            call.output = usage.output_tokens
        call.end = time
        if not (call.request_id or call.setup.platform):
            call.keys += (_lasting_line_key(line, time, usage.prompt),)  # a cut log may start here

    def _revise(self, position: int, revised: list[Call]) -> Call:
        calls = self._builder.calls
        earlier = calls[position]
        *parts, call = revised
        call.flags |= earlier.flags & (Flag.NEW_PROMPT | Flag.RESUMED)
        call.start = earlier.start
        call.keys += tuple(key for key in earlier.keys if key not in call.keys)  # a shorter copy has those
        if not parts and not call.error:  # a refusal that is not billed has no output
            call.output = max(call.output, earlier.output)
        if not call.miss_reason:
            call.miss_reason = earlier.miss_reason
            call.missed_tokens = earlier.missed_tokens
        calls[position] = call
        known = {part.keys for part in calls[position:]} if parts else set()
        calls.extend(part for part in parts if part.keys not in known)
        return call

    def _calls_of(
        self, position: int, line: Line, message: Message, usage: Usage, time: float | None
    ) -> list[Call]:
        """The reply's call, after any other passes that its usage lists."""
        setup = self.setup_of(line, message.model or "", message.id or "", usage)
        calls = calls_of(usage, time, setup, self._fallbacks.get(message.id, ()))
        call = calls[-1]
        call.id = message.id or ""
        call.request_id = line.request_id or ""
        call.skill = line.attribution_skill or ""
        if not message.stop_reason:
            call.flags |= Flag.OUTPUT_AT_LEAST
        if message.diagnostics and (miss := message.diagnostics.cache_miss_reason):
            call.miss_reason = miss.type
            call.missed_tokens = miss.cache_missed_input_tokens
        line_id = line.uuid or f"{time or line.session_id}/{len(self._builder.calls)}"
        self._line_keys[position] = _identify(call, line, line_id, usage.prompt)
        if message.stop_reason == "refusal" and usage.is_empty:
            waive_refusal(call, message.stop_details.category if message.stop_details else None)
        for number, part in enumerate(calls[:-1]) if len(calls) > 1 else ():
            part.keys = part.seeks = (call_key(f"{call.id or line_id}/{number}", part.prompt),)
        return calls


def _identify(call: Call, line: Line, line_id: str, prompt: int) -> int:
    """Sets the call's keys and returns that of its line. Even a copy without ids keeps the uuid and time."""
    by_line = call_key(line_id, prompt + int(abs(call.time or 0)))
    by_session = claude_session_key(line.session_id, call.cache_read, prompt)
    by_request = (call_key(call.request_id, prompt),) if call.request_id else ()
    if call.id and (call.request_id or len(call.id) >= _SHORTEST_REAL_ID):
        call.seeks = (call_key(call.id, prompt),)
        call.keys = call.seeks + by_request + (by_line, by_session)
        return by_line
    by_short_id = (call_key(f"{call.id}{call.time}", prompt),) if call.id else ()
    call.seeks = by_request or (*by_short_id, by_line, _lasting_line_key(line, call.time, prompt))
    call.keys = tuple(dict.fromkeys((*call.seeks, by_line, by_session)))
    return by_line


def _lasting_line_key(line: Line, time: float | None, prompt: int) -> int:
    """A key of the line that does not depend on where in its file it stands."""
    return call_key(line.uuid or f"{line.session_id}/{time}", prompt + int(abs(time or 0)))


def _with_region(model: str, requested: str) -> str:
    """Bedrock answers with the plain name. Only the requested id shows the region, which sets the price."""
    region, maker, _ = requested.rpartition("/")[2].partition(_BEDROCK_MAKER)
    return f"{region}{maker}{model}" if maker and model.startswith("claude") else model
