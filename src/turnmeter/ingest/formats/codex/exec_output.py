"""The saved output of `codex exec --json`: a running total after each turn, with no model or time."""

import re
from collections.abc import Iterator
from typing import Final

from msgspec import json

from turnmeter.ingest.calls import uncached, whole_session_key
from turnmeter.ingest.formats.codex.lines import Fields, Usage
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Depth, Flag, Setup, Thread
from turnmeter.providers.blocks import call_key

_MARKS: Final = re.compile(rb'"type": ?"(?:thread\.started|turn\.completed|item\.completed)"')


class _Event(Fields, frozen=True):
    type: str = ""
    thread_id: str | None = None
    usage: Usage | None = None


def recognises(log: Log) -> bool:
    return log.head.lstrip().startswith(b"{") and bool(_MARKS.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    totals: dict[str, Usage] = {}
    thread_id = ""
    for event in log.records(json.Decoder(_Event, strict=False)):
        if event.type == "thread.started":
            thread_id = event.thread_id or ""
        elif event.type == "turn.completed" and event.usage:
            totals[thread_id] = event.usage  # a resumed thread's total includes its earlier turns
    for thread_id, total in totals.items():
        call = _call_of(thread_id, total)
        name = thread_id or f"exec-{call.keys[0]:x}"
        yield Thread(name, "codex", name, Depth.COUNTS, calls=[call])


def _call_of(thread_id: str, total: Usage) -> Call:
    read, written = total.cached_input_tokens, total.cache_write_input_tokens
    fresh = uncached(total.input_tokens, read + written)
    call = Call(None, Setup(provider="openai"), fresh, written, read, total.output_tokens, flags=Flag.SUMMED)
    call.reasoning = total.reasoning_output_tokens
    call.keys = (call_key(f"codex exec {total.counts}", 0),)
    if thread_id:
        call.keys += (whole_session_key(thread_id),)
    call.seeks = (call.keys[-1],)
    return call
