"""One session's entries as a thread."""

from msgspec import Raw, json

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.calls import flag_gaps, identify, money, seconds, setup_of, uncached
from turnmeter.ingest.documents import parse
from turnmeter.ingest.editable import EditableThread
from turnmeter.ingest.formats.pi.records import SUBAGENT_RUN, Delegation, Entry, Message, Part, Usage
from turnmeter.ingest.hidden_usage import find_tier
from turnmeter.model.thread import Block, Call, Flag, Kind, Meter, Setup, Thread, Trait
from turnmeter.providers.blocks import content_block
from turnmeter.providers.shell import describe_command
from turnmeter.providers.tool_calls import name_call


class Session(EditableThread):
    """Entries are named by their position, since the first format gave them no ids."""

    def __init__(self, thread: Thread) -> None:
        super().__init__(thread)
        self._positions: dict[str | None, int] = {}
        self._parents: list[int] = []  # -1 at a root
        self._first_kept: dict[int, int] = {}  # by compaction
        self._tool_call_ids: dict[int, str] = {}  # by result
        self._prefix_by_name: dict[str, Block] = {}
        self._setup = Setup()
        self._effort = ""

    def read(self, entry: Entry) -> None:
        position = len(self._parents)
        is_root = entry.id and not entry.parent_id
        parent = self._positions.get(entry.parent_id, -1 if is_root else position - 1)
        self._parents.append(parent)
        if parent != position - 1:
            self.restate(self._context_at(parent))
        if entry.id:
            self._positions[entry.id] = position
        self._effort = entry.thinking_level or self._effort
        if entry.usage:
            setup = setup_of(entry.model, entry.provider) if entry.model else self._setup
            self._add_side_call(entry, entry.usage, setup, entry.kind or entry.type)
        if entry.message:
            self._read_message(entry, entry.message, position)
        elif entry.type == "session":
            thread = self.thread
            thread.id = thread.session = entry.id or thread.id
            thread.project = entry.cwd
            thread.started = seconds(entry.timestamp)
        elif entry.type in ("compaction", "branch_summary"):
            self._read_summary(entry, position)
        elif entry.type == "custom_message":
            self.begin(position)
            self._add_content(entry.content, "custom")
        elif (target := self._positions.get(entry.target_id, -1)) in self.context:
            self.begin(target)
            if entry.replacement:
                self._add_content(entry.replacement.content, "custom", self._tool_call_ids.get(target, ""))

    def _context_at(self, position: int) -> list[int]:
        """The path to an entry. Its latest compaction stands first, in place of all that it did not keep."""
        path: list[int] = []
        summary: list[int] = []
        earliest = 0
        while position >= earliest:
            if position not in self._first_kept:
                path.append(position)
            elif not summary:
                summary = [position]
                earliest = self._first_kept[position]
            position = self._parents[position]
        return summary + path[::-1]

    def _read_summary(self, entry: Entry, position: int) -> None:
        self.begin(position)
        self.add(Kind.SUMMARY, entry.summary)
        if entry.type == "compaction":
            kept = self._positions.get(entry.first_kept_entry_id, entry.first_kept_entry_index or position)
            self._first_kept[position] = max(kept, 0)
            self.note_compaction(tokens_before=entry.tokens_before)
            self.restate(self._context_at(position))

    def _read_message(self, entry: Entry, message: Message, position: int) -> None:
        if message.role == "system":
            self._read_system(message)
            return
        if message.role == "assistant":
            if self._add_step(entry, message).error:
                return  # an unfinished answer is not sent again
        elif message.usage:
            self._read_tool_usage(entry, message.usage, _session_files(message.details))
        self.begin(position)
        if message.tool_call_id:
            self._tool_call_ids[position] = message.tool_call_id
        if message.role != "bashExecution":
            self._add_content(message.content, message.role, message.tool_call_id, message.is_error)
        elif not message.exclude_from_context:
            name_call(self.add(Kind.TOOL_RESULT, message.output), "bash", describe_command(message.command))

    def _add_step(self, entry: Entry, message: Message) -> Call:
        self._setup = setup_of(message.response_model or message.model, message.provider, effort=self._effort)
        error = message.stop_reason if message.stop_reason in ("aborted", "error") else ""
        call = _call_of(message.usage or Usage(), entry, self._setup, error)
        call.id = message.response_id or ""
        call.start, call.end = seconds(message.timestamp), call.time
        # A fork copies entries with their times, and older files get ids when they are next opened.
        self.add_call(identify(call, f"pi:{call.start}:{call.time}", self.thread.id))
        # Older versions left the cache in Gemini's input. The keys stay those of the counts as logged.
        if message.usage and message.usage.total_tokens == call.input + call.output:
            call.input = uncached(call.input, call.cache_read)
        find_tier(call)
        return call

    def _read_tool_usage(self, entry: Entry, usage: Usage, session_files: list[str]) -> None:
        """A tool asked a model and does not say which, or it sums up subagents that have their own logs."""
        self._add_side_call(entry, usage, Setup(), "tool")
        if session_files and all(session_files):
            total = self.calls.pop()
            if self.calls:
                self.calls[-1].keys += total.keys  # which format 1 stored as a call
            for path in session_files:
                if run := SUBAGENT_RUN.search(path.replace("\\", "/")):
                    self.add_spawn(run[1], total.time)

    def _add_side_call(self, entry: Entry, usage: Usage, setup: Setup, purpose: str) -> None:
        call = _call_of(usage, entry, setup)
        call.purpose = purpose.replace("_", " ")
        call.flags |= Flag.SUMMED if purpose == "tool" else 0
        self.add_call(identify(call, f"pi:{purpose}:{call.time}", self.thread.id))

    def _add_content(
        self, content: list[Part] | str | None, role: str, tool_call_id: str = "", failed: bool = False
    ) -> None:
        for part in [Part(text=Raw(json.encode(content)))] if isinstance(content, str) else content or ():
            if part.type == "toolCall":
                self.add_tool_call(part.name, part.id, part.arguments)
            elif part.type == "thinking":
                self.add(Kind.THINKING, part.thinking, Trait.GENERATED)
            elif part.type == "image":
                self.add_image(part.data, tool_call_id=tool_call_id)
            elif tool_call_id:
                self.add_tool_result(tool_call_id, part.text, failed)
            elif role == "assistant":
                self.add(Kind.TEXT, part.text, Trait.GENERATED)
            elif role == "user":
                self.add_prompt(part.text)
            else:
                self.add(Kind.REMINDER, part.text)

    def _read_system(self, message: Message) -> None:
        """Each system message changes the named sections and tools of those before it."""
        prefix = self._prefix_by_name
        for tool in message.tools_removed or ():
            prefix.pop(f"tool {tool.get('name')}", None)
        for tool in message.tools_added or ():
            name = str(tool.get("name"))
            prefix[f"tool {name}"] = content_block(Kind.TOOL_DEFINITION, 0, tool, tool=name)
        if content := message.content:
            texts = content if isinstance(content, str) else [part.text for part in content if part.text]
            prefix[f"text {len(self._parents)}"] = content_block(Kind.SYSTEM, 0, texts)
        for name, text in (message.sections or {}).items():
            if text is None:
                prefix.pop(f"section {name}", None)
            else:
                prefix[f"section {name}"] = content_block(Kind.SYSTEM, 0, text, target=name[:100])
        self.set_prefix(list(prefix.values()))


def _session_files(details: Raw) -> list[str]:
    try:
        return [child.session_file for child in parse(details, Delegation).results]
    except TurnmeterError:  # each tool has details of its own
        return []


def _call_of(usage: Usage, entry: Entry, setup: Setup, error: str = "") -> Call:
    call = Call(
        seconds(entry.timestamp), setup, usage.input, usage.cache_write, usage.cache_read, usage.output
    )
    call.long_write = min(usage.long_write or 0, usage.cache_write)
    call.reasoning = usage.reasoning
    call.meters = {Meter.IMAGE_OUTPUT: usage.image_output} if usage.image_output else None
    call.recorded_cost = money(usage.cost.total) if usage.cost else None
    call.error = error
    return flag_gaps(call, lifetimes_given=usage.long_write is not None)
