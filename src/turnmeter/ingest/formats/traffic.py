"""Recorded API traffic: one JSON object a line, with `url`, `time`, `status`, `request` and `response`."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Final

from msgspec import Raw, Struct, json

from turnmeter.ingest.lenient_json import decode_or_mend
from turnmeter.ingest.log import MAX_LINE_BYTES, Log
from turnmeter.ingest.threader import threads_of
from turnmeter.model.thread import Thread
from turnmeter.providers.exchange import Exchange, exchange_of
from turnmeter.providers.wire import MALFORMED

_URL_OF_A_MODEL: Final = re.compile(
    rb'"url"\s*:\s*"[^"]{0,500}(messages|completions|responses|Content|Predict|converse|invoke|interactions)'
)
_NULL: Final = Raw(b"null")
_LINES_TRIED: Final = 5
_LATEST_SECONDS: Final = 1e11  # a larger number counts milliseconds


class _Line(Struct, gc=False):
    url: str
    response: Raw = _NULL
    request: Raw = _NULL
    time: str | float | None = None
    status: int | None = None
    source: str | None = None
    seq: int | str | None = None


_LINE: Final = json.Decoder(_Line, strict=False)
_TEXT: Final = json.Decoder(str)
_ELEMENTS: Final = json.Decoder(list[Raw])


def recognises(log: Log) -> bool:
    if not re.search(rb'"(request|response)"\s*:', log.head):
        return False
    if _is_array(log):
        return bool(_URL_OF_A_MODEL.search(log.head))
    # A body can be longer than the head, with the other keys after it.
    with log.open() as file:
        lines = [file.readline(MAX_LINE_BYTES) for _ in range(_LINES_TRIED)]
    return any(map(_is_exchange, lines))


def _is_array(log: Log) -> bool:
    return log.head.lstrip().startswith(b"[")


def _is_exchange(line: bytes) -> bool:
    try:
        found = decode_or_mend(_LINE, line)
    except MALFORMED:
        return False
    return found.request != _NULL or found.response != _NULL


def read(log: Log) -> Iterable[Thread]:
    return threads_of(_exchanges(log))


def _elements(log: Log) -> Iterator[tuple[int, _Line]]:
    for position, element in enumerate(decode_or_mend(_ELEMENTS, log.content()), 1):
        try:
            yield 0, _LINE.decode(element)
        except MALFORMED:
            log.report(0, f"element {position} is not an exchange")


def _exchanges(log: Log) -> Iterator[Exchange]:
    for number, line in _elements(log) if _is_array(log) else log.numbered(_LINE):
        try:
            time = seconds_of(line.time)
        except (ValueError, OverflowError):
            log.report(number, "its time is not a date, so the call is counted without one")
            time = None
        status = line.status or 200
        exchange = exchange_of(line.url, status, body_of(line.request), body_of(line.response), time=time)
        if exchange:
            exchange.source = line.source or ""
            if line.seq is not None:
                exchange.identity = f"{exchange.source}#{line.seq}"
            if exchange.problem:
                log.report(number, exchange.problem)
            yield exchange


def body_of(value: Raw) -> Raw | str:
    """A body is recorded as JSON, or as a string that holds its text."""
    if bytes(memoryview(value)[:1]) != b'"':
        return value
    return decode_or_mend(_TEXT, value)


def seconds_of(time: str | float | None) -> float | None:
    """From ISO 8601, an HTTP date or a Unix time. A date that names no zone is in UTC."""
    if not time:
        return None
    if isinstance(time, str):
        moment = datetime.fromisoformat(time) if time[0].isdigit() else parsedate_to_datetime(time)
        time = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    elif time > _LATEST_SECONDS:
        time /= 1000
    if not 0 <= time < _LATEST_SECONDS:
        raise ValueError("no call was made then")
    return time
