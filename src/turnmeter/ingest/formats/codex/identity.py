"""The keys by which a Codex call is known in any copy of its rollout, whole or cut.

Before 0.177 a call has no id. It is known by its thread's id and the running total of tokens. A rollout that
has lost its header no longer names the thread, so there the total's time, or the counts alone, must serve.
"""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from msgspec.structs import replace

from turnmeter.ingest.calls import session_key, whole_session_key
from turnmeter.ingest.formats.codex.lines import Usage
from turnmeter.model.thread import Call, Thread
from turnmeter.providers.blocks import call_key

REPLAY_SECONDS: Final = 1.0  # no model answers this soon after a fork

_UUID: Final = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class RunningTotal(NamedTuple):
    """A thread's tokens so far, as the event after a call gave them."""

    tokens: str
    time: float | None

    @classmethod
    def of(cls, total: Usage, time: float | None) -> "RunningTotal":
        return cls(f"{total.input_tokens}:{total.output_tokens}", time)

    def key_in(self, thread_id: str, call: Call) -> int:
        return call_key(f"{thread_id}:{self.tokens}:{call.output}", call.prompt)

    def key_by_time(self) -> int:
        return call_key(f"codex {self.tokens} at {self.time}", 0)

    def key_by_counts(self, call: Call) -> int:
        return call_key(f"codex {self.tokens}:{call.cache_read}:{call.output}", call.prompt)


def thread_id_in(file_name: str) -> str:
    found = _UUID.search(file_name)
    return found[0] if found else ""


def is_at_start(call: Call, thread: Thread) -> bool:
    return (call.time or 0) - (thread.started or 0) < REPLAY_SECONDS


def add_total_keys(
    call: Call, total: RunningTotal, thread: Thread, ancestors: Iterable[str], replays: bool
) -> None:
    """A replayed call has no id and a new time, but the counts that it had in an ancestor."""
    own = total.key_in(thread.id, call)
    call.keys += (own, total.key_by_time(), total.key_by_counts(call))
    call.seeks += (own,)
    if ancestors and not call.id:
        inherited = tuple(total.key_in(ancestor, call) for ancestor in ancestors)
        call.seeks += inherited
        # What is surely replayed also stands in for an ancestor whose own log is gone.
        if replays and is_at_start(call, thread):
            call.keys += inherited


def without_header(thread: Thread, totals: dict[int, RunningTotal], file_name: str) -> list[Call]:
    """The calls of a rollout that has lost its header, with every key that may find them elsewhere."""
    calls = []
    for index, call in enumerate(thread.calls):
        # Ledgers of format 1 named such a thread after its file.
        keys = [session_key(thread.id, call), session_key(file_name, call)]
        seeks = [_key_in_format_1(call)]
        if total := totals.get(index):
            keys += total.key_in(thread.id, call), total.key_in(file_name, call)
            seeks += total.key_in(thread.id, call), total.key_by_time()
            if index == 0 or is_at_start(call, thread):  # it may be repeated or replayed, with a new time
                seeks.append(total.key_by_counts(call))
        calls.append(replace(call, keys=(*call.keys, *keys), seeks=(*call.seeks, *seeks)))
    return calls


def first_keys(thread_id: str, call: Call, is_first: bool) -> tuple[int, ...]:
    """The keys by which telemetry finds the call, and the output of `codex exec` its whole thread."""
    key = session_key(thread_id, call)
    return (key, whole_session_key(thread_id)) if is_first else (key,)


def add_keys_to_format_1(thread: Thread) -> None:
    """Gives stored calls the keys that a cut copy seeks. Their running totals are added up again."""
    total = Usage()
    for call in thread.calls:
        call.keys += (_key_in_format_1(call),)
        reached = Usage(total.input_tokens + call.prompt, output_tokens=total.output_tokens + call.output)
        running = RunningTotal.of(reached, call.time)
        if running.key_in(thread.id, call) in call.keys:  # a compaction does not advance the total
            call.keys += (running.key_by_counts(call),)
            total = reached


def _key_in_format_1(call: Call) -> int:
    return call_key(f"codex {call.cache_read}:{call.output} at {call.time}", call.prompt)
