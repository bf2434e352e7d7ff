"""Listens in where the HTTP libraries send one request, below the SDKs' retries."""

import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial, wraps
from importlib import import_module
from typing import Any, Final

from msgspec import json

from turnmeter.capture.bodies import AiohttpBody, AsyncHttpxBody, HttpxBody, Urllib3Body
from turnmeter.capture.departure import depart, depart_async
from turnmeter.capture.faults import never_raises
from turnmeter.capture.observer import Observer, Outgoing

_within_send: Final = ContextVar("within_send", default=False)  # one library may be another's transport


class Metered:
    """The senders whose requests are observed."""

    everything = False
    senders: "weakref.WeakSet[object]" = weakref.WeakSet()

    @classmethod
    def holds(cls, sender: object) -> bool:
        return (cls.everything or sender in cls.senders) and not _within_send.get()


class _Sending:
    """The time until the answer begins."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def __enter__(self) -> None:
        self._token = _within_send.set(True)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self._observer.end(error)
        _within_send.reset(self._token)


def _as_bytes(body: object) -> bytes | None:
    if isinstance(body, str):
        return body.encode(errors="replace")
    return bytes(body) if isinstance(body, bytes | bytearray) else None


def _plain(headers: Any) -> dict[str, str]:
    """httpx searches all its headers for each one that is asked for."""
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in headers.raw}


def _httpx_request(request: Any) -> Outgoing:
    body = getattr(request, "_content", None)
    fields = getattr(request.stream, "fields", ()) if body is None else ()
    if any((field.name, getattr(field, "value", None)) == ("purpose", "batch") for field in fields):
        body = request.read()  # a batch's requests; httpx then sends what it has read
    return Outgoing(request.method, str(request.url), _plain(request.headers), body)


@never_raises
def _follow_httpx(response: Any, observer: Observer, body: type) -> None:
    observer.begin(response.status_code, _plain(response.headers), decoded=response.is_closed)
    if response.is_closed:  # a mock or a cache hands over the whole answer
        observer.feed(response.content)
        observer.end(is_complete=True)
    else:
        response.stream = body(response.stream, observer)


def _tap_httpx(library: str) -> None:
    httpx = import_module(library)
    send, send_async = httpx.Client._send_single_request, httpx.AsyncClient._send_single_request
    sync_body = type("Body", (HttpxBody, httpx.SyncByteStream), {})
    async_body = type("Body", (AsyncHttpxBody, httpx.AsyncByteStream), {})

    @wraps(send)
    def tapped(client: object, request: Any) -> Any:
        observer = Metered.holds(client) and depart(_httpx_request(request))
        if not observer:
            return send(client, request)
        with _Sending(observer):
            response = send(client, request)
        _follow_httpx(response, observer, sync_body)
        return response

    @wraps(send_async)
    async def tapped_async(client: object, request: Any) -> Any:
        observer = Metered.holds(client) and await depart_async(_httpx_request(request))
        if not observer:
            return await send_async(client, request)
        with _Sending(observer):
            response = await send_async(client, request)
        _follow_httpx(response, observer, async_body)
        return response

    httpx.Client._send_single_request = tapped
    httpx.AsyncClient._send_single_request = tapped_async


def _tap_urllib3_user(module: str, sender: str, decodes: bool) -> None:
    """botocore and requests both hand out urllib3's response as `raw`."""
    owner = getattr(import_module(module), sender)
    send = owner.send

    @never_raises
    def follow(response: Any, observer: Observer, is_read: bool) -> None:
        observer.begin(response.status_code, response.headers, decoded=decodes)
        if is_read:
            observer.feed(response.content)
            observer.end(is_complete=True)
        else:
            response.raw = Urllib3Body(response.raw, observer, decodes)

    @wraps(send)
    def tapped(session: object, request: Any, *args: Any, **kwargs: Any) -> Any:
        observer = Metered.holds(session) and depart(
            Outgoing(request.method, request.url, request.headers, _as_bytes(request.body))
        )
        if not observer:
            return send(session, request, *args, **kwargs)
        with _Sending(observer):
            response = send(session, request, *args, **kwargs)
        follow(response, observer, is_read=not getattr(request, "stream_output", True))
        return response

    owner.send = tapped


def _tap_aiohttp() -> None:
    owner = import_module("aiohttp").ClientSession
    send, any_case = owner._request, import_module("multidict").CIMultiDict

    @never_raises
    def outgoing(session: Any, method: str, url: object, options: dict[str, Any]) -> Outgoing:
        given = options.get("json")
        body = _as_bytes(options.get("data")) if given is None else json.encode(given, enc_hook=str)
        headers = any_case(options.get("headers") or {})
        return Outgoing(method.upper(), str(session._build_url(url)), headers, body)

    @never_raises
    def follow(session: Any, response: Any, observer: Observer) -> None:
        observer.begin(response.status, response.headers, decoded=session.auto_decompress)
        response.content = AiohttpBody(response.content, observer)

    @wraps(send)
    async def tapped(session: object, method: str, url: object, **options: Any) -> Any:
        request = Metered.holds(session) and outgoing(session, method, url, options)
        observer = request and await depart_async(request)
        if not observer:
            return await send(session, method, url, **options)
        with _Sending(observer):
            response = await send(session, method, url, **options)
        follow(session, response, observer)
        return response

    owner._request = tapped


TAPS: Final[dict[str, Callable[[], None]]] = {
    "httpx2": partial(_tap_httpx, "httpx2"),
    "httpx": partial(_tap_httpx, "httpx"),
    "botocore": partial(_tap_urllib3_user, "botocore.httpsession", "URLLib3Session", decodes=False),
    "requests": partial(_tap_urllib3_user, "requests.adapters", "HTTPAdapter", decodes=True),
    "aiohttp": _tap_aiohttp,
}


@cache
@never_raises
def tap(library: str) -> None:
    TAPS[library]()
