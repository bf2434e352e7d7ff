"""The providers' batch APIs: the requests that a batch orders, and the results that come back later.

An ordered request is a call with unknown usage. It shares a key with its result, which supplies the usage.
"""

import re
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from msgspec import Raw, Struct, json
from msgspec.structs import replace

from turnmeter.model.thread import Call, Flag
from turnmeter.providers.blocks import call_key
from turnmeter.providers.exchange import Exchange, exchange_of
from turnmeter.providers.wire import MALFORMED, Json, name_of

_NULL: Final = Raw(b"null")
_OPENAI_PATHS: Final = {"response": "responses", "list": "embeddings", "text_completion": "completions"}
_JSON_LINE: Final = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?[ \t]*(\{.*)")


class Ordered(NamedTuple):
    """One request of a batch."""

    name: str  # the caller's own id for it, or else its place
    url: str
    body: bytes


class _Request(Struct, gc=False):
    custom_id: str = ""
    params: Raw = _NULL  # Anthropic
    url: str = ""  # OpenAI
    body: Raw = _NULL


class _Order(Struct, gc=False):
    requests: list[_Request] = []
    batch: Any = None  # Gemini


def requests_in_order(url: str, body: bytes) -> list[Ordered]:
    """Those that stand in the request that creates a batch. There are none if it names a file."""
    order = json.decode(body, type=_Order)
    if order.requests:
        return [Ordered(x.custom_id, url.removesuffix("/batches"), bytes(x.params)) for x in order.requests]
    try:
        inline = (order.batch.get("inputConfig") or order.batch["input_config"])["requests"]["requests"]
    except MALFORMED:
        return []
    url = url.replace(":batchGenerate", ":generate").replace(":asyncBatchEmbed", ":embed")
    return [Ordered(str(place), url, json.encode(x["request"])) for place, x in enumerate(inline)]


def requests_in_upload(url: str, upload: bytes) -> Iterator[Ordered]:
    """From the multipart body that uploads OpenAI's input file."""
    for line in _JSON_LINE.finditer(upload):
        request = json.decode(line[1], type=_Request)
        path = request.url.removeprefix("/v1")
        yield Ordered(request.custom_id, url.removesuffix("/files") + path, bytes(request.body))


def order_key(batch: str, name: str) -> int:
    """With an empty name, the key of a batch whose requests were not seen."""
    return call_key(f"batch {batch} {name}", 0)


def as_batched(exchange: Exchange) -> Exchange:
    for call in exchange.calls:
        call.setup = replace(call.setup, tier="batch")
    return exchange


class Results:
    """Reads the results of one batch, a record at a time."""

    def __init__(self, batch: str = "", host: str = "") -> None:
        """The batch's id is in no result. `host` is where they were fetched, if they were."""
        self._batch = batch
        self._host = host
        self._count = 0
        self._stands_for_batch = True

    def read(self, record: Json, time: float | None = None) -> Exchange | None:
        """None if the record is no result."""
        found = _result_in(record)
        if not found:
            return None
        host, path, status, answer = found
        created = answer.get("created") or answer.get("created_at")
        time = created if isinstance(created, int | float) and 0 < created < 1e10 else time
        request = record.get("modelInput") or record.get("request")
        exchange = exchange_of(f"https://{self._host or host}{path}", status, request, answer, time=time)
        if not exchange:
            return None
        name = str(record.get("custom_id") or record.get("key") or record.get("recordId") or self._count)
        self._count += 1
        self._link(exchange.calls[-1], name)
        return as_batched(exchange)

    def _link(self, call: Call, name: str) -> None:
        if not self._batch:
            return
        call.keys = call.seeks = (order_key(self._batch, name),)
        if self._stands_for_batch and not call.flags & Flag.NO_USAGE:
            call.seeks += (order_key(self._batch, ""),)
            self._stands_for_batch = False


def _result_in(record: Json) -> tuple[str, str, int, Json] | None:
    """The host, path, status and answer of the call that would have given this result."""
    result, response = record.get("result"), record.get("response")
    if "custom_id" in record and isinstance(result, dict) and "type" in result:
        failure = {"error": {"type": name_of(result["type"])}}  # errored, canceled or expired: none is billed
        message = result.get("message")
        return "api.anthropic.com", "/v1/messages", 200 if message else 400, message or failure
    if "custom_id" in record and "response" in record:
        body = (response or {}).get("body") or {}
        path = _OPENAI_PATHS.get(body.get("object", ""), "chat/completions")
        return "api.openai.com", f"/v1/{path}", (response or {}).get("status_code") or 400, body
    if "modelInput" in record and ("modelOutput" in record or "error" in record):
        output = record.get("modelOutput") or {}
        path = f"/model/{name_of(output.get('model')) or 'unknown'}/invoke"
        return "bedrock-runtime.amazonaws.com", path, 200 if output else 400, output
    return _gemini_result_in(record)


def _gemini_result_in(record: Json) -> tuple[str, str, int, Json] | None:
    response = record.get("response")
    host = "aiplatform.googleapis.com" if "request" in record else "generativelanguage.googleapis.com"
    if isinstance(response, dict) and "usageMetadata" in response:
        return (
            host,
            f"/v1/models/{name_of(response.get('modelVersion')) or 'unknown'}:generateContent",
            200,
            response,
        )
    if isinstance(record.get("error"), dict) and record.keys() <= {"key", "metadata", "error"}:
        return host, "/v1/models/unknown:generateContent", 400, {}
    return None
