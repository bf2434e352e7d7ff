"""Codex's rollouts: one thread a file, with usage in events that follow each answer."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Final

from turnmeter.ingest.formats.codex import exec_output
from turnmeter.ingest.formats.codex.lines import LINES
from turnmeter.ingest.formats.codex.rollout import Rollout
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Block, Thread, Trait

_MARKS: Final = re.compile(
    rb'"type": ?"(?:session_meta|turn_context|response_item|event_msg|token_usage_record|compacted)"'
)


def recognises(log: Log) -> bool:
    return _is_rollout(log) or exec_output.recognises(log)


def _is_rollout(log: Log) -> bool:
    return b'"payload"' in log.head and bool(_MARKS.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    if not _is_rollout(log) and exec_output.recognises(log):
        yield from exec_output.read(log)
        return
    rollout = Rollout(log.path)
    for batch in log.batches(LINES):
        rollout.feed(batch)
    thread = rollout.snapshot()
    if thread.calls:
        yield thread
    elif _answers_in(thread.blocks) > 1 and not thread.parent:  # the counts of a single one may yet come
        log.report(0, "it holds answers but no token counts, so their cost is unknown")


def _answers_in(history: list[Block]) -> int:
    return sum(is_answer for is_answer, _ in groupby(bool(x.traits & Trait.GENERATED) for x in history))
