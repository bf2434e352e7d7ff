"""`Transcript`: builds each request from an append-only history, under a policy."""

from collections.abc import Callable, Iterable
from os import PathLike
from typing import Any, Final, Self

from msgspec.structs import replace

from turnmeter.agent.frames import Source
from turnmeter.agent.notes import Notes
from turnmeter.agent.screen import Screen
from turnmeter.agent.spill import Spill
from turnmeter.agent.tools import Tool, ToolCall
from turnmeter.agent.transcript.api import Reply
from turnmeter.agent.transcript.content import Content
from turnmeter.agent.transcript.context_policy import ContextPolicy
from turnmeter.agent.transcript.enforcing import PolicySource, api_for, policy_of
from turnmeter.agent.transcript.history import Entry, History, Part
from turnmeter.agent.transcript.keep_alive import KeepAlive
from turnmeter.agent.transcript.prefix import CacheWarning, PrefixChecker
from turnmeter.agent.transcript.saving import SavedTranscript
from turnmeter.agent.transcript.stored import StoredEntry, plain_reply, stored_entries
from turnmeter.capture import recorder
from turnmeter.capture.budget import BudgetExceeded
from turnmeter.errors import TurnmeterError
from turnmeter.policy import clearing
from turnmeter.policy.lean_start import is_named
from turnmeter.providers.wire import MALFORMED, Json

__all__ = ["CacheWarning", "Transcript"]

SUMMARISE: Final = (
    "This history is about to be replaced by a summary. Write that summary now, and call no tool. "
    "Give the task in full, what is done, what you found, with exact names and figures, and what comes next."
)
_UNFINISHED: Final = ("tool_use", "pause_turn", "compaction")


class Transcript:
    """One conversation with a model of Anthropic or OpenAI.

        transcript.user("Which order is late?")
        while transcript.unfinished:
            for call in transcript.add(client.messages.create(**transcript.request())):
                transcript.run(call)

    `history` is a file that `save` wrote, or a list of messages as the API spells them.
    Other keywords are parameters of every request. `system`, `tools` and `parameters` may be changed
    between requests, and a `CacheWarning` then says what that loses.
    """

    def __init__(
        self,
        model: str,
        *,
        system: str | list[Any] = "",
        tools: Iterable[object] = (),
        policy: PolicySource = None,
        programmatic: bool = False,
        notes: str | PathLike[str] | None = None,
        platform: str = "",
        keep_warm_with: Any = None,
        history: str | PathLike[str] | Iterable[Any] = (),
        **parameters: Any,
    ) -> None:
        policy = policy_of(policy)
        self.api = api_for(model, platform, replace(policy, programmatic=programmatic or policy.programmatic))
        self.model, self.policy = self.api.setup.model, self.api.policy
        self.system, self.parameters = system, parameters
        self.text = self.stop = ""  # of the last reply
        self.unfinished = False  # whether the model has more to say
        self._history = History(self.model)
        self._content = Content(self.api, self._history)
        self._context_policy = ContextPolicy(self.api, self._history, self._content)
        self._prefix = PrefixChecker(self.api)
        self._notes = Notes(notes) if notes else None
        self._spill = Spill(policy, self._history.tokens_of) if policy.cap_results else None
        self._keep_alive = KeepAlive(self.api, keep_warm_with) if policy.keep_alive else None
        self._calls: dict[str, ToolCall] = {}
        self._failed_toolsets: set[str] = set()
        self._asked: Json | None = None  # the request that awaits its reply
        self._summarising = False
        self._notes_are_due = True
        self.tools = tools
        self._start_over()
        if isinstance(history, str | PathLike):
            self._restore(SavedTranscript.read(history))
        else:
            self._load_messages(history)

    @property
    def tools(self) -> tuple[Tool, ...]:
        """In the order of their names, however they were given."""
        return self._tools

    @tools.setter
    def tools(self, tools: Iterable[object]) -> None:
        own = [helper.tool for helper in (self._notes, self._spill) if helper]
        given = [tool for tool in map(Tool.of, tools) if not is_named(tool.name, self.policy.remove_tools)]
        named: dict[str, Tool] = {}
        for tool in (*given, *own):
            if named.setdefault(tool.name, tool) is not tool:
                raise TurnmeterError(f"two tools are named '{tool.name}'")
        self._tools = tuple(named[name] for name in sorted(named))

    @property
    def calls(self) -> list[ToolCall]:
        """Those that still need a result."""
        return list(self._calls.values())

    @property
    def tokens(self) -> int:
        """The size of the context: the provider's last count, and an estimate of what changed since."""
        return self._history.size

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of the history as the API spells it, without the system prompt and cache markers."""
        return list(map(_copied, self.api.messages(self._history.entries)))

    def user(self, content: Any) -> None:
        """Adds a prompt: text, an image, a content block, or a list of these.

        It takes the place of a reply whose calls wait for approval, if none of them has a result.
        """
        if not (parts := self._parts(content)):
            raise TurnmeterError("a prompt cannot be empty")
        if any(call.needs_approval for call in self.calls) and self._history.entries[-1].kind == "reply":
            self._history.withdraw_reply()
            self._calls.clear()
        self._require_results()
        if self._history.entries and not self._history.entries[-1].is_read:
            raise TurnmeterError("the model's program is waiting for its results: send them first")
        if not self.unfinished and self._context_policy.restarts():
            self._start_over()
        self._show_notes()
        self._append(Entry("prompt", parts))
        self.unfinished = True

    def request(self) -> dict[str, Any]:
        """Keyword arguments for `messages.create` or `responses.create`. Ask again to try again."""
        self._require_results()
        if not self.unfinished:
            raise TurnmeterError("there is nothing to answer: add a prompt with user()")
        preamble = self._preamble()
        self._prefix.check(preamble, self._context_policy.refuses_edits)
        if self._history.entries[-1].is_read:
            self._show_notes()
        self._context_policy.edit()
        self._summarising = self._context_policy.wants_summary()
        entries = self._history.entries
        question = [Entry("prompt", [self._content.text(SUMMARISE)])] * self._summarising
        self._asked = self.api.request(preamble, entries + question, has_notes=bool(self._notes))
        self._context_policy.counters.last_sent = recorder.now()
        if self._keep_alive:
            self._keep_alive.stop()
        copy: dict[str, Any] = _copied(self._asked)
        return copy

    def add(self, response: Any) -> list[ToolCall]:
        """Takes the SDK's reply, or a stream's final one. Returns the calls that need a result."""
        if self._asked is None:
            raise TurnmeterError("this reply answers no request(), or was added already")
        reply = self._read(response)
        asked = self._asked
        self._asked = None
        self._prefix.answered(reply)
        if self._summarising:
            self._take_summary(reply)
            return []
        if self._keep_alive and not reply.compacted:
            self._keep_alive.start(asked, self._context_policy.counters.last_sent or 0)
        self._take_reply(reply)
        if reply.stop != "tool_use":  # their arguments may be cut off
            for call in reply.calls:
                self.result(call, f"Not run: the reply ended early ({reply.stop}).", error=True)
        return self.calls

    def result(self, call: ToolCall | str, content: Any, *, error: bool = False) -> None:
        """Answers a call, or its id, with what a prompt may hold, or with any value as JSON."""
        waiting = self._waiting(call)
        parts = self._parts(content) or [self._content.text("(empty)")]
        if waiting.by_program and not all("text" in part.block for part in parts):
            parts, error = [self._content.text("A program can only be given text.")], True
        elif self._spill and not waiting.by_program and waiting.name != self._spill.tool.name:
            text = "\n".join(part.block["text"] for part in parts if "text" in part.block)
            if (capped := self._spill.capped(text)) is not text:
                parts = [self._content.text(capped), *(part for part in parts if "text" not in part.block)]
        self._append(Entry("result", parts, waiting, error))
        del self._calls[waiting.id]
        if error and waiting.toolset:
            self._failed_toolsets.add(waiting.toolset)

    def acknowledge(self, call: ToolCall | str) -> None:
        """Agrees to a call despite its `safety_checks`. It can then run, and its result tells OpenAI so."""
        waiting = self._waiting(call)
        self._calls[waiting.id] = waiting._replace(acknowledged=bool(waiting.safety_checks))

    def run(self, call: ToolCall) -> None:
        """Answers a call with its function's result, or with the exception that it raised."""
        if (tool := self._tool_of(call)) and tool.is_async:
            raise TurnmeterError(f"'{call.name}' is async: await it yourself, and pass its value to result()")
        content, failed = self.outcome_of(call)
        self.result(call, content, error=failed)

    def outcome_of(self, call: ToolCall) -> tuple[Any, bool]:
        """What a call's function gives, and whether that is an error. It changes nothing here."""
        if self._calls.get(call.id, call).needs_approval:
            raise TurnmeterError(
                "OpenAI flagged this call: read its safety_checks, and acknowledge() it to run it"
            )
        tool = self._tool_of(call)
        if tool is None:
            return f"There is no tool named '{call.name}'.", True
        if tool.run is None:
            raise TurnmeterError(f"'{tool.name}' has no function: use turnmeter.Tool(function, definition)")
        if call.toolset in self._failed_toolsets:
            return f"Not executed: an earlier {call.toolset} action in this turn failed.", True
        try:
            return tool.run(call), False
        except Exception as error:
            return self.failure(error)

    def _tool_of(self, call: ToolCall) -> Tool | None:
        return next((tool for tool in self._tools if tool.name == (call.toolset or call.name)), None)

    @staticmethod
    def failure(error: Exception) -> tuple[str, bool]:
        """An exception as a result for the model. A budget that has run out stops the loop instead."""
        if isinstance(error, BudgetExceeded):
            raise error
        return f"{type(error).__name__}: {error}", True

    def screen(self, capture: Callable[[], Source] | None, **options: Any) -> Screen:
        """A `Screen` for this model, with the policy's frame size and detail."""
        chosen = {"size": self.policy.frame, "detail": self.policy.detail}
        options |= {name: value for name, value in chosen.items() if value}
        return Screen(capture, self.model, platform=self.api.setup.platform, **options)

    def keep_warm(self) -> None:
        """Sends a keep-alive call if one is due. A background thread does the same."""
        if self._keep_alive:
            self._keep_alive.renew_if_due()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the conversation to a file that only its owner can read. `history=path` goes on from it."""
        SavedTranscript(
            model=self.model,
            entries=self._history.entries,
            seen=self._history.seen,
            context=self._history.context,
            counters=self._context_policy.counters,
            prefix=self._prefix.last,
            api=self.api.saved(),
            spilled=self._spill.saved() if self._spill else [],
            calls=self.calls,
            failed_toolsets=self._failed_toolsets,
            text=self.text,
            stop=self.stop,
            unfinished=self.unfinished,
            notes_are_due=self._notes_are_due,
        ).write(path)

    def close(self) -> None:
        """Ends keep-alive calls, and deletes spilled results."""
        if self._keep_alive:
            self._keep_alive.stop()
        if self._spill:
            self._spill.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _restore(self, saved: SavedTranscript) -> None:
        if saved.model != self.model:
            raise TurnmeterError(
                f"this transcript was saved for {saved.model}: open it with that model, "
                f"and give its .messages as the history of {self.model}"
            )
        self._history.entries = saved.entries
        self._history.seen = saved.seen
        self._history.context = saved.context
        self._context_policy.counters = saved.counters
        self._prefix.last = saved.prefix
        self.api.restore(saved.api)
        if self._spill:
            self._spill.restore(saved.spilled)
        self._calls = {call.id: call for call in saved.calls}
        self._failed_toolsets = saved.failed_toolsets
        self.text = saved.text
        self.stop = saved.stop
        self.unfinished = saved.unfinished
        self._notes_are_due = saved.notes_are_due

    def _load_messages(self, messages: Iterable[Any]) -> None:
        try:
            entries = stored_entries(messages, self.api.spelling)
            last_reply = next((entry for entry in reversed(entries) if entry.kind == "reply"), None)
            for entry in entries:
                if entry is last_reply and self._history.entries:
                    # Building the last request again shows where its cache markers stood.
                    self.api.request(self._preamble(), self._history.entries, has_notes=bool(self._notes))
                self._load_entry(entry)
        except MALFORMED as error:
            raise TurnmeterError(
                f"the history is not a list of messages for {self.model}: {error!r}"
            ) from None
        self._notes_are_due = not self._history.entries

    def _load_entry(self, stored: StoredEntry) -> None:
        if stored.kind == "system":
            self._load_system(stored.content)
        elif stored.kind == "reply":
            self._require_results()
            self._take_reply(self.api.read(stored.content))
        elif stored.kind == "prompt":
            self._require_results()
            self._append(Entry("prompt", self._content.stored_parts(stored.content, self._uses_coordinates)))
            self._context_policy.counters.prompts += 1
            self.unfinished = True
        else:
            call = self._waiting(stored.call_id)._replace(acknowledged=stored.acknowledged)
            parts = self._content.stored_parts(stored.content, self._uses_coordinates) or [
                self._content.text("(empty)")
            ]
            was_cleared = parts == [self._content.text(clearing.PLACEHOLDER)]
            self._append(Entry("result", parts, call, stored.failed, was_cleared))
            del self._calls[call.id]

    def _load_system(self, blocks: list[Json]) -> None:
        differs = self.system and self._content.parts(blocks) != self._system_parts()
        if self._history.entries or differs:
            raise TurnmeterError(
                "a stored system message must come first, and agree with `system` if that is given"
            )
        self.system = blocks
        self._start_over()

    def _take_reply(self, reply: Reply) -> None:
        if reply.compacted:
            self._start_over()
        unread = {call.id for call in reply.calls if call.by_program}
        parts = [Part(x, 0 if x.get("id") in unread else self._history.estimate(x)) for x in reply.blocks]
        self._history.answered(Entry("reply", parts), reply.prompt, reply.output)
        self.text = reply.text
        self.stop = reply.stop
        self.unfinished = reply.stop in _UNFINISHED
        self._calls = {call.id: call for call in reply.calls}
        self._failed_toolsets = set()

    def _waiting(self, call: ToolCall | str) -> ToolCall:
        call_id = call if isinstance(call, str) else call.id
        if call_id not in self._calls:
            raise TurnmeterError(f"no call with this id is waiting for a result: {call_id!r}")
        return self._calls[call_id]

    def _system_parts(self) -> list[Part]:
        blocks = self.system if isinstance(self.system, list) else [self.system]
        return [part for block in blocks for part in self._content.parts(block)]

    def _preamble(self) -> Json:
        edits = self.api.compacts or (self.api.clears and (self.policy.clear_at or self.policy.keep_images))
        owned = {*self.api.owned, "model", "system", "tools", *["context_management"] * bool(edits)}
        for name in owned & self.parameters.keys():
            raise TurnmeterError(f"the transcript sets '{name}' itself")
        system = [part.block for part in self._system_parts()]
        return self.api.preamble(system, self._tools, self.parameters)

    def _read(self, response: Any) -> Reply:
        try:
            return self.api.read(plain_reply(response))
        except MALFORMED:
            raise TurnmeterError(
                f"this {type(response).__name__} is not a whole reply of {self.model}; "
                "of a stream, add the final message"
            ) from None

    @property
    def _uses_coordinates(self) -> bool:
        return any(tool.uses_coordinates for tool in self._tools)

    def _parts(self, content: Any) -> list[Part]:
        return self._content.parts(content, self._uses_coordinates)

    def _append(self, entry: Entry) -> None:
        self._history.append(entry)
        self._context_policy.count_images(sum(1 for part in entry.parts if part.image))

    def _require_results(self) -> None:
        if self._calls:
            names = ", ".join(dict.fromkeys(call.name for call in self._calls.values()))
            raise TurnmeterError(f"calls of {names} still need a result")

    def _start_over(self) -> None:
        self._history.start_over(self.api.prompt_of(self._preamble()).as_read()[0])
        self._notes_are_due = True

    def _show_notes(self) -> None:
        if self._notes and self._notes_are_due and (notes := self._notes.read()):
            self._append(Entry("prompt", [self._content.text(f"<your-notes>\n{notes}\n</your-notes>")]))
        self._notes_are_due = False

    def _take_summary(self, reply: Reply) -> None:
        """A prompt that the model has not answered yet stays as it was written."""
        succeeded = reply.stop == "end_turn" and bool(reply.text.strip())
        if succeeded:
            unanswered = [x for x in self._history.entries[self._history.seen :] if x.kind == "prompt"]
            self._start_over()
            summary = f"<summary>\n{reply.text}\n</summary>\nThis stands for your history so far. Go on."
            self._append(Entry("prompt", [self._content.text(summary)]))
            self._show_notes()
            for entry in unanswered:
                self._history.append(entry)
        self._context_policy.summarised(succeeded)


def _copied(value: Any) -> Any:
    """Parameters may be the SDK's own objects, which are left as they are."""
    if isinstance(value, dict):
        return {name: _copied(item) for name, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value
