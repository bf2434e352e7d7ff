"""Listens in where the HTTP libraries send one request, below the SDKs' retries, and changes nothing."""

import weakref
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any, Final

from msgspec import json

from turnmeter.capture import recorder, tasks
from turnmeter.capture.faults import never_raises
from turnmeter.capture.observer import Headers, Watch, watch_of

_within_send: Final = ContextVar("within_send", default=False)  # one library may be another's transport


class Metered:
    """The senders whose requests are watched."""

    everything = False
    senders: "weakref.WeakSet[object]" = weakref.WeakSet()

    @classmethod
    def holds(cls, sender: object) -> bool:
        return (cls.everything or sender in cls.senders) and not _within_send.get()


@contextmanager
def _sending(watch: Watch, headers: Headers) -> Iterator[None]:
    watch.send(headers, tasks.current(), recorder.of_process)
    token = _within_send.set(True)
    try:
        yield
    except BaseException as error:
        watch.end(error)
        raise
    finally:
        _within_send.reset(token)


class _Tee:
    """Stands in for a library's response body. One that is dropped unread is recorded when collected."""

    def __init__(self, body: Any, watch: Watch) -> None:
        vars(self).update(_body=body, _watch=watch)
        weakref.finalize(self, watch.end)

    _body: Any
    _watch: Watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._body, name, value)

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._watch.end(error)
            raise

    def _passing(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        with self._failing():
            for chunk in chunks:
                self._watch.feed(chunk)
                yield chunk
        self._watch.end()

    async def _passing_async(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        with self._failing():
            async for chunk in chunks:
                self._watch.feed(chunk)
                yield chunk
        self._watch.end()

    def close(self) -> None:
        self._watch.end()
        self._body.close()


class _HttpxBody(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        return self._passing(self._body)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._passing_async(self._body)

    async def aclose(self) -> None:
        self._watch.end()
        await self._body.aclose()


class _Urllib3Body(_Tee):
    def __enter__(self) -> "_Urllib3Body":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[bytes]:
        return self._passing(self._body)

    def readinto(self, buffer: bytearray) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def stream(self, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        return self._passing(self._body.stream(*args, **kwargs))

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        with self._failing():
            chunk: bytes = self._body.read(*args, **kwargs)
        self._watch.feed(chunk)
        if self._body.closed:
            self._watch.end()
        return chunk


class _AiohttpBody(_Tee):
    def __getattr__(self, name: str) -> Any:
        member = getattr(self._body, name)
        if name in ("iter_any", "iter_chunked"):
            return lambda *args: self._passing_async(member(*args))
        return partial(self._read, member) if name in ("read", "readany", "readline") else member

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._passing_async(self._body)

    async def _read(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> bytes:
        with self._failing():
            chunk: bytes = await read(*args, **kwargs)
        self._watch.feed(chunk)
        if self._body.at_eof():
            self._watch.end()
        return chunk


def _tap_httpx(library: str) -> None:
    httpx = import_module(library)
    send, send_async = httpx.Client._send_single_request, httpx.AsyncClient._send_single_request
    sync_body = type("Body", (_HttpxBody, httpx.SyncByteStream), {})
    async_body = type("Body", (_HttpxBody, httpx.AsyncByteStream), {})

    def watched(client: object, request: Any) -> Watch | None:
        if not Metered.holds(client):
            return None
        return watch_of(request.method, str(request.url), request.headers, getattr(request, "_content", None))

    @never_raises
    def follow(response: Any, watch: Watch, body: type) -> None:
        watch.begin(response.status_code, response.headers, decoded=response.is_closed)
        if response.is_closed:  # a mock or a cache hands over the whole answer
            watch.feed(response.content)
            watch.end()
        else:
            response.stream = body(response.stream, watch)

    @wraps(send)
    def tapped(client: object, request: Any) -> Any:
        if not (watch := watched(client, request)):
            return send(client, request)
        with _sending(watch, request.headers):
            follow(response := send(client, request), watch, sync_body)
        return response

    @wraps(send_async)
    async def tapped_async(client: object, request: Any) -> Any:
        if not (watch := watched(client, request)):
            return await send_async(client, request)
        with _sending(watch, request.headers):
            follow(response := await send_async(client, request), watch, async_body)
        return response

    httpx.Client._send_single_request, httpx.AsyncClient._send_single_request = tapped, tapped_async


def _tap_urllib3_user(module: str, sender: str) -> None:
    """botocore and requests both hand out urllib3's response as `raw`."""
    owner = getattr(import_module(module), sender)
    send = owner.send

    @never_raises
    def follow(response: Any, watch: Watch, is_read: bool) -> None:
        watch.begin(response.status_code, response.headers, decoded=True)
        if is_read:
            watch.feed(response.content)
            watch.end()
        else:
            response.raw = _Urllib3Body(response.raw, watch)

    @wraps(send)
    def tapped(session: object, request: Any, *args: Any, **kwargs: Any) -> Any:
        watch = Metered.holds(session) and watch_of(
            request.method, request.url, request.headers, request.body
        )
        if not watch:
            return send(session, request, *args, **kwargs)
        with _sending(watch, request.headers):
            response = send(session, request, *args, **kwargs)
            follow(response, watch, is_read=not getattr(request, "stream_output", True))
        return response

    owner.send = tapped


def _tap_aiohttp() -> None:
    owner = import_module("aiohttp").ClientSession
    send, any_case = owner._request, import_module("multidict").CIMultiDict

    @never_raises
    def watched(
        session: Any, method: str, url: object, options: dict[str, Any]
    ) -> tuple[Watch | None, Headers]:
        headers = any_case(options.get("headers") or {})
        body = (
            options.get("data") if options.get("json") is None else json.encode(options["json"], enc_hook=str)
        )
        return watch_of(method.upper(), str(session._build_url(url)), headers, body), headers

    @never_raises
    def follow(session: Any, response: Any, watch: Watch) -> None:
        watch.begin(response.status, response.headers, decoded=session.auto_decompress)
        response.content = _AiohttpBody(response.content, watch)

    @wraps(send)
    async def tapped(session: object, method: str, url: object, **options: Any) -> Any:
        watch, headers = (Metered.holds(session) and watched(session, method, url, options)) or (None, {})
        if not watch:
            return await send(session, method, url, **options)
        with _sending(watch, headers):
            follow(session, response := await send(session, method, url, **options), watch)
        return response

    owner._request = tapped


TAPS: Final[dict[str, Callable[[], None]]] = {
    "httpx2": partial(_tap_httpx, "httpx2"),
    "httpx": partial(_tap_httpx, "httpx"),
    "botocore": partial(_tap_urllib3_user, "botocore.httpsession", "URLLib3Session"),
    "requests": partial(_tap_urllib3_user, "requests.adapters", "HTTPAdapter"),
    "aiohttp": _tap_aiohttp,
}


@cache
@never_raises
def tap(library: str) -> None:
    TAPS[library]()
