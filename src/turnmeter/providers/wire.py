"""Turns a response into a list of events, from whole JSON, server-sent events or AWS's binary frames."""

import re
from binascii import a2b_base64
from collections.abc import Iterable, Iterator
from typing import Any, Final, TypeAlias

from msgspec import DecodeError, Raw, json

from turnmeter.providers.credentials import censored

Json: TypeAlias = dict[str, Any]

# What reading JSON of an unexpected shape raises.
MALFORMED: Final = (DecodeError, ValueError, TypeError, LookupError, AttributeError, RecursionError)

_DATA_LINES: Final = re.compile(r"data:([^\n]*(?:\ndata:[^\n]*)*)")
_NAME: Final = re.compile(r"[\w.:/@~\[\]+-]{1,300}")


def name_of(value: object) -> str:
    """The value if it is an id, a model or a code. Anything else could be someone's text."""
    return censored(value) if isinstance(value, str) and _NAME.fullmatch(value) else ""


def events_of(response: object) -> list[Json]:
    """A whole response is one event. A stream that was cut yields the events that arrived whole."""
    if isinstance(response, bytes | bytearray | memoryview | Raw):
        data = bytes(response)
        # A frame opens with its length, whose first byte is zero below 16 MB.
        response = list(_aws_events(data)) if data.startswith(b"\0") else data.decode(errors="replace")
    if isinstance(response, str):
        try:
            response = json.decode(response)
        except MALFORMED:
            response = list(_sent_events(response))
    events = response if isinstance(response, list) else [response]
    return [_unwrapped(event) for event in events if isinstance(event, dict)]


def _sent_events(text: str) -> Iterator[object]:
    for data in _DATA_LINES.findall(text):
        try:
            yield {"done": True} if data.strip() == "[DONE]" else json.decode(data.replace("\ndata:", "\n"))
        except MALFORMED:
            # Some recorders drop the blank lines between events.
            for line in data.split("\ndata:") if "\n" in data else ():
                yield from _sent_events("data:" + line)


def _aws_events(data: bytes) -> Iterator[object]:
    from botocore.eventstream import EventStreamBuffer, ParserError

    frames = EventStreamBuffer()
    try:
        # The buffer copies what is left after each frame, so it is fed a little at a time.
        for start in range(0, len(data), 4096):
            frames.add_data(data[start : start + 4096])
            for frame in frames:
                failure = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
                yield {"error": {"type": failure}} if failure else json.decode(frame.payload)
    except (ParserError, DecodeError):
        return


def _unwrapped(event: Json) -> Json:
    """InvokeModel streams carry the model's own event as base64."""
    if "bytes" not in event:
        return event
    try:
        return json.decode(a2b_base64(event["bytes"]), type=Json)
    except MALFORMED:
        return {}


def merged(events: list[Json]) -> Json:
    """The latest value of each field, for streams whose events repeat the response's own fields."""
    return {name: value for event in events for name, value in event.items() if value}


def merged_usage(reports: Iterable[object]) -> Json:
    """One usage from those of several events. The latest count wins, but no zero replaces a count."""
    usage: Json = {}
    for report in reports:
        for name, value in report.items() if isinstance(report, dict) else ():
            if isinstance(value, dict):
                usage[name] = merged_usage((usage.get(name), value))
            elif value or usage.get(name) is None:
                usage[name] = value
    return usage
