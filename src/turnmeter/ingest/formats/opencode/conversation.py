"""One OpenCode session's messages as a thread."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Final

from msgspec.structs import replace

from turnmeter.ingest.calls import (
    flag_gaps,
    identify,
    money,
    seconds,
    setup_of,
    tier_of,
    uncached,
    version_numbers,
)
from turnmeter.ingest.editable import EditableThread
from turnmeter.ingest.formats.opencode.records import Message, Part, Session, Time, Tokens, ToolState
from turnmeter.model.thread import Block, Call, Depth, Kind, Setup, StatedRates, Thread, Trait
from turnmeter.providers.blocks import call_key

_TIER_IN_ID: Final = re.compile(r"-(?:fast|ultrafast|flex)$")
_LAST_WITH_CACHE_IN_INPUT: Final = (1, 0, 61)
_LOGS_TOTALS_SINCE: Final = (1, 2)
_CHAT_GATEWAYS: Final = ("openrouter", "github-copilot")  # they serve Claude through Chat Completions
_INJECTED: Final = {"synthetic": Kind.REMINDER, "system": Kind.REMINDER, "skill": Kind.INSTRUCTIONS}


def thread_of(session: Session, root: str, messages: Iterable[Message]) -> Thread:
    directory = session.location.directory if session.location else session.directory
    # A fork's messages keep their old times, so only the session's own time shows which came first.
    thread = Thread(session.id, "opencode", root, Depth.LOG, seconds(session.time.created), directory)
    if session.parent:
        thread.parent, thread.subagent = session.parent, "subagent"
        thread.subagent_id = session.id
    conversation = _Conversation(thread, session.version)
    for message in messages:
        conversation.read(message)
    if session.tokens and not session.fork:
        conversation.add_title_call(session.tokens, session.cost)
    return conversation.finish()


class _Conversation(EditableThread):
    def __init__(self, thread: Thread, version: str) -> None:
        super().__init__(thread)
        self._setup = Setup(version=version)
        self._compaction = Part()  # the request for the next one
        self._pruned: list[tuple[float, Block]] = []

    def finish(self) -> Thread:
        starts = list(accumulate((call.start or 0 for call in self.calls), max))
        for time, block in self._pruned:
            leaves = max(bisect_left(starts, time), block.enters)
            block.leaves = leaves if block.leaves is None else min(leaves, block.leaves)
        return super().finish()

    def add_title_call(self, totals: Tokens, cost: float | None) -> None:
        """What a session's totals hold beyond its messages. A small, unnamed model wrote the title."""
        title = _call_of(totals, Setup(version=self._setup.version))
        for name in ("input", "cache_write", "cache_read", "output"):
            setattr(title, name, getattr(title, name) - sum(getattr(call, name) for call in self.calls))
        first = next((call for call in self.calls if call.is_step), None)
        is_possible = min(title.input, title.cache_write, title.cache_read, title.output) >= 0
        # It is sent no tools, so anything as large as a step is a message that was deleted.
        if not (first and is_possible and title.prompt in range(1, first.prompt)):
            return
        title.time = first.start
        title.purpose = "title"
        title.reasoning = None
        paid = (money(cost) or 0) - sum(call.recorded_cost or 0 for call in self.calls)
        if paid > 0:
            rate = round(paid / (title.prompt + title.output))
            title.setup = replace(title.setup, rates=StatedRates(rate, rate, rate, rate, rate))
        title.keys = title.seeks = (call_key(f"opencode:{self.thread.id}:title", 0),)
        self.add_call(title)

    def read(self, message: Message) -> None:
        role = message.role or message.type
        if self.thread.subagent and message.agent and not self.calls:
            self.thread.subagent = message.agent
        if role == "compaction" or (role == "assistant" and bytes(message.summary) == b"true"):
            self._read_compaction(message)
        elif role == "assistant":
            self._read_answer(message)
        elif role == "user":
            self.begin(message.id)
            for part in message.parts or [Part("text", message.text), *(message.files or ())]:
                self._read_user_part(part)
        elif role in _INJECTED:
            self.begin(message.id)
            self.add(_INJECTED[role], message.text)
        elif role == "shell":
            self.begin(message.id)
            self.add(Kind.TOOL_RESULT, message.output, tool="shell")

    def _read_user_part(self, part: Part) -> None:
        if part.type == "compaction":
            self._compaction = part
        elif part.mime:
            self._add_file(part)
        elif part.synthetic:
            self.add(Kind.REMINDER, part.text)
        elif part.text and not part.ignored:
            self.add_prompt(part.text)

    def _read_answer(self, message: Message) -> None:
        """Older messages hold several steps but only the last usage. Each step ends with its own."""
        parts = message.parts or message.content or []
        for step, own in enumerate(_steps_of(parts)):
            billed = next((part for part in own if part.tokens), None)
            self._add_call(message, billed or message, own, step)
            self.begin(f"{message.id}/{step}" if step else message.id)
            for part in own:
                if part.state:
                    self.add_tool_call(
                        part.tool or part.name or "", part.call_id or part.id, part.state.input
                    )
                elif part.type in ("text", "reasoning"):
                    self.add(Kind.TEXT if part.type == "text" else Kind.THINKING, part.text, Trait.GENERATED)
            for part in own:
                if part.state:
                    self._add_result(part.call_id or part.id, part.state)

    def _read_compaction(self, message: Message) -> None:
        self._add_call(message, message, message.parts, 0, "compaction")
        texts = [part.text for part in message.parts if part.type == "text"]
        if message.error or not (texts or message.status == "completed"):
            return
        asked = self._compaction
        self._compaction = Part()
        kept = self.since(asked.tail_start_id or str((message.metadata or {}).get("keepID")))
        before = next((call.prompt for call in reversed(self.calls) if call.is_step), None)
        self.note_compaction(message.reason or ("auto" if asked.auto else "manual"), before)
        self.begin(message.id)
        for text in texts or [message.summary]:
            self.add(Kind.SUMMARY, text)
        self.restate([message.id, *kept])

    def _add_call(
        self, message: Message, billed: Message | Part, parts: list[Part], step: int, purpose: str = ""
    ) -> None:
        version, model = self._setup.version, message.model
        if message.model_id:
            self._setup = setup_of(message.model_id, message.provider, version, message.variant or "")
        elif model:
            self._setup = setup_of(model.id, model.provider, version, model.variant or "")
        call = _call_of(billed.tokens or Tokens(), self._setup)
        call.error = (message.error.name or message.error.type or "error") if message.error else ""
        if not (call.prompt or call.output or call.error or isinstance(billed, Part)):
            return  # still running, or made by the client
        call.purpose = purpose
        call.recorded_cost = money(billed.cost)
        if native := message.native:
            call.id = native.response_id if isinstance(native.response_id, str) else ""
            call.setup = _as_served(call.setup, native.service_tier)
        tools = [part for part in parts if part.state]
        times = [time for part in parts if (time := seconds(_start_of(part)))]
        created = seconds(message.time.created)
        call.time = times[0] if times else created
        call.start = call.time if step else created
        # A message is completed only when its tools are, so the answer ends where the last one starts.
        call.end = max(times, default=None) if tools else seconds(message.time.completed)
        # A fork gives each message a new id. Its time and its counts stay.
        identity = f"opencode:{created}:{step}:{self._setup.model}:{call.cache_read}"
        first_tool = (tools[0].call_id or tools[0].id) if tools else ""
        self.add_call(identify(flag_gaps(call), f"{identity}:{first_tool}", self.thread.id))
        if billed.tokens and billed.tokens.total is None:
            _correct_early_counts(call)  # after the keys, which stay those of the counts as logged

    def _add_result(self, tool_call_id: str, state: ToolState) -> None:
        first = len(self.history)
        child = state.metadata and (state.metadata.session_v1 or state.metadata.session_v2)
        if isinstance(child, str) and self.tool_call(tool_call_id).tool in ("task", "subagent"):
            self.add_spawn(child, self.calls[-1].time if self.calls else None)
        if state.output or state.error:
            self.add_tool_result(tool_call_id, state.output or state.error, failed=bool(state.error))
        for part in state.content or state.attachments or ():
            if part.mime:
                self._add_file(part, tool_call_id)
            else:
                self.add_tool_result(tool_call_id, part.text)
        if state.time and (pruned_at := seconds(state.time.compacted)):
            self._pruned += [(pruned_at, block) for block in self.history[first:]]

    def _add_file(self, part: Part, tool_call_id: str = "") -> None:
        """A text file's content follows in a part of its own."""
        if part.mime.startswith("image/"):
            self.add_image(part.url or part.uri or part.data, tool_call_id=tool_call_id)
        elif part.mime == "application/pdf":
            self.add_unseen(Kind.DOCUMENT)


def _steps_of(parts: list[Part]) -> list[list[Part]]:
    """Each step ends with a part that has usage. What follows the last such part belongs to its step."""
    ends = [index + 1 for index, part in enumerate(parts) if part.tokens]
    bounds = [0, *ends[:-1], len(parts)]
    return [parts[start:end] for start, end in pairwise(bounds)]


def _call_of(tokens: Tokens, setup: Setup) -> Call:
    call = Call(None, setup, tokens.input, tokens.cache.write, tokens.cache.read, tokens.output)
    call.reasoning = tokens.reasoning
    if tokens.total != call.prompt + call.output:  # else an early version, whose output includes reasoning
        call.output += tokens.reasoning
    return call


def _correct_early_counts(call: Call) -> None:
    """Early versions logged each provider's counts as they came, so most of them overlap."""
    setup, version = call.setup, version_numbers(call.setup.version)
    is_release = any(version[:3])  # previews are all 0.0.0
    if not is_release or version >= _LOGS_TOTALS_SINCE:
        return
    if setup.provider == "openai":
        call.output -= call.reasoning or 0
    is_anthropics_api = setup.provider == "anthropic" and setup.platform not in _CHAT_GATEWAYS
    if version <= _LAST_WITH_CACHE_IN_INPUT and not is_anthropics_api:
        call.input = uncached(call.input, call.cache_read)


def _as_served(setup: Setup, tier: object) -> Setup:
    """A model id such as `gpt-5.5-fast` only asks for a tier, and the provider may serve another."""
    if not isinstance(tier, str):
        return setup
    model = _TIER_IN_ID.sub("", setup.model) if setup.provider == "openai" else setup.model
    return replace(setup, model=model, tier=tier_of(tier))


def _start_of(part: Part) -> float | None:
    time = part.time or (part.state.time if part.state else None) or Time()
    return time.start or time.created
