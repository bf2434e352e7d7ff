"""The proxy's server on loopback. It takes no more connections than the limit on open files lets it serve."""

import asyncio
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import Any, Final

import uvicorn

IDLE_UPSTREAM_CONNECTIONS: Final = 20
_OTHER_FILES: Final = 32  # the recording, the event loop, modules being imported, names being looked up
_WANTED_FILES: Final = 10_240  # the most that macOS allows
_PAUSE_SECONDS: Final = 0.005


def allow_more_files() -> None:
    """Call it once the program has started, which thus keeps the limit that it would have had."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(hard, _WANTED_FILES)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _most_connections() -> int:
    """Each takes two files: its own, and the one to the provider."""
    files = _WANTED_FILES
    if sys.platform != "win32":
        import resource

        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return max(2, (files - _OTHER_FILES - IDLE_UPSTREAM_CONNECTIONS) // 2) if files > 0 else _WANTED_FILES


class Listener:
    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._socket.setblocking(False)
        self.port: int = self._socket.getsockname()[1]
        self._server = uvicorn.Server(
            uvicorn.Config(
                application,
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
        )

    @property
    def is_crowded(self) -> bool:
        """Then no connection may be kept alive, or idle ones would keep out those that wait."""
        return len(self._server.server_state.connections) > _most_connections() // 2

    @contextmanager
    def serving(self, resources: AbstractAsyncContextManager[Any]) -> Iterator[None]:
        """In a thread of its own, which holds the resources meanwhile."""
        self._server.config.load()

        async def serve() -> None:
            async with resources:
                accepting = asyncio.create_task(self._accept())
                await self._server.serve(sockets=[])
                accepting.cancel()

        thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._server.should_exit = True
            thread.join()
            self._socket.close()

    async def _accept(self) -> None:
        """Connections that it cannot serve yet wait in the socket's backlog."""
        loop, config, state = asyncio.get_running_loop(), self._server.config, self._server.server_state
        protocol: Any = config.http_protocol_class
        while True:
            if len(state.connections) < _most_connections():
                with suppress(OSError):
                    connection, _ = await loop.sock_accept(self._socket)
                    connection.setsockopt(
                        socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
                    )  # or each event waits 40 ms
                    await loop.connect_accepted_socket(lambda: protocol(config, state, {}), connection)
                    continue
            await asyncio.sleep(_PAUSE_SECONDS)
