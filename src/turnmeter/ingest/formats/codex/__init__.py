"""Codex's rollouts: one thread a file, with usage in events that follow each answer."""

import re
from collections.abc import Iterable
from typing import Final

from turnmeter.ingest.formats.codex import exec_output
from turnmeter.ingest.formats.codex.rollout import Rollout
from turnmeter.ingest.log import LineReader, Log
from turnmeter.model.thread import Thread

_MARKS: Final = re.compile(
    rb'"type": ?"(?:session_meta|turn_context|response_item|event_msg|token_usage_record|compacted)"'
)


def recognises(log: Log) -> bool:
    return _is_rollout(log) or exec_output.recognises(log)


def _is_rollout(log: Log) -> bool:
    return b'"payload"' in log.head and bool(_MARKS.search(log.head))


def read(log: Log) -> Iterable[Thread]:
    reader = line_reader(log)
    return log.read_with(reader) if reader else exec_output.read(log)


def line_reader(log: Log) -> LineReader | None:
    return None if not _is_rollout(log) and exec_output.recognises(log) else Rollout(log.path)
