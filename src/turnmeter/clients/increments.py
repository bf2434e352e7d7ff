"""Gives a transcript's new lines to the Claude Code reader, without reading the old ones again.

A reply spans several lines, which may come in different reads. So the last few lines that bear on the bill
are kept, stripped of their text, and go before the new ones.
"""

import io
import re
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, Final, NamedTuple, TypeVar, cast

from msgspec import json

from turnmeter.ingest.formats import claude_code
from turnmeter.ingest.formats.claude_code.lines import Line, Message, ModelCall, Progress
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Call, Thread
from turnmeter.providers.blocks import call_key

T = TypeVar("T")

_KEPT_LINES: Final = 16
_SEARCH_COUNT: Final = re.compile(b'"searchCount"')


class Increment(NamedTuple):
    threads: list[Thread]
    calls: list[tuple[int, Call]]  # each under a key that its other sightings share
    withdrawn: set[int]  # keys of earlier reads that the rest of their reply has replaced
    recap: bytes  # for the next read
    started: float | None  # the first dated line


def read_increment(path: str, recap: bytes, lines: bytes) -> Increment:
    before = _keyed(list(claude_code.read(_Excerpt(path, recap)))) if recap else []
    excerpt = _Excerpt(path, recap + lines)
    threads = list(claude_code.read(excerpt))
    calls = _keyed(threads)
    withdrawn = {key for key, _ in before} - {key for key, _ in calls}
    return Increment(threads, calls, withdrawn, json.Encoder().encode_lines(excerpt.recap), excerpt.started)


def _keyed(threads: list[Thread]) -> list[tuple[int, Call]]:
    # A step's own keys can depend on its first line, which a later read may no longer hold.
    return [
        (call_key(call.id, call.prompt) if call.id and not call.purpose else call.seeks[0], call)
        for thread in threads
        for call in thread.calls
    ]


class _Excerpt(Log):
    def __init__(self, path: str, lines: bytes) -> None:
        self.path, self.problems, self.skipped = path, [], 0
        self.head, self._codec, self._start = b"", "", 0
        self.recap: deque[dict[str, Any]] = deque(maxlen=_KEPT_LINES)
        self.started: float | None = None
        self._lines = lines

    def open(self) -> IO[bytes]:
        return io.BytesIO(self._lines)

    def batches(self, decoder: json.Decoder[T]) -> Iterator[list[T]]:
        for batch in super().batches(decoder):
            for line in cast(list[Line], batch):
                self._note(line)
            yield batch

    def _note(self, line: Line) -> None:
        if line.timestamp and not self.started:
            self.started = line.timestamp.timestamp()
        if kept := _without_text(line):
            if self.recap and kept["type"] == self.recap[-1]["type"] == "user":
                self.recap.pop()
            self.recap.append(kept)
        # Sizing results and images is most of the reader's work. Only a search's result has a fee.
        is_free = line.type == "user" and not _SEARCH_COUNT.search(line.tool_use_result)
        if is_free and type(line.message) is Message:
            line.message.content = "-"


def _without_text(line: Line) -> dict[str, Any] | None:
    """None for a line that no later one needs."""
    message, progress = line.message, line.data
    kept: dict[str, Any]
    if type(message) is Message and message.usage:
        parts = message.content if type(message.content) is list else []
        tools = [{"type": x.type, "id": x.id, "name": x.name} for x in parts if x.type == "tool_use"]
        names = {"id": message.id, "model": message.model, "stop_reason": message.stop_reason}
        kept = {"message": names | {"usage": message.usage, "content": tools}, "requestId": line.request_id}
    elif line.type == "user":  # its time is when the next request was sent
        kept = {"message": {"content": "-"}}
    elif type(progress) is Progress and type(progress.message) is Line:
        inner = _without_text(progress.message)
        if inner is None:
            return None
        kept = {"data": {"agentId": progress.agent_id, "message": inner}}
    elif line.attachment and type(line.attachment.sent) is ModelCall:
        kept = {"attachment": {"sent": {"model": line.attachment.sent.model}}}
    elif line.subtype == "compact_boundary":
        kept = {"subtype": line.subtype}
    else:
        return None
    place = {"isSidechain": line.is_sidechain, "agentId": line.agent_id, "sessionId": line.session_id}
    return kept | place | {"type": line.type, "uuid": line.uuid, "timestamp": line.timestamp}
