"""Hands each span or event to the reader that understands it."""

from msgspec import ValidationError

from turnmeter.ingest.formats.otel.claude_code import ClaudeCodeEvents
from turnmeter.ingest.formats.otel.codex import CodexEvents
from turnmeter.ingest.formats.otel.otlp import signals_of
from turnmeter.ingest.formats.otel.traces import Traces
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread


def threads_of(log: Log) -> list[Thread]:
    claude_code, codex, traces = ClaudeCodeEvents(), CodexEvents(), Traces()
    codex_spans = False
    for line, signal in signals_of(log):
        try:
            if signal.name.startswith("claude_code."):
                claude_code.add(signal)
            elif signal.name.startswith("codex.") and not signal.is_span:
                codex.add(signal)
            elif signal.service.startswith("codex"):
                codex_spans |= signal.is_span
            elif signal.is_span or signal.name.startswith("gen_ai."):
                traces.add(signal)
        except ValidationError as error:
            log.report(line, error)
    if codex_spans and not codex.seen:
        log.report(
            0, "Codex's spans cannot be matched with its calls and are left out; export its log events"
        )
    threads = [thread for reader in (claude_code, codex, traces) for thread in reader.threads()]
    if not threads and not log.skipped:
        log.report(0, "no span or event in it describes a model call")
    return threads
