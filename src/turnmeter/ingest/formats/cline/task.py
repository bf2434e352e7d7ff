"""A task of Cline or Roo. `ui_messages.json` has the calls, and a file beside it the content."""

import re
from bisect import bisect_right
from pathlib import Path
from typing import Final

from msgspec import Raw, json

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
from turnmeter.ingest.documents import (
    ABSENT,
    CamelFields,
    Fields,
    companion,
    parse,
    parse_record,
    parse_records,
)
from turnmeter.ingest.editable import EditableThread
from turnmeter.ingest.formats.cline.counts import LoggedCall, correct_counts
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Count, Depth, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.shell import Action, describe_command
from turnmeter.providers.tool_calls import action_of, name_call

# Entries with usage, and the purpose of those that add up several requests.
_PURPOSES: Final = {"api_req_started": "", "deleted_api_reqs": "undone", "subagent_usage": "subagents"}
# Without native tool calls, a result is text under a heading: [read_file for 'a.py'] Result:
_RESULT: Final = re.compile(r"\[([a-z_]{1,50})(?: for '(.{0,2000}?)')?[^\n]{0,200}?\] Result:", re.DOTALL)
_PROJECT: Final = re.compile(r"# Current (?:Working|Workspace) Directory \(([^\n]{1,500})\) Files")
_MODEL: Final = re.compile(r"<model>([^<\s]{1,200})</model>")


class _ModelInfo(CamelFields):
    model_id: str = ""
    provider_id: str = ""


class _Condensed(CamelFields):
    cost: Dollars | None = None
    prev_context_tokens: float | None = None
    summary: Raw = ABSENT


class _Entry(CamelFields):
    ts: Milliseconds = 0
    say: str | None = None
    text: str | None = None
    model_info: _ModelInfo | None = None
    conversation_history_index: int | None = None
    conversation_history_deleted_range: tuple[int, int] | None = None
    context_condense: _Condensed | None = None


class _Usage(CamelFields):
    tokens_in: Count | None = None
    tokens_out: Count | None = None
    cache_writes: Count | None = None
    cache_reads: Count | None = None
    cost: Dollars | None = None
    cancel_reason: str | None = None
    api_protocol: str | None = None  # only Roo has it

    @property
    def cached(self) -> int:
        return (self.cache_writes or 0) + (self.cache_reads or 0)


class _Source(Fields):
    data: str = ""


class _Part(Fields):
    type: str = "text"
    text: str = ""
    thinking: Raw = ABSENT
    source: _Source | None = None
    id: str = ""
    name: str = ""
    input: Raw = ABSENT
    tool_use_id: str = ""
    content: "list[_Part] | str | None" = None
    is_error: bool = False


class _Message(Fields, rename={"is_summary": "isSummary"}):
    role: str = "assistant"  # Roo's reasoning items have none
    content: list[_Part] | str | None = None
    ts: Milliseconds | None = None
    is_summary: bool = False


class _ModelUse(Fields):
    ts: Milliseconds = 0
    model_id: str = ""
    model_provider_id: str = ""


class _Metadata(Fields):
    model_usage: list[_ModelUse] = []


def read_task(log: Log) -> Thread:
    folder = Path(log.path).absolute().parent
    entries = list(parse_records(log, parse(log.content(), list[Raw]), _Entry, "entry"))
    usages = _usages_of(log, entries)
    is_roo = "roo-c" in folder.parent.parent.name or any(usage.api_protocol for usage in usages.values())
    # Since late 2025 Roo's `tokensIn` includes the cache. Before, Anthropic's left it out.
    net = {usage.api_protocol for usage in usages.values() if usage.cached > (usage.tokens_in or 0)}
    started = seconds(entries[0].ts) if entries else None
    task = _Task(
        Thread(folder.name, "roo" if is_roo else "cline", folder.name, Depth.LOG, started),
        companion(log, folder / "api_conversation_history.json", list[_Message]) or [],
        (companion(log, folder / "task_metadata.json", _Metadata) or _Metadata()).model_usage,
    )
    for index, entry in enumerate(entries):
        if usage := usages.get(index):
            task.read_request(entry, usage, is_gross=is_roo and usage.api_protocol not in net)
        elif entry.context_condense:
            task.read_compaction(entry, entry.context_condense)
    return task.finish()


def _usages_of(log: Log, entries: list[_Entry]) -> dict[int, _Usage]:
    """By the index of each request's entry. The first versions gave its usage in a second entry."""
    usages: dict[int, _Usage] = {}
    latest_request = None
    for index, entry in enumerate(entries):
        if entry.say == "api_req_started":
            latest_request = index
        if entry.say in _PURPOSES:
            if usage := parse_record(log, entry.text or "{}", _Usage, entry.say):
                usages[index] = usage
        elif entry.say == "api_req_finished" and entry.text and latest_request is not None:
            usage = parse_record(log, entry.text, _Usage, entry.say)
            if usage and usage.tokens_in is not None:
                usages[latest_request] = usage
    return usages


class _Task(EditableThread):
    def __init__(self, thread: Thread, messages: list[_Message], models: list[_ModelUse]) -> None:
        super().__init__(thread)
        self._messages = messages
        self._models = models
        self._added = 0  # how many of the messages are in the thread
        self._deleted: tuple[int, int] | None = None
        self._setup = Setup()
        self._provider = ""
        self._logged: list[LoggedCall] = []

    def finish(self) -> Thread:
        correct_counts(self._logged)  # after the keys are made, which must not change with a price
        return super().finish()

    def read_request(self, entry: _Entry, usage: _Usage, is_gross: bool) -> None:
        purpose = _PURPOSES[entry.say or ""]
        if not purpose:
            self._add_prompt_of(entry)
        if model := entry.model_info or self._model_at(entry.ts):
            self._setup = setup_of(model.model_id, model.provider_id)
            self._provider = model.provider_id
        time = seconds(entry.ts)
        fresh = uncached(usage.tokens_in or 0, usage.cached if is_gross else 0)
        call = Call(time, self._setup, fresh, usage.cache_writes or 0, usage.cache_reads or 0, start=time)
        call.output = usage.tokens_out or 0
        call.recorded_cost = money(usage.cost)
        call.error = usage.cancel_reason or ""
        call.purpose = purpose
        call.flags = Flag.PART | Flag.SUMMED if purpose else 0
        if call.prompt or call.output or call.error:  # else it is still running
            self.add_call(identify(flag_gaps(call), f"cline:{entry.ts}:{call.cache_read}"))
            self._logged.append(LoggedCall(call, self._provider, is_disjoint=self.thread.agent == "roo"))

    def _model_at(self, time: Milliseconds) -> _ModelInfo | None:
        """A change of model is noted just before the request that makes it."""
        if not self._models:
            return None
        changes_so_far = bisect_right(self._models, time, key=lambda use: use.ts)
        used = self._models[max(changes_so_far - 1, 0)]
        return _ModelInfo(used.model_id, used.model_provider_id)

    def read_compaction(self, entry: _Entry, condensed: _Condensed) -> None:
        """Roo gives what the summary cost, but not its tokens."""
        call = Call(seconds(entry.ts), self._setup, purpose="compaction", recorded_cost=money(condensed.cost))
        self._add_prompt_of(entry)
        self.add_call(identify(flag_gaps(call), f"cline:{entry.ts}:compaction"))
        self.compact(tokens_before=int(condensed.prev_context_tokens or 0) or None)
        self.begin(object())
        self.add(Kind.SUMMARY, condensed.summary)

    def _add_prompt_of(self, entry: _Entry) -> None:
        """An entry is written just before the user's message that its request sends."""
        index = entry.conversation_history_index
        answered = not self.calls
        while self._added < len(self._messages):
            message = self._messages[self._added]
            if message.role == "assistant" and not message.is_summary:
                if index is not None:
                    is_later = self._added > index
                else:
                    is_later = message.ts > entry.ts if message.ts else answered
                if is_later:
                    break
                answered = True
            self.begin(self._added)
            if not message.is_summary:
                self._add_content(message.content, message.role == "assistant")
            self._added += 1
        if (deleted := entry.conversation_history_deleted_range) and deleted != self._deleted:
            self._deleted = deleted
            self.drop(range(max(deleted[0], 0), min(deleted[1] + 1, self._added)))
            self.note_compaction("truncation")

    def _add_content(
        self, content: list[_Part] | str | None, is_answer: bool, asked: _Part | None = None
    ) -> None:
        heading = None
        for part in [_Part(text=content)] if isinstance(content, str) else content or ():
            if part.type == "tool_use":
                self.add_tool_call(part.name, part.id, part.input)
            elif part.type == "tool_result":
                self._add_content(part.content, False, part)
            elif part.type == "image":
                self.add_image(
                    (part.source or _Source()).data, tool_call_id=asked.tool_use_id if asked else ""
                )
            elif asked:
                self.add_tool_result(asked.tool_use_id, part.text, asked.is_error)
            elif is_answer:
                kind = Kind.TEXT if part.type == "text" else Kind.THINKING
                self.add(kind, part.thinking or part.text, Trait.GENERATED)
            elif part.text.startswith("<environment_details>"):
                self._read_environment(part.text)
            elif heading := _RESULT.match(part.text) or heading:
                tool = heading[1]
                name_call(self.add(Kind.TOOL_RESULT, part.text), tool, _describe(tool, heading[2] or ""))
            else:
                self.add_prompt(part.text)

    def _read_environment(self, text: str) -> None:
        self.add(Kind.REMINDER, text, target="environment_details")
        if not self.thread.project and (project := _PROJECT.search(text)):
            self.thread.project = project[1]
        if model := _MODEL.search(text):
            self._setup = setup_of(model[1])


def _describe(tool: str, subject: str) -> Action:
    """Only a file tool's subject is a path. Others quote a command, a pattern or a question."""
    if tool in ("read_file", "write_to_file", "replace_in_file", "apply_diff", "insert_content"):
        return action_of("read" if tool == "read_file" else "edit", json.encode({"path": subject}))
    return describe_command(subject) if tool == "execute_command" else Action()
