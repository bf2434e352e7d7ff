"""Cline and its fork Roo. Both keep tasks; since 2026, Cline keeps sessions in their place."""

import re
from collections.abc import Iterator
from typing import Final

from turnmeter.ingest.formats.cline.session import read_session
from turnmeter.ingest.formats.cline.task import read_task
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread

_TASK: Final = re.compile(rb'\s*\[\s*\{(?=.*?"ts":\s*\d).*?"type":\s*"(?:say|ask)"', re.DOTALL)
_SESSION: Final = re.compile(
    rb'\s*\{(?=[^{]{0,500}"agent":\s*"(?:lead|subagent|teammate)").*?"messages":\s*\['
    rb'|\s*(?=.*?"modelInfo":)[\[{].*?"metrics":\s*\{[^{}]{0,300}"inputTokens"',
    re.DOTALL,
)
_TASK_MARKS_WITHIN: Final = 8000  # bytes


def recognises(log: Log) -> bool:
    return _is_task(log) or bool(_SESSION.match(log.head))


def read(log: Log) -> Iterator[Thread]:
    is_task = _is_task(log) or (log.head.lstrip().startswith(b"[") and not _SESSION.match(log.head))
    thread = read_task(log) if is_task else read_session(log)
    if thread.calls:
        yield thread


def _is_task(log: Log) -> bool:
    return bool(_TASK.match(log.head[:_TASK_MARKS_WITHIN]))
