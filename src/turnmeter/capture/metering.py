"""`meter`: records the model calls of one client, or of the whole process."""

from functools import wraps
from importlib.util import find_spec
from typing import Any, Final, TypeVar, overload

from turnmeter.capture.taps import TAPS, Metered, tap
from turnmeter.errors import TurnmeterError

Client = TypeVar("Client")

_WHOLE_PROCESS: Final = object()
# The attributes that lead to what sends an SDK's requests.
_SENDERS: Final = (
    ("_client",),  # anthropic, openai
    ("_api_client", "_httpx_client"),  # google-genai
    ("_api_client", "_async_httpx_client"),
    ("_endpoint", "http_session"),  # boto3
    (),  # an httpx client itself
)


@overload
def meter() -> None: ...
@overload
def meter(client: Client) -> Client: ...
def meter(client: Any = _WHOLE_PROCESS) -> Any:
    """Records usage, blocks and timings, and no text or key. Returns the client itself.

    With no argument it covers every client of this process, those that exist already included.
    """
    if client is _WHOLE_PROCESS:
        for library in filter(find_spec, TAPS):
            tap(library)
        Metered.everything = True
        return None
    if not [sender for path in _SENDERS if _add(sender := _reached(client, path))]:
        raise TurnmeterError(
            f"{type(client).__name__} is not a client of anthropic, openai, google-genai or boto3. "
            "Call turnmeter.meter() with no argument to cover the whole process."
        )
    if _reached(client, ("_api_client", "_get_aiohttp_session")):
        _add_later_sessions(client._api_client)
    return client


def _reached(holder: object, path: tuple[str, ...]) -> object:
    for name in path:
        holder = getattr(holder, name, None)
    return holder


def _add(sender: object) -> bool:
    """False if it is no sender that can be tapped."""
    for kind in type(sender).__mro__:
        library = kind.__module__.partition(".")[0]
        if library in TAPS and kind.__name__ in ("Client", "AsyncClient", "URLLib3Session", "ClientSession"):
            tap(library)
            Metered.senders.add(sender)
            return True
    return False


def _add_later_sessions(api: Any) -> None:
    """Where aiohttp is installed, google-genai opens a session of it for each event loop."""
    session_of_loop = api._get_aiohttp_session

    @wraps(session_of_loop)
    async def metered_session(*args: Any, **kwargs: Any) -> Any:
        _add(session := await session_of_loop(*args, **kwargs))
        return session

    api._get_aiohttp_session = metered_session
