"""Logs that are one JSON document, or rows of them. As with lines, a bad record costs only itself."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Final, TypeVar

from msgspec import DecodeError, Raw, Struct, ValidationError, json

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.lenient_json import decode_or_mend
from turnmeter.ingest.log import Log

T = TypeVar("T")

ABSENT: Final = Raw()

_decoder_of: Final[Callable[[Any], json.Decoder[Any]]] = cache(partial(json.Decoder, strict=False))


class Fields(Struct, gc=False):
    """The fields of a record that matter. Text that is only sized stays `Raw`."""


class CamelFields(Struct, gc=False, rename="camel"):
    """The fields of a record whose names are in camel case."""


def parse(content: bytes | str | Raw, shape: type[T]) -> T:
    decoder: json.Decoder[T] = _decoder_of(shape)
    try:
        return decode_or_mend(decoder, content)
    except ValidationError as error:
        raise TurnmeterError(str(error)) from None
    except (DecodeError, RecursionError) as error:
        raise TurnmeterError(f"it is cut short or damaged: {error}") from None


def parse_record(log: Log, content: bytes | str | Raw, shape: type[T], name: str) -> T | None:
    """One record, or nothing and a problem that says which."""
    try:
        return parse(content, shape)
    except TurnmeterError as error:
        log.report(0, f"{name}: {error}")
        return None


def parse_records(log: Log, records: Iterable[Raw], shape: type[T], noun: str) -> Iterator[T]:
    for number, content in enumerate(records, 1):
        if (record := parse_record(log, content, shape, f"{noun} {number}")) is not None:
            yield record


def companion(log: Log, path: Path, shape: type[T]) -> T | None:
    """A file that adds to the log. It may be absent, and its damage does not cost the log."""
    from turnmeter.ingest.discovery import plain_or_compressed  # the status line does without its imports

    present = plain_or_compressed(str(path))
    return parse_record(log, Log(present).content(), shape, path.name) if present else None
