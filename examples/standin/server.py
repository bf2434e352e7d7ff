"""The stand-in's HTTP server, its faults and its own count."""

import json
import select
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import unquote, urlsplit

from standin import routes
from standin.cache import Cache, Clock, Usage
from standin.provider import Provider, Reply, new_id, whole
from standin.script import Json, Model, Rejected

_LONGEST_STALL_SECONDS = 30


@dataclass(frozen=True)
class Fault:
    """A status refuses the request. The others strike after so many events, when the call is billed."""

    status: int = 0
    stall_after: int | None = None  # then silence until the client leaves; 0 is before the headers
    cut_after: int | None = None  # then the connection drops


@dataclass
class Served:
    path: str
    headers: dict[str, str]
    raw: bytes = field(repr=False)  # the request body
    status: int = 200
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    fault: Fault | None = None
    sent: bytes = field(default=b"", repr=False)  # the whole answer, as meant

    @property
    def body(self) -> Json:
        body: Json = json.loads(self.raw)
        return body


class StandIn:
    def __init__(
        self, model: Model = lambda request: "Done.", clock: Clock | None = None, pace: float = 0
    ) -> None:
        """`pace` is real seconds before each event of an answer. The model is asked one request at a time."""
        self.clock, self.pace = clock or Clock(), pace
        self.served: list[Served] = []
        self.provider = Provider(model, self.clock, Cache(self.clock))
        self._faults: deque[Fault | None] = deque()
        self._recorded: deque[Json] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.standin = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def fail(self, *faults: Fault | None) -> None:
        """One for each of the next requests. None lets one pass."""
        self._faults += faults

    def replay(self, exchanges: Iterable[Json]) -> None:
        """Answers the next requests with the `status` and `response` of these. They are not in `totals`."""
        self._recorded += exchanges

    def totals(self) -> tuple[int, int, int, int]:
        """Input, cache write, cache read and output, as billed so far."""
        total = sum((served.usage for served in self.served), Usage())
        return total.input, total.cache_write, total.cache_read, total.output

    def serve(self, served: Served) -> Reply:
        with self._lock:
            served.fault = self._faults.popleft() if self._faults else None
            try:
                reply = self._reply(served)
            except Rejected as rejection:
                served.status = rejection.status
                reply = whole("", Usage(), routes.error_json(rejection.status, str(rejection)))
            served.model, served.usage, served.sent = reply.model, reply.usage, b"".join(reply.chunks)
            self.served.append(served)
            return reply

    def _reply(self, served: Served) -> Reply:
        if served.fault and served.fault.status:
            raise Rejected("A fault, as asked for.", served.fault.status)
        if self._recorded:
            exchange = self._recorded.popleft()
            served.status = exchange["status"]
            return routes.recorded(served.path, exchange["response"])
        try:
            betas = served.headers.get("anthropic-beta", "")
            return routes.reply_to(self.provider, served.path, served.body, betas)
        except Rejected:
            raise
        except Exception:  # a malformed request, or a faulty script: its author sees it in the SDK's error
            raise Rejected(traceback.format_exc()) from None


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    standin: StandIn


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # a client may leave at any time
            super().handle()

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        served = Served(unquote(urlsplit(self.path).path), headers, raw)
        reply, fault = self.server.standin.serve(served), served.fault or Fault()
        for sent, chunk in enumerate([*reply.chunks, b""]):
            if sent == fault.stall_after:
                select.select([self.connection], [], [], _LONGEST_STALL_SECONDS)
            if sent in (fault.stall_after, fault.cut_after):
                self.close_connection = True
                return
            if chunk and self.server.standin.pace:
                time.sleep(self.server.standin.pace)
            if not sent:
                self._begin(served.status, reply.content_type)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _begin(self, status: int, content_type: str) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.send_header("request-id", new_id("req_"))
        self.send_header("retry-after-ms", "1")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass
