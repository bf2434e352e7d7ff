"""Follows one HTTP request and its answer, and records them if they are a model call."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from importlib import import_module
from itertools import accumulate
from typing import Any, Final, TypeAlias

from msgspec import Struct, json
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from turnmeter.capture import recorder
from turnmeter.capture.faults import never_raises
from turnmeter.capture.recorder import Recorder
from turnmeter.capture.tasks import RunningAttempt
from turnmeter.ingest.formats.recording_lines import Answered, Sent
from turnmeter.model.thread import Call, Flag
from turnmeter.providers.endpoints import Api, endpoint_of
from turnmeter.providers.exchange import exchange_of
from turnmeter.providers.wire import MALFORMED, name_of

Headers: TypeAlias = Mapping[str, Any]  # that ignore the case of names

_REQUEST_IDS: Final = ("request-id", "x-request-id", "x-amzn-requestid")
_FROM_SDK: Final = "x-stainless-lang"
_RETRY_KEYS: Final = ("idempotency-key", "x-idempotency-key", "amz-sdk-invocation-id")
# Requests that name no model: to a server that has only one, with a stored prompt, or to a hosted agent.
_PROOF_WITHOUT_MODEL: Final = {
    Api.CHAT: b'"messages"',
    Api.RESPONSES: b'"prompt"',
    Api.INTERACTIONS: b'"agent"',
}
# Failures that come before anything is sent, and so cost nothing.
_NEVER_SENT: Final = re.compile("Connect(Error|Timeout)|PoolTimeout|EndpointConnection|ClientConnector")
_FIRST_TOKEN: Final = re.compile(
    rb'content_block_delta|contentBlockDelta|\.delta"|"candidates"|"tool_calls": ?\['
    rb'|"(?:content|reasoning|reasoning_content|refusal)": ?"[^"]'
    rb"|eyJ0eXBlIjoiY29udGVudF9ibG9ja19kZWx0"  # the first of these, as Bedrock's base64 has it
)
_LAST_EVENT: Final = re.compile(
    rb'"type": ?"(?:message_stop|response\.(?:completed|incomplete|failed))"|\ndata: ?\[DONE\]|"finishReason"'
)

_last_try: Final[ContextVar[tuple[str, int, str]]] = ContextVar("last_try", default=("", 0, ""))


class _Head(Struct, gc=False):
    model: str | None = None


_decode_head: Final = json.Decoder(_Head).decode


class Watch:
    """Keeps the bytes as they pass, and reads them only at the end."""

    def __init__(self, url: str, body: bytes | None, unanswered: Call | None) -> None:
        self._url, self._body, self._unanswered = url, body, unanswered
        self._attempt: RunningAttempt | None = None
        self._file: Recorder | None = None
        self._status, self._encoding = 200, ""
        self._headers: Headers = {}
        self._chunks: list[bytes] = []
        self._times: list[float] = []
        self._began: float | None = None
        self._open = [True]  # popped, since that is atomic

    def send(self, headers: Headers, attempt: RunningAttempt | None, to: Callable[[], Recorder]) -> None:
        """The one method that raises: `BudgetExceeded`, and then the request must not be sent."""
        # An SDK's request that names a model is paid for, even on a path that we do not know.
        if attempt and (self._unanswered or (self._body and _FROM_SDK in headers)):
            attempt.check_budget()
        self._attempt, self._start = attempt, recorder.now()
        self._note(headers, to)

    def begin(self, status: int, headers: Headers, decoded: bool = False) -> None:
        """`decoded` says that the chunks will come without their content encoding."""
        self._status, self._headers, self._began = status, headers, recorder.now()
        self._encoding = "" if decoded else headers.get("content-encoding", "")

    @property
    def is_paid_for(self) -> bool:
        """An answer that is not streamed has been generated in full once it begins."""
        return self._began is not None and not self._is_stream

    @never_raises
    def is_ending(self) -> bool:
        """Whether the client may have all that it waits for, though the connection is still open."""
        return self.is_paid_for or bool(_LAST_EVENT.search(b"".join(_decoded(self._chunks, self._encoding))))

    @property
    def _is_stream(self) -> bool:
        return "stream" in self._headers.get("content-type", "")

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._times.append(recorder.now())

    def end(self, error: BaseException | None = None) -> None:
        """The first call counts."""
        with suppress(IndexError):
            self._open.pop()
            self._record("" if error is None or isinstance(error, GeneratorExit) else type(error).__name__)
            self._body, self._chunks = None, []

    @never_raises
    def _note(self, headers: Headers, to: Callable[[], Recorder]) -> None:
        file = to()
        self._number, self._retry_group = next(file.numbers), self._group(headers)
        self._file = file
        if self._attempt:
            file.introduce(self._attempt.line)
        if self._unanswered:
            call = replace(self._unanswered, time=self._start, start=self._start)
            file.write(Sent(self._number, call, self._attempt_id, self._retry_group))

    @property
    def _attempt_id(self) -> str:
        return self._attempt.id if self._attempt else ""

    def _group(self, headers: Headers) -> str:
        """An SDK tries again in the thread or task in which it failed."""
        if key := next(filter(None, map(headers.get, _RETRY_KEYS)), None):
            return xxh3_64_hexdigest(key if isinstance(key, bytes) else key.encode())
        url, size, group = _last_try.get()
        same = (url, size) == (self._url, len(self._body or b""))
        if not same or headers.get("x-stainless-retry-count", "0") == "0":
            group = recorder.new_id()
            _last_try.set((self._url, len(self._body or b""), group))
        return group

    @never_raises
    def _record(self, error: str) -> None:
        chunks = list(_decoded(self._chunks, self._encoding))
        answer = b"".join(chunks)
        exchange = exchange_of(
            self._url,
            self._status,
            self._body,
            answer,
            time=self._began or self._start,
            start=self._start,
            end=self._times[-1] if self._times and not error else recorder.now(),
            first_token=self._first_token(answer, chunks),
            request_id=name_of(next(filter(None, map(self._headers.get, _REQUEST_IDS)), "")),
            error=error,
        )
        if exchange is None:
            return
        if 300 <= self._status < 400 or _NEVER_SENT.search(error):
            exchange.calls[-1].flags &= ~Flag.NO_USAGE
            exchange.calls[-1].error = error or str(self._status)
        if self._attempt:
            self._attempt.charge(exchange)
        if self._file:
            self._file.write(Answered(self._number, exchange, [], self._attempt_id, self._retry_group))

    def _first_token(self, answer: bytes, chunks: list[bytes]) -> float | None:
        found = self._is_stream and _FIRST_TOKEN.search(answer)
        return (
            self._times[bisect_right(list(accumulate(map(len, chunks))), found.end() - 1)] if found else None
        )


@never_raises
def watch_of(method: str, url: str, headers: Headers, body: object) -> Watch | None:
    """None for a request that is not to a model. A `body` that is not text or bytes is left unread."""
    url = url.partition("?")[0]
    endpoint = endpoint_of(url)
    if method == "GET" and endpoint.fetches:
        return Watch(url, None, None)
    if method != "POST" or endpoint.api is Api.FREE:
        return None
    data = body.encode() if isinstance(body, str) else body
    if not isinstance(data, bytes | bytearray):
        is_known = endpoint.model or (endpoint.api is not Api.BY_SHAPE and _FROM_SDK in headers)
        return Watch(url, None, _unanswered(url, "")) if is_known else None
    data = b"".join(_decoded([bytes(data)], headers.get("content-encoding", "")))
    try:
        head = _decode_head(data)
    except MALFORMED:
        return None
    # Many services have a path that ends in /messages, so a path alone proves little.
    proof = _PROOF_WITHOUT_MODEL.get(endpoint.api)
    if head.model or endpoint.model or (proof and proof in data):
        return Watch(url, data, _unanswered(url, head.model or ""))
    return None


@lru_cache(maxsize=256)
def _unanswered(url: str, model: str) -> Call | None:
    """None where only the answer can show whether this is a model call."""
    exchange = exchange_of(url, 200, {"model": model}, None, error="unfinished")
    return exchange.calls[-1] if exchange else None


def _decoded(chunks: list[bytes], encoding: str) -> Iterator[bytes]:
    """Chunk for chunk, so that a stream that was cut gives what arrived."""
    match encoding.strip().lower():
        case "gzip" | "deflate":
            return map(zlib.decompressobj(zlib.MAX_WBITS | 32).decompress, chunks)
        case "zstd":
            reader = import_module("zstandard").ZstdDecompressor().decompressobj(read_across_frames=True)
            return map(reader.decompress, chunks)
        case "br":
            return map(import_module("brotli").Decompressor().process, chunks)
    return iter(chunks)
