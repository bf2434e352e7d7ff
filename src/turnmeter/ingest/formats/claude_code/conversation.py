"""One Claude Code conversation, main or subagent, folded line by line into a thread."""

import re
from datetime import datetime
from typing import Final

from msgspec import Raw

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import claude_session_key
from turnmeter.ingest.formats.claude_code import content
from turnmeter.ingest.formats.claude_code.lines import Attachment, Line, Message, ModelCall
from turnmeter.model.thread import Block, Call, Flag, Kind, Meter, Setup, Thread
from turnmeter.providers.anthropic_usage import Usage, calls_of, with_modifiers
from turnmeter.providers.blocks import call_key

_PLATFORMS: Final = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
_SHORTEST_REAL_ID: Final = 20
_NO_REPLY: Final = -1, None
_SEARCH_COUNT: Final = re.compile(rb'"searchCount": ?(\d{1,6})')
_STATUS: Final = re.compile(rb'"status": ?(\d{3})')
_WORD: Final = re.compile(rb"\w+")


class Conversation:
    def __init__(self, thread: Thread) -> None:
        self.builder = ThreadBuilder(thread)
        self._replies: dict[str, tuple[int, object]] = {}  # by message id: index in calls, input counts
        self._user_lines = 0
        self._reused_ids: set[str] = set()
        self._lines_seen: set[str | None] = set()
        self._prompts: dict[str, int] = {}  # where in the history each prompt stands, by its parent line
        self._setup = Setup(provider="anthropic")
        self._stated: tuple[object, ...] = ()  # what the setup was made from
        self._shapes: dict[str | None, list[Block]] = {}
        self._shape: str | None = None
        self._asked_at: datetime | None = None
        self._side_model = ""

    def read(self, line: Line) -> None:
        kind, message = line.type, line.message
        if type(message) is Message:
            # A repeated line may bring better usage, but never new content.
            is_new = line.uuid not in self._lines_seen or not line.uuid
            self._lines_seen.add(line.uuid)
            if kind == "assistant" and message.model != "<synthetic>":
                self._read_usage(line, message)
                if is_new and type(message.content) is list:
                    content.add_answer(self.builder, message.content)
            elif kind == "user" and is_new and message.content:
                self._read_user(line, message)
        elif line.attachment:
            self._read_attachment(line, line.attachment)
        elif kind == "system":
            self._read_event(line)
        elif line.shape:
            self._shapes[line.shape_hash] = content.prefix_of(line.shape)
        elif kind == "api-request":
            self._read_request(line)
        elif kind == "cost-state":  # written when the client exits
            self.builder.next_flags |= Flag.RESUMED

    def finish(self) -> Thread:
        for call in self.builder.calls if self._reused_ids else ():
            if call.id in self._reused_ids:
                call.seeks = call.keys[-2:-1]
        return self.builder.finish()

    def _read_usage(self, line: Line, message: Message) -> None:
        """A reply is written a block a line, and each line repeats the usage as it then stood."""
        usage, calls = message.usage, self.builder.calls
        if usage is None:
            return
        time = line.timestamp.timestamp() if line.timestamp else None
        identity = message.id or line.request_id or f"after {self._user_lines}"
        prompt = usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens
        index, known_prompt = self._replies.get(identity, _NO_REPLY)
        if index >= 0 and not self._continues(calls[index], known_prompt == prompt, line):
            self._reused_ids.add(identity)
            index = -1
        if index < 0:
            *parts, call = self._calls_of(line, message, usage, time)
            call.start = self._asked_at.timestamp() if self._asked_at else None
            index = len(calls)
            self.builder.add_call(call)
            calls += parts
        else:
            call = calls[index]
            has_finished = message.stop_reason and call.flags & Flag.OUTPUT_AT_LEAST
            if has_finished or prompt != known_prompt or (usage.iterations and len(usage.iterations) > 1):
                call = self._revise(index, self._calls_of(line, message, usage, call.time))
            elif usage.output_tokens and usage.output_tokens > call.output:
                call.output = usage.output_tokens
        call.end = time
        self._replies[identity] = index, prompt

    def _continues(self, call: Call, same_prompt: bool, line: Line) -> bool:
        """Whether a line belongs to the earlier reply with its id. Some relays give every reply one id."""
        if line.request_id and call.request_id and line.request_id != call.request_id:
            return False
        if same_prompt:
            return call.id not in self._reused_ids or call is self.builder.calls[-1]
        # The final usage of a reply has more input than the first when the server ran tools.
        return bool(call.flags & Flag.OUTPUT_AT_LEAST) and (
            not call.prompt or line.request_id == call.request_id != ""
        )

    def _revise(self, index: int, revised: list[Call]) -> Call:
        calls = self.builder.calls
        earlier, call = calls[index], revised.pop()
        call.flags |= earlier.flags & (Flag.NEW_PROMPT | Flag.RESUMED)
        call.start = earlier.start
        if not revised:
            call.output = max(call.output, earlier.output)
        if not call.miss_reason:
            call.miss_reason, call.missed_tokens = earlier.miss_reason, earlier.missed_tokens
        calls[index] = call
        known = {part.keys for part in calls[index:]} if revised else set()
        calls += [part for part in revised if part.keys not in known]
        return call

    def _calls_of(self, line: Line, message: Message, usage: Usage, time: float | None) -> list[Call]:
        message_id, request_id = message.id or "", line.request_id or ""
        calls = calls_of(usage, time, self._setup_of(line, message.model or "", message_id, usage))
        call = calls[-1]
        call.id, call.request_id, call.skill = message_id, request_id, line.attribution_skill or ""
        if not message.stop_reason:
            call.flags |= Flag.OUTPUT_AT_LEAST
        if message.diagnostics and (miss := message.diagnostics.cache_miss_reason):
            call.miss_reason, call.missed_tokens = miss.type, miss.cache_missed_input_tokens
        # Copies keep a line's uuid and time even where they lose both ids.
        own_line, prompt = line.uuid or f"{time or line.session_id}/{len(self.builder.calls)}", usage.prompt
        is_doubtful = not request_id and 0 < len(message_id) < _SHORTEST_REAL_ID
        by_line = call_key(own_line, prompt + int(abs(time or 0)))
        keys = by_line, claude_session_key(line.session_id, call.cache_read, prompt)
        ids: tuple[int, ...] = (call_key(request_id, prompt),) if request_id else ()
        if message_id:
            ids = call_key(f"{message_id}{time}" if is_doubtful else message_id, prompt), *ids
        call.keys = ids + keys
        call.seeks = call.keys[: 1 + is_doubtful]
        for number, part in enumerate(calls[:-1]):
            part.keys = part.seeks = (call_key(f"{message_id or own_line}/{number}", part.prompt),)
        return calls

    def _setup_of(self, line: Line, model: str, message_id: str, usage: Usage) -> Setup:
        platform = _PLATFORMS.get(message_id[:9], "")
        modifiers = usage.speed, usage.service_tier, usage.inference_geo
        stated = model, platform, line.version, line.git_branch, line.effort, modifiers
        if stated != self._stated:
            effort = str(line.effort or "")
            setup = Setup(model, "anthropic", platform, line.version or "", line.git_branch or "", effort)
            self._stated, self._setup = stated, with_modifiers(setup, usage)
        return self._setup

    def _read_user(self, line: Line, message: Message) -> None:
        builder, before = self.builder, len(self.builder.history)
        self._asked_at = line.timestamp
        self._user_lines += 1
        content.add_user_content(builder, line, message.content or "")
        if before == len(builder.history):
            return
        block = builder.history[-1]
        if not block.tool and block.kind is Kind.PROMPT and line.parent_uuid:
            # A second prompt under the same parent replaces the first and all that followed it.
            builder.rewind(self._prompts.get(line.parent_uuid, before), before)
            self._prompts[line.parent_uuid] = before
        elif block.tool == "WebSearch" and block.kind is Kind.TOOL_RESULT:
            self._add_search_fee(line, builder.tool_call(block.tool_call_id))

    def _add_search_fee(self, line: Line, asked: Block) -> None:
        """The search runs in a call that is not logged; only its count comes back."""
        found = _SEARCH_COUNT.search(line.tool_use_result)
        if found and not (asked.enters and self.builder.calls[asked.enters - 1].meters):
            call = self._add_side_call(line, "web search", asked.tool_call_id, [Call(None, self._setup)])
            call.flags, call.meters = Flag.PART, {Meter.WEB_SEARCH: int(found[1])}

    def _read_attachment(self, line: Line, attachment: Attachment) -> None:
        if attachment.hook_name == "SessionStart:resume":
            self.builder.next_flags |= Flag.RESUMED
        if type(attachment.sent) is ModelCall:
            self._side_model = attachment.sent.model
        elif attachment.came and (usage := attachment.came.usage):
            request_id = attachment.came.request_id or ""
            calls = calls_of(usage, None, self._setup_of(line, self._side_model, "", usage))
            purpose = _first_word(attachment.source).replace("compact", "compaction") or "side call"
            self._add_side_call(line, purpose, request_id, calls).request_id = request_id
        else:
            content.add_attachment(self.builder, attachment, line.rendered)

    def _read_event(self, line: Line) -> None:
        if line.subtype == "compact_boundary":
            facts = line.compact_metadata
            seconds = facts.duration_ms / 1000 if facts and facts.duration_ms else None
            self.builder.compact(facts.trigger if facts else "", facts.pre_tokens if facts else None, seconds)
            self.builder.add_unseen(Kind.HISTORY)
        elif line.subtype == "api_error":
            status = _STATUS.search(line.error)
            failure = Call(
                None, self._setup, flags=Flag.PART, error=status[1].decode() if status else "error"
            )
            self._add_side_call(line, "retry", "", [failure])

    def _read_request(self, line: Line) -> None:
        self._asked_at = line.timestamp
        if line.shape_hash != self._shape and line.shape_hash in self._shapes:
            self._shape = line.shape_hash
            self.builder.set_prefix(self._shapes[line.shape_hash])

    def _add_side_call(self, line: Line, purpose: str, identity: str, calls: list[Call]) -> Call:
        for call in calls:
            call.time = line.timestamp.timestamp() if line.timestamp else None
            call.purpose = purpose
            call.keys = call.seeks = (call_key(identity or f"{line.uuid}{line.timestamp}", call.prompt),)
            if call.prompt:
                call.keys += (claude_session_key(line.session_id, call.cache_read, call.prompt),)
            self.builder.add_call(call)
        return calls[-1]


def _first_word(text: Raw) -> str:
    found = _WORD.search(text)
    return found[0].decode() if found else ""
