"""OpenTelemetry exports: GenAI and OpenInference spans, and the events of Claude Code and Codex."""

import re
from typing import Final

from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread

_OTLP: Final = re.compile(rb'[\s\[]*\{\s*"resource_?(?:spans|logs|metrics)"', re.IGNORECASE)
_LATER_LINE: Final = re.compile(rb'\n\{"resource_?(?:spans|logs|metrics)"', re.IGNORECASE)
_TEMPO: Final = re.compile(rb'\s*\{\s*"(?:batches|trace)"\s*:[\s\[]*\{\s*"(?:resource|scopeSpans)')
_JAEGER: Final = re.compile(rb'\s*\{\s*"data"\s*:\s*\[\s*\{')


def recognises(log: Log) -> bool:
    head = log.head
    if _LATER_LINE.search(head):  # the first line may have been cut
        return True
    return bool(_OTLP.match(head) or _TEMPO.match(head) or (_JAEGER.match(head) and b'"spanID"' in head))


def read(log: Log) -> list[Thread]:
    from turnmeter.ingest.formats.otel.signals import threads_of

    return threads_of(log)
