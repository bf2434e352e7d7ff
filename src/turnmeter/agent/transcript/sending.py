"""Sends a request through either SDK, as a stream where that is needed or asked for."""

import inspect
from collections.abc import Callable
from typing import Any, Final, TypeAlias

from turnmeter.agent.transcript.api import Api
from turnmeter.errors import TurnmeterError
from turnmeter.providers.wire import Json

OnEvent: TypeAlias = Callable[[Any], object]

# Anthropic's SDK refuses to wait for longer answers of some models in one piece.
_MOST_UNSTREAMED_TOKENS: Final = 8192
_RESPONSE_ENDINGS: Final = ("response.completed", "response.incomplete", "response.failed")


def send(api: Api, client: Any, request: Json, on_event: OnEvent | None) -> Any:
    """Returns the whole reply."""
    if not _needs_stream(request, on_event):
        return api.create(client)(**request)
    reply = None
    with _open_stream(api, client, request) as stream:
        for event in stream:
            reply = _reply_in(event) or reply
            if on_event:
                on_event(event)
    return _whole(reply)


async def send_async(api: Api, client: Any, request: Json, on_event: OnEvent | None) -> Any:
    """`send` for an async client. `on_event` may be async too."""
    if not _needs_stream(request, on_event):
        return await api.create(client)(**request)
    reply = None
    async with await awaited(_open_stream(api, client, request)) as stream:
        async for event in stream:
            reply = _reply_in(event) or reply
            if on_event:
                await awaited(on_event(event))
    return _whole(reply)


async def awaited(value: Any) -> Any:
    """The result of a function that may or may not be async."""
    return await value if inspect.isawaitable(value) else value


def _needs_stream(request: Json, on_event: OnEvent | None) -> bool:
    return bool(on_event or request.get("stream") or request.get("max_tokens", 0) > _MOST_UNSTREAMED_TOKENS)


def _open_stream(api: Api, client: Any, request: Json) -> Any:
    request = {name: value for name, value in request.items() if name != "stream"}
    if api.spelling == "anthropic":
        return client.beta.messages.stream(**request)
    # `responses.stream` would raise for a reply that reached its limit of tokens.
    return client.responses.create(**request, stream=True)


def _reply_in(event: Any) -> Any:
    """The whole reply, which only a stream's last event carries."""
    if event.type == "message_stop":
        return event.message
    return event.response if event.type in _RESPONSE_ENDINGS else None


def _whole(reply: Any) -> Any:
    if reply is None:
        raise TurnmeterError("the stream ended before the reply did; run again without a prompt to retry")
    return reply
