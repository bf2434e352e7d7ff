"""One Codex rollout, read line by line into a thread."""

import re
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, Final

from msgspec import json
from msgspec.structs import replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.formats.codex import content, identity
from turnmeter.ingest.formats.codex.counts import Counts
from turnmeter.ingest.formats.codex.identity import REPLAY_SECONDS
from turnmeter.ingest.formats.codex.lines import LINES, Line, Part, Payload
from turnmeter.ingest.formats.codex.tiers import tier_sent
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Block, Depth, Flag, Kind, Thread, Trait
from turnmeter.providers.blocks import content_block

_SPAWNED: Final = re.compile(rb'"\{\\"agent_id\\": ?\\"([\w-]{1,100})')
_PLATFORMS: Final = ("azure", "openrouter", "bedrock")  # as part of a provider's name: amazon-bedrock


class Rollout:
    decoder: ClassVar[json.Decoder[Any]] = LINES

    def __init__(self, path: str) -> None:
        self._path = path
        self._file_name = Path(path).name.partition(".")[0].encode(errors="replace").decode()
        self._builder = ThreadBuilder(Thread(self._file_name, "codex", self._file_name, Depth.LOG))
        self._counts = Counts(self._builder)
        self._configured_tier = ""
        self._result_limit = 0  # the tokens of a tool result that are sent; 0 if the log does not say
        self._system: list[Block] = []
        self._has_header = False
        self._header_is_old = False  # it was written later than it says, as a replayed one is

    def feed(self, lines: list[Line]) -> None:
        thread = self._builder.thread
        for line in lines:
            if line.payload:
                time = line.timestamp.timestamp() if line.timestamp else None
                thread.started = thread.started or time
                if line.type == "response_item":
                    if line.metadata and line.metadata.fallback_token_limit_override:
                        self._result_limit = line.metadata.fallback_token_limit_override
                    self._read_item(line.payload, time)
                elif line.payload.type == "token_count":
                    self._counts.read_event(line.payload.info, line.payload.rate_limits, time)
                else:
                    self._read_other(line.type, line.payload, time)

    def threads(self, log: Log) -> list[Thread]:
        thread = self._builder.snapshot()
        if not thread.calls:
            if _answers_in(thread.blocks) > 1 and not thread.parent:  # a single one's counts may yet come
                log.report(0, "it holds answers but no token counts, so their cost is unknown")
            return []
        thread.subagent_id = thread.id if thread.subagent else ""
        if not self._has_own_header():
            own_id = self._counts.thread_id or identity.thread_id_in(self._file_name)
            thread.id = thread.session = own_id or thread.id
            thread.depth = Depth.EXCERPT  # any copy that has its header knows more
            thread.calls = identity.without_header(thread, self._counts.totals, self._file_name)
        return [thread]

    def _has_own_header(self) -> bool:
        """A fork that has lost its first line starts with its parent's header, and then replays its calls."""
        first = self._builder.calls[0]
        replays = not first.id and identity.is_at_start(first, self._builder.thread)
        return self._has_header and not (self._header_is_old and replays and not self._counts.replays)

    def _read_other(self, kind: str, payload: Payload, time: float | None) -> None:
        if kind == "token_usage_record":
            self._change_setup(model=payload.model)
            self._counts.read_record(payload, time)
        elif kind == "turn_context":
            self._builder.thread.project = self._builder.thread.project or payload.cwd or ""
            self._change_setup(payload.service_tier, model=payload.model, effort=payload.effort)
            self._builder.folder = payload.cwd or self._builder.folder
            self._result_limit = content.result_limit(payload.truncation_policy) or self._result_limit
        elif applied := payload.thread_settings:
            self._change_setup(
                applied.service_tier or "default",
                model=applied.model,
                effort=applied.reasoning_effort,
                platform=_platform_of(applied.model_provider_id),
            )
        elif payload.item and payload.item.agent_thread_id:
            self._builder.add_spawn(payload.item.agent_thread_id, time)
        elif payload.type == "task_started":
            self._counts.answer_from = None  # an interrupted answer has no usage to wait for
        elif kind == "compacted":
            self._read_compaction(payload, time)
        elif kind == "session_meta" and self._has_header:
            self._counts.note_replayed_header(payload.id)
        elif kind == "session_meta":
            self._read_header(payload, time)

    def _change_setup(self, tier: str | None = None, **changes: Any) -> None:
        changes = {name: "" if value == "default" else value for name, value in changes.items() if value}
        setup = replace(self._counts.setup, **changes)
        if tier:
            self._configured_tier = "" if tier == "default" else tier
        sent = tier_sent(self._configured_tier, setup.model, setup.version, self._path)
        if (setup := replace(setup, tier=sent)) != self._counts.setup:
            self._counts.setup = setup

    def _read_header(self, meta: Payload, time: float | None) -> None:
        self._has_header = True
        self._header_is_old = _seconds_since(meta.timestamp, time) > REPLAY_SECONDS
        self._read_family(meta)
        self._builder.thread.project = self._builder.folder = meta.cwd or ""
        platform = _platform_of(meta.model_provider)
        self._change_setup(version=meta.cli_version, branch=meta.git and meta.git.branch, platform=platform)
        if instructions := meta.base_instructions:
            text = instructions.text if isinstance(instructions, Part) else instructions
            self._system = [content_block(Kind.SYSTEM, 0, text)]
        self._set_tools(meta.dynamic_tools or [])
        if len(meta.history_base) > len(b"null"):
            self._builder.add_unseen(Kind.HISTORY)

    def _read_family(self, meta: Payload) -> None:
        thread = self._builder.thread
        subagent = meta.source.get("subagent") if isinstance(meta.source, dict) else None
        spawn = subagent.get("thread_spawn") if isinstance(subagent, dict) else None
        spawn = spawn if isinstance(spawn, dict) else {}
        spawner = str(meta.parent_thread_id or spawn.get("parent_thread_id") or "")
        thread.id = meta.id or thread.id
        thread.parent = spawner or meta.forked_from_id or ""
        thread.session = (meta.session_id or spawner or thread.id) if subagent else thread.id
        if subagent:
            role = subagent if isinstance(subagent, str) else spawn.get("agent_role")
            thread.subagent = str(role or "subagent")
        self._counts.ancestors = [name for name in dict.fromkeys((meta.forked_from_id, spawner)) if name]

    def _set_tools(self, tools: list[dict[str, Any]]) -> None:
        self._builder.set_prefix([*content.tool_definitions(tools), *self._system])

    def _read_item(self, item: Payload, time: float | None) -> None:
        counts = self._counts
        if counts.answer_from is None:
            if content.is_answer(item):
                counts.answer_from = len(self._builder.history)
            else:
                counts.asked_at = time
        self._add_item(item)
        found = item.output and _SPAWNED.match(item.output)
        if found and self._builder.tool_call(item.call_id or "").tool == "spawn_agent":
            self._builder.add_spawn(found[1].decode(), time)

    def _add_item(self, item: Payload) -> None:
        if item.type == "additional_tools":
            self._set_tools(item.tools or [])
        else:
            system_prompt = self._system[0].fingerprint if self._system else -1
            content.add_item(self._builder, item, system_prompt, self._result_limit)

    def _read_compaction(self, compacted: Payload, time: float | None) -> None:
        builder, record = self._builder, compacted.latest_token_usage_record
        last = builder.calls[-1] if builder.calls else None
        summarised_by = compacted.compaction_response_id or (record and record.response_id)
        if last and last.id and last.id == summarised_by:
            last.purpose = "compaction"
        began = (last.start if last and last.purpose else None) or self._counts.asked_at
        seconds = time - began if time and began else 0
        builder.compact("", last.prompt if last else None, seconds if seconds > REPLAY_SECONDS else None)
        flags, kept_from = builder.next_flags, len(builder.history)
        for item in compacted.replacement_history or ():
            self._add_item(item)
        if not compacted.replacement_history:
            builder.add(Kind.SUMMARY, compacted.message)
        elif len(compacted.message) > len(b'""') and len(builder.history) > kept_from:
            builder.history[-1].kind = Kind.SUMMARY  # it stands last, as a user message
        builder.next_flags = builder.next_flags & ~Flag.NEW_PROMPT | flags
        self._counts.answer_from = None


def _answers_in(history: list[Block]) -> int:
    return sum(is_answer for is_answer, _ in groupby(bool(x.traits & Trait.GENERATED) for x in history))


def _platform_of(provider: str | None) -> str:
    return next((platform for platform in _PLATFORMS if platform in (provider or "").lower()), "")


def _seconds_since(stated: str | None, time: float | None) -> float:
    try:
        return time - datetime.fromisoformat(stated).timestamp() if stated and time else 0
    except (ValueError, OverflowError, OSError):
        return 0
