"""One Claude Code conversation, main or subagent, read line by line into a thread."""

import re
from typing import Final

from msgspec import DecodeError, Raw

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import claude_session_key
from turnmeter.ingest.formats.claude_code import content
from turnmeter.ingest.formats.claude_code.attachments import add_attachment
from turnmeter.ingest.formats.claude_code.lines import LAUNCH, Attachment, Line, Message, ModelCall
from turnmeter.ingest.formats.claude_code.prefix import prefix_of, snapshot_prefix
from turnmeter.ingest.formats.claude_code.replies import Replies
from turnmeter.model.thread import TRIM, Block, Call, Flag, Kind, Meter, Thread, Trait
from turnmeter.providers.anthropic_usage import calls_of
from turnmeter.providers.blocks import call_key

_SPAWNING_TOOLS: Final = ("Agent", "Task")
_SEARCH_COUNT: Final = re.compile(rb'"searchCount": ?(\d{1,6})')
_STATUS: Final = re.compile(rb'"status": ?(\d{3})')
_WORD: Final = re.compile(rb"\w+")


class Conversation:
    def __init__(self, thread: Thread) -> None:
        self.builder = ThreadBuilder(thread)
        self._replies = Replies(self.builder)
        self._lines_seen: set[str | None] = set()
        self._prompts: dict[str, int] = {}  # where in the history each prompt stands, by its parent line
        self._searches: set[str] = set()
        self._shapes: dict[str | None, list[Block]] = {}
        self._shape: str | None = None
        self._side_model = ""
        self._compacted_at: int | None = None  # in the history; set from a compaction until the next call

    def read(self, line: Line) -> None:
        kind, message = line.type, line.message
        if type(message) is Message:
            # A repeated line may bring better usage, but never new content.
            is_new = line.uuid not in self._lines_seen or not line.uuid
            self._lines_seen.add(line.uuid)
            if kind == "assistant" and message.model != "<synthetic>":
                self._read_reply(line, message, is_new)
            elif kind == "user" and is_new and message.content:
                self._read_user(line, message)
        elif line.attachment:
            self._read_attachment(line, line.attachment)
        elif kind == "system":
            self._read_event(line)
        elif line.shape:
            self._shapes[line.shape_hash] = prefix_of(line.shape)
        elif kind == "api-request":
            self._read_request(line)
        elif kind == "cost-state":  # written when the client exits
            self.builder.next_flags |= Flag.RESUMED

    def snapshot(self) -> Thread:
        thread = self.builder.snapshot()
        self._replies.distrust_reused_ids(thread.calls)
        return thread

    def _read_reply(self, line: Line, message: Message, is_new: bool) -> None:
        usage = message.usage
        if self._compacted_at is not None:
            if not (usage and (usage.prompt or usage.output_tokens)):
                if is_new:
                    self._read_kept_reply(message, self._compacted_at)
                return
            self._compacted_at = None
        parts = message.content if is_new and type(message.content) is list else None
        if parts and parts[0].trigger:
            self._replies.note_fallbacks(message)
        if usage:
            self._replies.read(line, message, usage)
        if parts:
            self.builder.folder = line.cwd or ""
            content.add_answer(self.builder, parts)

    def _read_kept_reply(self, message: Message, compacted_at: int) -> None:
        """What a compaction keeps is written again, without usage. If no summary leads it, it was a trim."""
        builder, history = self.builder, self.builder.history
        unseen, before = history[compacted_at], len(history)
        if unseen.leaves is None:  # this is the first kept reply
            unseen.leaves = unseen.enters
            if not any(block.kind is Kind.SUMMARY for block in history[compacted_at:]):
                builder.thread.compactions[-1].trigger = TRIM
        if type(message.content) is list:
            content.add_answer(builder, message.content)
        for block in history[before:]:
            block.traits &= ~Trait.GENERATED
        builder.next_flags &= ~Flag.NEW_PROMPT  # the prompts before it were answered long ago

    def _read_user(self, line: Line, message: Message) -> None:
        builder, before = self.builder, len(self.builder.history)
        self._replies.asked_at = line.timestamp
        self._replies.user_lines += 1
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
        elif builder.history[before].tool in _SPAWNING_TOOLS and (agent_id := _launched(line)):
            builder.add_spawn(agent_id, line.timestamp.timestamp() if line.timestamp else None)

    def _add_search_fee(self, line: Line, asked: Block) -> None:
        """The search runs in a call that is not logged; only its count comes back."""
        found = _SEARCH_COUNT.search(line.tool_use_result)
        is_billed = asked.enters and self.builder.calls[asked.enters - 1].meters
        if found and not is_billed and asked.tool_call_id not in self._searches:
            self._searches.add(asked.tool_call_id)
            fee = Call(None, self._replies.setup, flags=Flag.PART, meters={Meter.WEB_SEARCH: int(found[1])})
            self._add_side_call(line, "web search", asked.tool_call_id, [fee])

    def _read_attachment(self, line: Line, attachment: Attachment) -> None:
        if attachment.hook_name == "SessionStart:resume":
            self.builder.next_flags |= Flag.RESUMED
        if type(attachment.sent) is ModelCall:
            self._side_model = attachment.sent.model
        elif attachment.came and (usage := attachment.came.usage):
            calls = calls_of(usage, None, self._replies.setup_of(line, self._side_model, "", usage))
            calls[-1].request_id = attachment.came.request_id or ""
            purpose = _first_word(attachment.source).replace("compact", "compaction") or "side call"
            self._add_side_call(line, purpose, calls[-1].request_id, calls)
        elif attachment.type == "prompt_snapshot":
            if attachment.tools and not self._shapes:
                self.builder.set_prefix(snapshot_prefix(attachment))
        else:
            add_attachment(self.builder, attachment, line.rendered)

    def _read_event(self, line: Line) -> None:
        if line.subtype == "compact_boundary":
            facts = line.compact_metadata
            seconds = facts.duration_ms / 1000 if facts and facts.duration_ms else None
            self.builder.compact(facts.trigger if facts else "", facts.pre_tokens if facts else None, seconds)
            self._compacted_at = len(self.builder.history)
            self.builder.add_unseen(Kind.HISTORY)
        elif line.subtype == "api_error":
            status = _STATUS.search(line.error)
            error = status[1].decode() if status else "error"
            self._add_side_call(
                line, "retry", "", [Call(None, self._replies.setup, flags=Flag.PART, error=error)]
            )

    def _read_request(self, line: Line) -> None:
        self._replies.asked_at = line.timestamp
        if line.shape_hash != self._shape and line.shape_hash in self._shapes:
            self._shape = line.shape_hash
            self.builder.set_prefix(self._shapes[line.shape_hash])

    def _add_side_call(self, line: Line, purpose: str, identity: str, calls: list[Call]) -> None:
        for call in calls:
            call.time = line.timestamp.timestamp() if line.timestamp else None
            call.purpose = purpose
            call.keys = call.seeks = (call_key(identity or f"{line.uuid}{line.timestamp}", call.prompt),)
            if call.prompt:
                call.keys += (claude_session_key(line.session_id, call.cache_read, call.prompt),)
            self.builder.add_call(call)


def _launched(line: Line) -> str:
    """The id of the subagent that a tool's result tells of. A refused launch has only a message."""
    try:
        return LAUNCH.decode(line.tool_use_result).agent_id
    except (DecodeError, UnicodeError):
        return ""


def _first_word(text: Raw) -> str:
    found = _WORD.search(text)
    return found[0].decode() if found else ""
