"""One OpenCode session's messages as a thread."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Final

from turnmeter.ingest.calls import flag_gaps, identify, money, seconds, setup_of
from turnmeter.ingest.editable import EditableThread
from turnmeter.ingest.formats.opencode.records import Message, Part, Session, Time, Tokens, ToolState
from turnmeter.model.thread import Block, Call, Depth, Kind, Setup, Thread, Trait

_INJECTED: Final = {"synthetic": Kind.REMINDER, "system": Kind.REMINDER, "skill": Kind.INSTRUCTIONS}


def thread_of(session: Session, root: str, messages: Iterable[Message]) -> Thread:
    directory = session.location.directory if session.location else session.directory
    # A fork's messages keep their old times, so only the session's own time shows which came first.
    thread = Thread(session.id, "opencode", root, Depth.LOG, seconds(session.time.created), directory)
    if session.parent:
        thread.parent, thread.subagent = session.parent, "subagent"
    conversation = _Conversation(thread, session.version)
    for message in messages:
        conversation.read(message)
    return conversation.finish()


class _Conversation(EditableThread):
    def __init__(self, thread: Thread, version: str) -> None:
        super().__init__(thread)
        self._setup = Setup(version=version)
        self._compaction = Part()  # the request for the next one
        self._pruned: list[tuple[float, Block]] = []

    def finish(self) -> Thread:
        starts = [call.start or 0 for call in self.calls]
        for time, block in self._pruned:
            leaves = max(bisect_left(starts, time), block.enters)
            block.leaves = leaves if block.leaves is None else min(leaves, block.leaves)
        return super().finish()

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
        ends = [index + 1 for index, part in enumerate(parts) if part.tokens]
        starts = [0, *ends[:-1]]
        for step, (start, end) in enumerate(zip(starts, [*starts[1:], len(parts)], strict=True)):
            own = parts[start:end]
            self._add_call(message, parts[ends[step] - 1] if ends else message, own, step)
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
        asked, self._compaction = self._compaction, Part()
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
        call.purpose, call.recorded_cost = purpose, money(billed.cost)
        tools = [part for part in parts if part.state]
        times = [time for part in parts if (time := seconds(_start_of(part)))]
        created = seconds(message.time.created)
        call.time = times[0] if times else created
        call.start = call.time if step else created
        # A message is completed only when its tools are, so the answer ends where the last one starts.
        call.end = max(times, default=None) if tools else seconds(message.time.completed)
        # A fork gives each message a new id. Its time and its counts stay.
        identity = f"opencode:{created}:{step}:{call.setup.model}:{call.cache_read}"
        first_tool = (tools[0].call_id or tools[0].id) if tools else ""
        self.add_call(identify(flag_gaps(call), f"{identity}:{first_tool}", self.thread.id))

    def _add_result(self, tool_call_id: str, state: ToolState) -> None:
        first = len(self.history)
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


def _call_of(tokens: Tokens, setup: Setup) -> Call:
    call = Call(None, setup, tokens.input, tokens.cache.write, tokens.cache.read, tokens.output)
    call.reasoning = tokens.reasoning
    if tokens.total != call.prompt + call.output:  # else an early version, whose output includes reasoning
        call.output += tokens.reasoning
    return call


def _start_of(part: Part) -> float | None:
    time = part.time or (part.state.time if part.state else None) or Time()
    return time.start or time.created
