"""Serves the live page on loopback, to the one user who holds its token."""

import secrets
import signal
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Final, TypeAlias

import uvicorn
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from turnmeter.errors import TurnmeterError
from turnmeter.reports.results import as_json
from turnmeter.settings import private_folder, write_atomically

Answer: TypeAlias = Callable[[Mapping[str, str]], Struct]
"""From the parameters of a request to its figures."""

_HEADERS: Final = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class PageServer:
    """The document holds no figures. They need the token in a header: a cookie would go to every port."""

    def __init__(self, document: bytes, answer: Answer, port: int) -> None:
        self._document, self._answer, self._token = document, answer, secrets.token_urlsafe(32)
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise TurnmeterError(f"port {port} cannot be used ({error.strerror}); leave out --port") from None
        port = self._socket.getsockname()[1]
        self._hosts = f"127.0.0.1:{port}", f"localhost:{port}"
        self.address = f"http://{self._hosts[0]}/#token={self._token}"

    @contextmanager
    def doorway(self) -> Iterator[Path]:
        """A private file that leads to the page, since other users can read a browser's command line."""
        path = private_folder() / f"view-{secrets.token_hex(4)}.html"
        write_atomically(path, f'<meta http-equiv="refresh" content="0;url={self.address}">'.encode())
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def run(self, on_start: Callable[[], None]) -> None:
        """Until interrupted. Once `on_start` is called, Ctrl+C ends it quietly at any moment."""
        config = uvicorn.Config(
            self, interface="asgi3", lifespan="off", ws="none", log_level="error", server_header=False
        )
        server = uvicorn.Server(config)
        before = signal.signal(signal.SIGINT, lambda *_: setattr(server, "should_exit", True))
        try:
            with self._socket:
                on_start()
                server.run([self._socket])
        finally:
            signal.signal(signal.SIGINT, before)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Answers are worked out one at a time in this thread: each uses every core, and may fork.
        response = self._respond(Request(scope))
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    def _respond(self, request: Request) -> Response:
        host, path = request.headers.get("host"), request.scope["path"]
        if host not in self._hosts or request.headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("This page answers only at its own address.", 403)
        if request.method != "GET" or path not in ("/", "/figures"):
            return PlainTextResponse("There is nothing here.", 404)
        if path == "/":
            return HTMLResponse(self._document)
        given = request.headers.get("authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {self._token}".encode()):
            return PlainTextResponse("Open the whole address that `turnmeter view` printed.", 401)
        try:
            return Response(as_json(self._answer(request.query_params)), media_type="application/json")
        except TurnmeterError as error:
            return PlainTextResponse(str(error), 400)
