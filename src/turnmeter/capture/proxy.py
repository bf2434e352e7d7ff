"""A loopback proxy that passes requests and answers on as they are, and records the model calls."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager, aclosing
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, Final, TypeAlias

import httpx2
from msgspec import json

from turnmeter.capture.bodies import observed
from turnmeter.capture.budget import BudgetExceeded
from turnmeter.capture.departure import depart_async
from turnmeter.capture.listener import IDLE_UPSTREAM_CONNECTIONS, Listener
from turnmeter.capture.observer import Observer, Outgoing
from turnmeter.capture.origin import Origin
from turnmeter.capture.recorder import Recorder

Message: TypeAlias = dict[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

MAX_REQUEST_BYTES: Final = 512 << 20  # the most that any provider takes
_GRACE_SECONDS: Final = 1
_OF_ONE_HOP: Final = frozenset(
    (
        b"connection",
        b"keep-alive",
        b"proxy-connection",
        b"te",
        b"transfer-encoding",
        b"upgrade",
        b"host",
        b"expect",
    )
)


class Proxy:
    """Each upstream has a path that cannot be guessed, so no other program on the machine can use it."""

    def __init__(self, file: Recorder, origin: Origin | None = None) -> None:
        """Every call is recorded in the file, and belongs to the origin."""
        self.requests = 0
        self._file = file
        self._origin = origin or Origin()
        self._upstreams: dict[bytes, tuple[httpx2.URL, httpx2.URL]] = {}
        self._listener = Listener(self)
        # The client's own time-outs apply: when it leaves, the upstream request is dropped.
        self._client = httpx2.AsyncClient(
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=IDLE_UPSTREAM_CONNECTIONS),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        )

    def url_for(self, upstream: str, with_chatgpt: str = "") -> str:
        """A base URL to use in its place. Codex has a second upstream for people who sign in with ChatGPT."""
        name = secrets.token_hex(8)
        self._upstreams[name.encode()] = httpx2.URL(upstream), httpx2.URL(with_chatgpt or upstream)
        return f"http://127.0.0.1:{self._listener.port}/{name}{'/' * upstream.endswith('/')}"

    def serving(self) -> AbstractContextManager[None]:
        return self._listener.serving(self._client)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        send = partial(self._send, send)
        name, slash, path = scope["raw_path"].removeprefix(b"/").partition(b"/")
        headers = httpx2.Headers(scope["headers"])
        if name not in self._upstreams:
            return await _refuse(
                send, 404, "this proxy forwards only to the providers that it was started for"
            )
        upstream = self._upstreams[name]["chatgpt-account-id" in headers]
        self.requests += 1
        if "websocket" in headers.get("upgrade", "").lower():  # at this status Codex falls back to HTTP
            return await _refuse(send, 426, "WebSockets are not recorded; use HTTP")
        body = bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message["body"]
            if len(body) > MAX_REQUEST_BYTES:
                return await _refuse(send, 413, f"a request may have at most {MAX_REQUEST_BYTES >> 20} MB")
            if not message["more_body"]:
                url = _joined(upstream, slash + path, scope["query_string"])
                request = httpx2.Request(
                    scope["method"], url, headers=_passed(headers.raw), content=bytes(body)
                )
                return await self._relay(request, receive, send)
        return None  # the client left

    async def _send(self, send: Send, message: Message) -> None:
        if "headers" in message and self._listener.is_crowded:
            message["headers"].append((b"connection", b"close"))
        await send(message)

    async def _relay(self, request: httpx2.Request, receive: Receive, send: Send) -> None:
        """Forwards a request for as long as the client stays."""
        observers: list[Observer] = []
        forwarding = asyncio.create_task(self._forward(request, send, observers))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((forwarding, leaving), return_when=asyncio.FIRST_COMPLETED)
            if any(
                x.is_generated for x in observers
            ):  # the client may not want the body, but it has the usage
                await asyncio.wait((forwarding,), timeout=_GRACE_SECONDS)
        finally:
            for observer in observers:
                observer.end()  # before the cancellation, which would mark a whole answer as failed
            leaving.cancel()
            forwarding.cancel()
            await asyncio.gather(forwarding, return_exceptions=True)

    async def _forward(self, request: httpx2.Request, send: Send, observers: list[Observer]) -> None:
        """If the answer breaks off, so does ours: the server drops a connection that was left unfinished."""
        outgoing = Outgoing(request.method, str(request.url), request.headers, request.content)
        try:
            if observer := await depart_async(outgoing, self._origin, lambda: self._file):
                observers.append(observer)
            response = await self._client.send(request, stream=True)
        except BudgetExceeded as stop:
            await _refuse(send, 402, str(stop))
            return
        except httpx2.HTTPError as error:
            if observer:
                observer.end(error)
            await _refuse(send, 502, f"no answer from {request.url.host} ({type(error).__name__})")
            return
        async with aclosing(response):
            chunks: AsyncIterator[bytes] = response.aiter_raw()
            if observer:
                observer.begin(response.status_code, response.headers)
                chunks = observed(chunks, observer)
            await _begin(send, response.status_code, _passed(response.headers.raw))
            async for chunk in chunks:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})


def _joined(upstream: httpx2.URL, path: bytes, query: bytes) -> httpx2.URL:
    """Only the path and query change, so no request can name another host."""
    queries = b"&".join(filter(None, (upstream.query, query)))
    base = upstream.raw_path.partition(b"?")[0].rstrip(b"/")
    return upstream.copy_with(raw_path=(base + path or b"/") + (queries and b"?" + queries))


def _passed(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _OF_ONE_HOP]


async def _begin(send: Send, status: int, headers: list[tuple[bytes, bytes]]) -> None:
    await send({"type": "http.response.start", "status": status, "headers": headers})


async def _refuse(send: Send, status: int, reason: str) -> None:
    error: Mapping[str, object] = {
        "type": "turnmeter_error",
        "code": status,
        "message": f"turnmeter: {reason}",
    }
    retry = b"true" if status >= 500 else b"false"
    await _begin(send, status, [(b"content-type", b"application/json"), (b"x-should-retry", retry)])
    await send({"type": "http.response.body", "body": json.encode({"type": "error", "error": error})})
