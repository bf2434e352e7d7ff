"""Flattens OTLP JSON, and the exports of Tempo and Jaeger, into spans and events with plain attributes."""

import re
from collections.abc import Iterator
from typing import Any, Final, TypeAlias

from msgspec import DecodeError, Raw, Struct, json

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.lenient_json import decode_or_mend
from turnmeter.ingest.log import Log

Attributes: TypeAlias = dict[str, Any]


class Signal(Struct, gc=False):
    """A span or a log event. Times are seconds since the epoch, or zero."""

    name: str
    attributes: Attributes
    resource: Attributes
    scope: str
    start: float
    end: float
    trace: str
    span: str
    parent: str = ""
    failed: bool = False
    is_span: bool = True

    @property
    def service(self) -> str:
        return str(self.resource.get("service.name", ""))


class _Value(Struct, gc=False):
    stringValue: str | None = None
    intValue: int | str | None = None
    doubleValue: float | str | None = None
    boolValue: bool | None = None
    arrayValue: "_Array | None" = None
    kvlistValue: "_Pairs | None" = None

    def plain(self) -> Any:
        for scalar in self.stringValue, self.intValue, self.doubleValue, self.boolValue:
            if scalar is not None:
                return scalar
        if self.arrayValue:
            return [value.plain() for value in self.arrayValue.values or ()]
        return _plain(self.kvlistValue.values) if self.kvlistValue else None


class _Pair(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Array(Struct, gc=False):
    values: list[_Value] | None = None


class _Pairs(Struct, gc=False):
    values: list[_Pair] | None = None


def _plain(pairs: list[_Pair] | None) -> Attributes:
    return {pair.key: value.stringValue or value.plain() for pair in pairs or () if (value := pair.value)}


class _Status(Struct, gc=False):
    code: int | str = 0


class _Item(Struct, gc=False):
    """A span or a log record."""

    attributes: list[_Pair] | None = None
    traceId: str | None = None
    spanId: str | None = None
    parentSpanId: str | None = None
    name: str = ""
    startTimeUnixNano: float = 0
    endTimeUnixNano: float = 0
    status: _Status | None = None
    eventName: str = ""
    body: _Value | None = None
    timeUnixNano: float = 0
    observedTimeUnixNano: float = 0


class _Named(Struct, gc=False):
    name: str = ""
    attributes: list[_Pair] | None = None


class _Scope(Struct, gc=False):
    scope: _Named | None = None
    spans: list[_Item] | None = None
    logRecords: list[_Item] | None = None


class _Resource(Struct, gc=False):
    resource: _Named | None = None
    scopeSpans: list[_Scope] | None = None
    instrumentationLibrarySpans: list[_Scope] | None = None  # Tempo's older name
    scopeLogs: list[_Scope] | None = None


class _Tag(Struct, gc=False):
    key: str
    value: Any = None


class _Reference(Struct, gc=False):
    refType: str = ""
    spanID: str = ""


class _JaegerSpan(Struct, gc=False):
    traceID: str
    spanID: str
    operationName: str = ""
    references: list[_Reference] | None = None
    startTime: float = 0  # microseconds
    duration: float = 0
    tags: list[_Tag] | None = None
    processID: str = ""


class _Process(Struct, gc=False):
    serviceName: str = ""


class _JaegerTrace(Struct, gc=False):
    spans: list[_JaegerSpan] = []
    processes: dict[str, _Process] = {}


class _Export(Struct, gc=False):
    resourceSpans: list[_Resource] = []
    resourceLogs: list[_Resource] = []
    resourceMetrics: Raw = Raw()
    batches: list[_Resource] = []
    trace: "_Export | None" = None
    data: list[_JaegerTrace] = []


_DECODER: Final[json.Decoder[_Export | list[_Export]]] = json.Decoder(_Export | list[_Export], strict=False)
_SPREAD_OVER_LINES: Final = re.compile(rb"\s*(?:\[|\{[^\n]{0,40}[\[{]?\r?\n)")
_LATEST: Final = 2**32


def signals_of(log: Log) -> Iterator[tuple[int, Signal]]:
    """Each span and event, with its line."""
    metrics = others = False
    for line, found in _exports(log):
        for export in found if isinstance(found, list) else [found.trace or found]:
            metrics |= bool(export.resourceMetrics)
            for signal in _otlp_signals(export) if not export.data else _jaeger_spans(export.data):
                others = True
                yield line, signal
    # Counters repeat what the events say, and those of parallel processes collide.
    if metrics and not others:
        log.report(0, "metrics do not show single calls and are not counted; export logs or traces")


def _exports(log: Log) -> Iterator[tuple[int, _Export | list[_Export]]]:
    if not _SPREAD_OVER_LINES.match(log.head):
        return log.numbered(_DECODER)
    try:
        return iter([(0, decode_or_mend(_DECODER, log.content()))])
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise TurnmeterError(f"not a whole OpenTelemetry export: {error}") from None


def _seconds(count: float, per_second: float = 1e9) -> float:
    return count / per_second if 0 < count < _LATEST * per_second else 0


def _otlp_signals(export: _Export) -> Iterator[Signal]:
    for group in (*export.resourceSpans, *export.batches, *export.resourceLogs):
        resource = _plain(group.resource.attributes) if group.resource else {}
        for scope in group.scopeSpans or group.instrumentationLibrarySpans or group.scopeLogs or ():
            library = scope.scope.name if scope.scope else ""
            for item in scope.spans or ():
                times = _seconds(item.startTimeUnixNano), _seconds(item.endTimeUnixNano)
                ids = item.traceId or "", item.spanId or "", item.parentSpanId or ""
                failed = item.status is not None and item.status.code in (2, "2", "STATUS_CODE_ERROR")
                yield Signal(item.name, _plain(item.attributes), resource, library, *times, *ids, failed)
            for item in scope.logRecords or ():
                attributes = _plain(item.attributes)
                name = str(attributes.get("event.name") or item.eventName)
                body = (item.body and item.body.stringValue) or ""
                if body.startswith("claude_code."):
                    name = body
                elif "claude_code" in library and "." not in name:
                    name = f"claude_code.{name}"
                time = _seconds(item.timeUnixNano or item.observedTimeUnixNano)
                trace, span = item.traceId or "", item.spanId or ""
                yield Signal(name, attributes, resource, library, time, time, trace, span, is_span=False)


def _jaeger_spans(traces: list[_JaegerTrace]) -> Iterator[Signal]:
    for trace in traces:
        for span in trace.spans:
            tags = {tag.key: tag.value for tag in span.tags or ()}
            resource = {"service.name": trace.processes.get(span.processID, _Process()).serviceName}
            times = _seconds(span.startTime, 1e6), _seconds(span.startTime + span.duration, 1e6)
            parent = next((link.spanID for link in span.references or () if link.refType == "CHILD_OF"), "")
            scope, failed = str(tags.get("otel.scope.name", "")), tags.get("error") in (True, "true")
            yield Signal(
                span.operationName, tags, resource, scope, *times, span.traceID, span.spanID, parent, failed
            )
