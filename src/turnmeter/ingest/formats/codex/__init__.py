"""Codex's rollouts: one thread a file, with usage in events that follow each answer."""

import re
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from pathlib import Path
from typing import Any, Final, TypeAlias

from msgspec.structs import replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import session_key, uncached
from turnmeter.ingest.formats.codex import content
from turnmeter.ingest.formats.codex.lines import LINES, Info, Part, Payload, RateLimits, Usage
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Block, Call, Depth, Flag, Kind, Quota, Setup, Thread, Trait
from turnmeter.providers.blocks import call_key, content_block

_Unpaired: TypeAlias = dict[tuple[int, int, int], Call]

_MARKS: Final = re.compile(rb'"type": ?"(?:session_meta|turn_context|response_item|event_msg)"')
_SHORTEST_ID: Final = 12  # a shorter one was made up by a relay, and may come again in another thread
_REPLAY_SECONDS: Final = 1.0  # no model answers this soon after a fork


def recognises(log: Log) -> bool:
    return b'"payload"' in log.head and bool(_MARKS.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    rollout = _Rollout(Path(log.path).name.partition(".")[0])
    for line in log.records(LINES):
        if line.payload:
            rollout.read(line.type, line.payload, line.timestamp.timestamp() if line.timestamp else None)
    if rollout.builder.calls:
        yield rollout.builder.finish()
    elif _answers_in(rollout.builder.history) > 1 and not rollout.thread.parent:  # one's counts may yet come
        log.report(0, "it holds answers but no token counts, so their cost is unknown")


def _answers_in(history: list[Block]) -> int:
    return sum(is_answer for is_answer, _ in groupby(bool(x.traits & Trait.GENERATED) for x in history))


class _Rollout:
    def __init__(self, name: str) -> None:
        self.thread = Thread(name, "codex", name, Depth.LOG)
        self.builder = ThreadBuilder(self.thread)
        self._setup = Setup(provider="openai")
        self._ancestors: list[str] = []
        self._system: list[Block] = []
        self._has_header = False
        self._running_total: Usage | None = None
        self._records: set[object] = set()
        self._records_alone: _Unpaired = {}
        self._events_alone: _Unpaired = {}
        self._replays = False
        self._answer_from: int | None = None
        self._asked_at: float | None = None

    def read(self, kind: str, payload: Payload, time: float | None) -> None:
        self.thread.started = self.thread.started or time
        if kind == "response_item":
            self._read_item(payload, time)
        elif payload.type == "token_count":
            self._read_count(payload.info, payload.rate_limits, time)
        elif kind == "token_usage_record":
            self._read_record(payload, time)
        elif kind == "turn_context":
            self._change_setup(model=payload.model, effort=payload.effort, tier=payload.service_tier)
        elif applied := payload.thread_settings:
            tier = applied.service_tier or "default"
            self._change_setup(model=applied.model, effort=applied.reasoning_effort, tier=tier)
        elif payload.type == "task_started":
            self._answer_from = None  # an interrupted answer has no usage to wait for
        elif kind == "compacted":
            self._read_compaction(payload, time)
        elif kind == "session_meta":
            self._read_header(payload)

    def _change_setup(self, **changes: Any) -> None:
        changes = {name: "" if value == "default" else value for name, value in changes.items() if value}
        self._setup = replace(self._setup, **changes)

    def _read_header(self, meta: Payload) -> None:
        thread = self.thread
        if self._has_header:  # a fork replays its ancestors' headers
            self._replays = True
            if meta.id and meta.id not in (thread.id, *self._ancestors):
                self._ancestors.append(meta.id)
            return
        self._has_header = True
        subagent = meta.source.get("subagent") if isinstance(meta.source, dict) else None
        spawn = subagent.get("thread_spawn") if isinstance(subagent, dict) else None
        spawn = spawn if isinstance(spawn, dict) else {}
        spawner = str(meta.parent_thread_id or spawn.get("parent_thread_id") or "")
        thread.id, thread.project = meta.id or thread.id, meta.cwd or ""
        thread.parent = spawner or meta.forked_from_id or ""
        thread.session = (meta.session_id or spawner or thread.id) if subagent else thread.id
        if subagent:
            thread.subagent = (
                subagent if isinstance(subagent, str) else str(spawn.get("agent_role") or "subagent")
            )
        self._ancestors = [name for name in dict.fromkeys((meta.forked_from_id, spawner)) if name]
        platform = meta.model_provider if meta.model_provider in ("azure", "openrouter") else ""
        self._change_setup(version=meta.cli_version, branch=meta.git and meta.git.branch, platform=platform)
        if instructions := meta.base_instructions:
            text = instructions.text if isinstance(instructions, Part) else instructions
            self._system = [content_block(Kind.SYSTEM, 0, text)]
        self._set_tools(meta.dynamic_tools or [])
        if len(meta.history_base) > len(b"null"):
            self.builder.add_unseen(Kind.HISTORY)

    def _set_tools(self, tools: list[dict[str, Any]]) -> None:
        self.builder.set_prefix([*content.tool_definitions(tools), *self._system])

    def _read_item(self, item: Payload, time: float | None) -> None:
        if self._answer_from is None:
            if content.is_answer(item):
                self._answer_from = len(self.builder.history)
            else:
                self._asked_at = time
        self._add_item(item)

    def _add_item(self, item: Payload) -> None:
        if item.type == "additional_tools":
            self._set_tools(item.tools or [])
        else:
            content.add_item(self.builder, item, self._system[0].fingerprint if self._system else -1)

    def _read_record(self, record: Payload, time: float | None) -> None:
        if not record.usage or (told := (record.response_id or time, record.usage.counts)) in self._records:
            return
        self._records.add(told)
        self._change_setup(model=record.model)
        call = self._pair(record.usage, time, self._events_alone, self._records_alone)
        call.id = record.response_id or ""
        is_unique = len(call.id) >= _SHORTEST_ID
        call.seeks = (call_key(call.id if is_unique else f"{self.thread.id}{told}", call.prompt),)
        call.keys += call.seeks

    def _read_count(self, info: Info | None, limits: RateLimits | None, time: float | None) -> None:
        """Only an event that advances the running total is a call, and a record may have told of it."""
        if info and info.model_context_window and info.model_context_window != self._setup.window:
            self._change_setup(window=info.model_context_window)
        total = info and (info.total_token_usage or info.last_token_usage)
        if info and total and total != self._running_total:
            usage = info.last_token_usage or _advance(self._running_total, total)
            self._running_total = total
            if usage.input_tokens or usage.output_tokens:
                self._events_alone.clear()
                call = self._pair(usage, time, self._records_alone, self._events_alone)
                if call.setup.window != self._setup.window:
                    call.setup = replace(call.setup, window=self._setup.window)
                self._key_by_counts(call, f"{total.input_tokens}:{total.output_tokens}")
        if limits and (calls := self.builder.calls):
            calls[-1].quotas = tuple(_quotas(limits, time)) or calls[-1].quotas

    def _pair(self, usage: Usage, time: float | None, others: _Unpaired, own: _Unpaired) -> Call:
        """The call that the other kind of line has told of; or else a new one, which then waits for it."""
        call = others.pop(usage.counts, None)
        if call is None:
            call = own[usage.counts] = self._add_call(usage, time)
        return call

    def _key_by_counts(self, call: Call, running_total: str) -> None:
        """A replayed call has no id and a new time, but the counts it had in an ancestor."""
        own, *inherited = [
            call_key(f"{thread}:{running_total}:{call.output}", call.prompt)
            for thread in (self.thread.id, *self._ancestors)
        ]
        call.keys += (own,)
        if not call.id:
            call.seeks = (own, *inherited)
            # What is surely replayed also stands in for an ancestor whose own log is gone.
            if self._replays and (call.time or 0) - (self.thread.started or 0) < _REPLAY_SECONDS:
                call.keys += tuple(inherited)

    def _add_call(self, usage: Usage, time: float | None) -> Call:
        read, written = usage.cached_input_tokens, usage.cache_write_input_tokens
        fresh = uncached(usage.input_tokens, read + written)
        call = Call(
            time, self._setup, fresh, written, read, usage.output_tokens, start=self._asked_at, end=time
        )
        call.reasoning = usage.reasoning_output_tokens
        call.keys = (session_key(self.thread.id, call),)
        self.builder.add_call(call, self._answer_from)
        self._answer_from, self._asked_at = None, time
        return call

    def _read_compaction(self, compacted: Payload, time: float | None) -> None:
        builder, record = self.builder, compacted.latest_token_usage_record
        last = builder.calls[-1] if builder.calls else None
        summarised_by = compacted.compaction_response_id or (record and record.response_id)
        if last and last.id and last.id == summarised_by:
            last.purpose = "compaction"
        seconds = time - self._asked_at if time and self._asked_at else None
        if last and last.purpose and last.start and time:
            seconds = time - last.start
        builder.compact(
            "", last.prompt if last else None, seconds if seconds and seconds > _REPLAY_SECONDS else None
        )
        flags, kept_from = builder.next_flags, len(builder.history)
        for item in compacted.replacement_history or ():
            self._add_item(item)
        if not compacted.replacement_history:
            builder.add(Kind.SUMMARY, compacted.message)
        elif len(compacted.message) > len(b'""') and len(builder.history) > kept_from:
            builder.history[-1].kind = Kind.SUMMARY  # it stands last, as a user message
        builder.next_flags = builder.next_flags & ~Flag.NEW_PROMPT | flags
        self._answer_from = None


def _advance(before: Usage | None, after: Usage) -> Usage:
    if before is None or after.input_tokens < before.input_tokens:  # the counter has started again
        return after
    names = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")
    return Usage(*(max(0, getattr(after, name) - getattr(before, name)) for name in names))


def _quotas(limits: RateLimits, time: float | None) -> Iterator[Quota]:
    for window in (limits.primary, limits.secondary):
        if window and window.used_percent is not None and window.window_minutes:
            resets_at = (
                window.resets_at.timestamp() if isinstance(window.resets_at, datetime) else window.resets_at
            )
            if resets_at is None and time and window.resets_in_seconds is not None:
                resets_at = time + window.resets_in_seconds
            yield Quota(limits.limit_id or "codex", window.window_minutes, window.used_percent, resets_at)
