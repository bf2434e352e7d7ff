"""Turns Codex's token counts into calls. An event, a record or both may tell of one call."""

from collections.abc import Iterator
from datetime import datetime
from typing import Final, TypeAlias

from msgspec.structs import replace

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import uncached
from turnmeter.ingest.formats.codex.identity import RunningTotal, add_total_keys, first_keys
from turnmeter.ingest.formats.codex.lines import Info, Payload, RateLimits, Usage
from turnmeter.model.thread import Call, Quota, Setup
from turnmeter.providers.blocks import call_key

_Unpaired: TypeAlias = dict[tuple[int, int, int], int]  # the positions of calls, by their counts

_SHORTEST_ID: Final = 12  # a shorter one was made up by a relay, and may come again in another thread


class Counts:
    def __init__(self, builder: ThreadBuilder) -> None:
        self.setup = Setup(provider="openai")
        self.answer_from: int | None = None  # where in the history the answer that awaits its usage starts
        self.asked_at: float | None = None
        self.ancestors: list[str] = []
        self.replays = False
        self.thread_id = ""  # as the records give it
        self.totals: dict[int, RunningTotal] = {}  # by the position of the call that reached it
        self._builder = builder
        self._running_total: Usage | None = None
        self._records: set[object] = set()
        self._records_alone: _Unpaired = {}
        self._events_alone: _Unpaired = {}

    def note_replayed_header(self, thread_id: str | None) -> None:
        """A fork replays its ancestors' headers, and then their history."""
        self.replays = True
        if thread_id and thread_id not in (self._builder.thread.id, *self.ancestors):
            self.ancestors.append(thread_id)

    def read_record(self, record: Payload, time: float | None) -> None:
        if not record.usage or (told := (record.response_id or time, record.usage.counts)) in self._records:
            return
        self._records.add(told)
        self.thread_id = record.thread_id or self.thread_id
        call = self._builder.calls[self._pair(record.usage, time, self._events_alone, self._records_alone)]
        call.id = record.response_id or ""
        is_unique = len(call.id) >= _SHORTEST_ID
        key = call_key(
            call.id if is_unique else f"{self.thread_id or self._builder.thread.id}{told}", call.prompt
        )
        call.seeks = (key, *call.seeks[:1])  # it is no replay, so it no longer seeks its ancestors' keys
        call.keys += (key,)

    def read_event(self, info: Info | None, limits: RateLimits | None, time: float | None) -> None:
        """Only an event that advances the running total is a call, and a record may have told of it."""
        if info and info.model_context_window and info.model_context_window != self.setup.window:
            self.setup = replace(self.setup, window=info.model_context_window)
        total = info and (info.total_token_usage or info.last_token_usage)
        if info and total and total != self._running_total:
            usage = info.last_token_usage or _advance(self._running_total, total)
            self._running_total = total
            if usage.input_tokens or usage.output_tokens:
                self._count(usage, RunningTotal.of(total, time))
        if limits and (calls := self._builder.calls):
            calls[-1].quotas = tuple(_quotas(limits, time)) or calls[-1].quotas

    def _count(self, usage: Usage, total: RunningTotal) -> None:
        self._events_alone.clear()
        position = self._pair(usage, total.time, self._records_alone, self._events_alone)
        call = self._builder.calls[position]
        if call.setup.window != self.setup.window:
            call.setup = replace(call.setup, window=self.setup.window)
        self.totals[position] = total
        add_total_keys(call, total, self._builder.thread, self.ancestors, self.replays)

    def _pair(self, usage: Usage, time: float | None, others: _Unpaired, own: _Unpaired) -> int:
        """The position of the call that the other kind of line has told of, or else of a new one."""
        position = others.pop(usage.counts, None)
        if position is None:
            position = own[usage.counts] = len(self._builder.calls)
            self._add_call(usage, time)
        return position

    def _add_call(self, usage: Usage, time: float | None) -> None:
        read, written = usage.cached_input_tokens, usage.cache_write_input_tokens
        fresh = uncached(usage.input_tokens, read + written)
        call = Call(
            time, self.setup, fresh, written, read, usage.output_tokens, start=self.asked_at, end=time
        )
        call.reasoning = usage.reasoning_output_tokens
        call.keys = first_keys(self._builder.thread.id, call, is_first=not self._builder.calls)
        self._builder.add_call(call, self.answer_from)
        self.answer_from = None
        self.asked_at = time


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
