"""A loopback proxy that passes requests and answers on as they are, and records the model calls."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, Final, TypeAlias

import httpx2
import uvicorn
from msgspec import json

from turnmeter.capture.observer import Watch, watch_of
from turnmeter.capture.recorder import Recorder
from turnmeter.capture.tasks import BudgetExceeded, RunningAttempt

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

    def __init__(self, file: Recorder, attempt: RunningAttempt | None) -> None:
        self.requests = 0
        self._file, self._attempt = file, attempt
        self._upstreams: dict[bytes, tuple[httpx2.URL, httpx2.URL]] = {}
        self._under_way: dict[Watch, asyncio.Future[None]] = {}  # each is done once it is charged
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each event waits 40 ms
        # The client's own time-outs apply: when it leaves, the upstream request is dropped.
        self._client = httpx2.AsyncClient(
            timeout=None,
            limits=httpx2.Limits(max_connections=None),
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
        )

    def url_for(self, upstream: str, with_chatgpt: str = "") -> str:
        """A base URL to use in its place. Codex has a second upstream for people who sign in with ChatGPT."""
        name = secrets.token_hex(8)
        self._upstreams[name.encode()] = httpx2.URL(upstream), httpx2.URL(with_chatgpt or upstream)
        return f"http://127.0.0.1:{self._socket.getsockname()[1]}/{name}{'/' * upstream.endswith('/')}"

    @contextmanager
    def serving(self) -> Iterator[None]:
        config = uvicorn.Config(
            self,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="critical",
            server_header=False,
            date_header=False,
            proxy_headers=False,
            timeout_keep_alive=3600,  # so that it never closes a connection just as a client reuses it
            timeout_graceful_shutdown=2,
        )
        server, ready = uvicorn.Server(config), threading.Event()

        async def serve() -> None:
            async with self._client:
                ready.set()
                await server.serve([self._socket])

        thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        thread.start()
        ready.wait()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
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

    async def _relay(self, request: httpx2.Request, receive: Receive, send: Send) -> None:
        watch = watch_of(request.method, str(request.url), request.headers, request.content)
        try:
            if watch:
                await self._let_budget_catch_up()
                watch.send(request.headers, self._attempt, lambda: self._file)
                self._under_way[watch] = asyncio.Future()
        except BudgetExceeded as stop:
            return await _refuse(send, 402, str(stop))
        forwarding = asyncio.create_task(self._forward(request, send, watch))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((forwarding, leaving), return_when=asyncio.FIRST_COMPLETED)
            if watch and watch.is_paid_for:  # the client may not want the body, but the usage is in it
                await asyncio.wait((forwarding,), timeout=_GRACE_SECONDS)
        finally:
            leaving.cancel()
            forwarding.cancel()
            await asyncio.gather(forwarding, return_exceptions=True)
            if watch:
                watch.end()
                self._under_way.pop(watch).set_result(None)

    async def _let_budget_catch_up(self) -> None:
        """A quick client asks again before its last answer's connection has ended, and so been charged."""
        if self._attempt and self._attempt.has_budget:
            ending = [charged for watch, charged in self._under_way.items() if watch.is_ending()]
            if ending:
                await asyncio.wait(ending, timeout=_GRACE_SECONDS)

    async def _forward(self, request: httpx2.Request, send: Send, watch: Watch | None) -> None:
        """If the answer breaks off, so does ours: the server drops a connection that was left unfinished."""
        response = None
        try:
            response = await self._client.send(request, stream=True)
            if watch:
                watch.begin(response.status_code, response.headers)
            await _begin(send, response.status_code, _passed(response.headers.raw))
            async for chunk in response.aiter_raw():
                if watch:
                    watch.feed(chunk)
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            if watch:
                watch.end()
            await send({"type": "http.response.body"})
        except httpx2.HTTPError as error:
            if watch:
                watch.end(error)
            if response is None:
                await _refuse(send, 502, f"no answer from {request.url.host} ({type(error).__name__})")
        finally:
            if response is not None:
                await response.aclose()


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
