"""Keeps an answer as it arrives. Of a very long one it keeps both ends, which is where the usage stands."""

import json
import re
from bisect import bisect_right
from collections import deque
from contextlib import suppress
from itertools import accumulate
from typing import Any, Final
from zlib import crc32

from turnmeter.providers.wire import events_of

_WHOLE_BYTES: Final = 8 << 20
_END_BYTES: Final = 1 << 20
_FIRST_TOKEN: Final = re.compile(
    rb'content_block_delta|contentBlockDelta|\.delta"|"candidates"|"tool_calls": ?\['
    rb'|"(?:content|reasoning|reasoning_content|refusal)": ?"[^"]'
    rb"|eyJ0eXBlIjoiY29udGVudF9ibG9ja19kZWx0"  # the first of these, as Bedrock's base64 has it
)
# The fields that say what a call cost. A quote inside a JSON string is escaped, so no text can match.
_NAMING_FIELD: Final = re.compile(
    r'"(id|type|object|model|service_tier|modelVersion|responseId)"\s*:\s*(?=")'
)
_USAGE_FIELD: Final = re.compile(r'"(usage|usageMetadata)"\s*:\s*(?=\{)')
_decode_value: Final = json.JSONDecoder().raw_decode


class AnswerBuffer:
    def __init__(self) -> None:
        self._opening: list[bytes] = []
        self._times: list[float] = []  # of the opening's pieces
        self._ending: deque[bytes] = deque()
        self._size = 0
        self._ending_bytes = 0
        self.is_abridged = False

    def add(self, piece: bytes, time: float) -> None:
        self._size += len(piece)
        if self._size <= _WHOLE_BYTES:
            self._opening.append(piece)
            self._times.append(time)
            return
        if (room := _WHOLE_BYTES - self._size + len(piece)) > 0:
            self._opening.append(piece[:room])
            self._times.append(time)
            piece = piece[room:]
        if len(piece) > _END_BYTES:
            self.is_abridged = True
            piece = piece[-_END_BYTES:]
        self._ending.append(piece)
        self._ending_bytes += len(piece)
        while self._ending_bytes - len(self._ending[0]) >= _END_BYTES:
            self._ending_bytes -= len(self._ending.popleft())
            self.is_abridged = True

    def clear(self) -> None:
        self._opening.clear()
        self._ending.clear()

    def content(self) -> bytes | list[dict[str, Any]]:
        """The whole answer, or else the events that show its usage."""
        if not self.is_abridged:
            return b"".join([*self._opening, *self._ending] if self._ending else self._opening)
        opening, ending = b"".join(self._opening)[:_END_BYTES], b"".join(self._ending)
        if opening.startswith(b"\0"):
            return events_of(opening) + events_of(ending[_first_frame(ending) :])
        if opening.lstrip().startswith((b"{", b"[")):
            return [_fields_of(opening, ending)]
        cut_event, _, whole_events = ending.partition(b"\n")
        events = events_of(opening)
        # The event that ends a Responses stream, or that carries a picture, may be longer than what is kept.
        if last := _fields_of(b"", cut_event):
            first = events[0].get("response") if events else None
            done = (
                {"type": "response.completed", "response": {**first, **last, "status": "completed"}}
                if first
                else last
            )
            events.append(done)
        return events + events_of(whole_events)

    def first_token(self, content: object) -> float | None:
        """When the first token of a stream arrived. `content` is what that method gave."""
        opening = content if isinstance(content, bytes) else b"".join(self._opening)
        if not (found := _FIRST_TOKEN.search(opening, 0, _WHOLE_BYTES)):
            return None
        return self._times[bisect_right(list(accumulate(map(len, self._opening))), found.end() - 1)]


def _fields_of(opening: bytes, ending: bytes) -> dict[str, Any]:
    """From the two ends of a JSON object: the first of each name, and the last usage."""
    fields: dict[str, Any] = {}
    for text in (opening.decode(errors="replace"), ending.decode(errors="replace")):
        for found in _NAMING_FIELD.finditer(text) if opening else ():
            if found[1] not in fields:
                with suppress(ValueError):
                    fields[found[1]] = _decode_value(text, found.end())[0]
        for found in _USAGE_FIELD.finditer(text):
            with suppress(ValueError, RecursionError):
                fields[found[1]] = _decode_value(text, found.end())[0]
    return fields


def _first_frame(data: bytes) -> int:
    """Where a frame of AWS's event stream begins: two lengths, and then their checksum."""
    starts = (found.start() for found in re.finditer(b"\0", data))
    return next(
        (at for at in starts if crc32(data[at : at + 8]).to_bytes(4) == data[at + 8 : at + 12]), len(data)
    )
