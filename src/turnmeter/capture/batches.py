"""Observes a batch: the upload of its requests, its creation, its status, and the download of its results."""

import re
from collections import OrderedDict
from typing import Any, Final, TypeVar
from urllib.parse import urlsplit

from msgspec import json
from msgspec.structs import replace

from turnmeter.capture.account import Account
from turnmeter.capture.bills import Bill, Unmeasured
from turnmeter.capture.budget import Reservation, refuse, unpriced
from turnmeter.capture.calls import CallObserver
from turnmeter.capture.estimates import Parameters
from turnmeter.capture.faults import never_raises
from turnmeter.capture.observer import Observer, Outgoing
from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.providers import batches
from turnmeter.providers.batches import Ordered, Results, as_batched, order_key
from turnmeter.providers.exchange import Exchange, exchange_of
from turnmeter.providers.wire import MALFORMED, Json, events_of, name_of
from turnmeter.rules.prices.lookup import Prices

T = TypeVar("T")

_ABOUT_BATCHES: Final = re.compile("[bB]atch|/files|/model-invocation-job")
_CREATES: Final = re.compile(
    r"/batches$|:batchGenerateContent$|:asyncBatchEmbedContent$|/batchPredictionJobs$|/model-invocation-job$"
)
# Many services have a path that ends in /batches, so the body must agree.
_ORDER_FIELDS: Final = re.compile(rb'"(?:custom_id|input_file_id|inputConfig|input_config|inputDataConfig)"')
_RESULTS: Final = re.compile(r"/batches/([^/]+)/results$|/files/([^/:]+)(?:/content|:download)$")
_STATUS: Final = re.compile(r"/batches(?:/[^/:]+)?$")
_LONGEST_LINE_BYTES: Final = 32 << 20
_REMEMBERED_FILES: Final = 64


class _Item:
    """A request of a batch, without its text."""

    def __init__(self, ordered: Ordered) -> None:
        exchange = exchange_of(ordered.url, 200, ordered.body, None) or Exchange([_unseen_call()])
        self.name = ordered.name
        self.exchange = as_batched(exchange)
        self.unmeasured = Unmeasured.of(exchange, json.decode(ordered.body, type=Parameters), ordered.body)


_uploads: Final[OrderedDict[str, list[_Item]]] = OrderedDict()  # by the id of the file
_batches: Final[OrderedDict[str, tuple[str, bool]]] = (
    OrderedDict()
)  # by result file: whose, and if the main one


def batch_observer(request: Outgoing) -> Observer | None:
    url, body = request.url, request.body or b""
    if not _ABOUT_BATCHES.search(url):
        return None
    if request.method == "POST" and _CREATES.search(url) and _ORDER_FIELDS.search(body):
        return _OrderObserver(url, body)
    if request.method == "POST" and url.endswith("/files") and b'"custom_id"' in body:
        return _UploadObserver(url, body)
    if request.method == "GET" and (found := _RESULTS.search(url)):
        batch, is_main = (found[1], True) if found[1] else _batches.get(found[2], ("", False))
        return _ResultsObserver(url, batch, is_main)
    return _StatusObserver(url) if request.method == "GET" and _STATUS.search(url) else None


def _unseen_call() -> Call:
    return Call(None, Setup(tier="batch"), flags=Flag.NO_USAGE)


def _remember(table: OrderedDict[str, T], name: str, value: T) -> None:
    table[name] = value
    if len(table) > _REMEMBERED_FILES:
        table.popitem(last=False)


def _id_in(answer: Json) -> str:
    """Gemini's, Vertex's and Bedrock's are the end of a path."""
    return name_of(answer.get("id") or answer.get("name") or answer.get("jobArn")).rpartition("/")[2]


class _UploadObserver(Observer):
    def __init__(self, url: str, body: bytes) -> None:
        super().__init__(url)
        self._items = list(map(_Item, batches.requests_in_upload(url, body)))

    def _record(self, error: str) -> None:
        for answer in events_of(self._answer.content()):
            _remember(_uploads, _id_in(answer), self._items)


class _OrderObserver(CallObserver):
    """Records each request of a new batch as a call whose usage is not known yet."""

    def __init__(self, url: str, body: bytes) -> None:
        super().__init__(url, None, Parameters(), replace(_unseen_call(), error="unfinished"), is_paid=True)
        try:
            self._items = list(map(_Item, batches.requests_in_order(url, body)))
            self._items = self._items or _uploads.get(json.decode(body).get("input_file_id"), [])
        except MALFORMED:
            self._items = []
        self._unmeasured = [item.unmeasured for item in self._items if item.unmeasured]

    def reservation_for(self, budgets: list[Account], prices: Prices) -> Reservation:
        account = budgets[-1]
        if not self._items:
            reason = (
                "cannot count a batch whose requests did not pass through a metered client of this process"
            )
            refuse(account, f"the budget of task '{account.task}' {reason}")
        for setup in {part.call.setup for part in self._unmeasured}:
            if "input" in prices.rates(setup).missing:
                refuse(account, unpriced(account, setup.model))
        amount = sum(part.estimate(prices) for part in self._unmeasured)
        return Reservation(budgets, amount, prices, must_fit=True)

    def _record(self, error: str) -> Bill:
        if self._status >= 400 or self._was_not_served(error):
            failed = replace(_unseen_call(), flags=0, error=error or str(self._status))
            return Bill([self._write_dated(self._number, Exchange([failed]))])
        batch = _id_in((events_of(self._answer.content()) or [{}])[0])
        orders = [(item.name, item.exchange) for item in self._items] or [("", Exchange([_unseen_call()]))]
        calls = []
        for place, (name, exchange) in enumerate(orders):
            keys = (order_key(batch, name),) if batch else ()
            order = replace(exchange, calls=[replace(exchange.calls[-1], keys=keys, seeks=keys, error=error)])
            number = next(self._file.numbers) if place and self._file else self._number
            calls.append(self._write_dated(number, order))
        unseen = [Unmeasured(calls[0], Parameters(), 0, 0, True, False)]
        return Bill(calls, self._unmeasured or unseen, orders=batch)

    def _write_dated(self, number: int, exchange: Exchange) -> Call:
        exchange.calls[-1].time = exchange.calls[-1].start = self._start
        self._write(number, exchange)
        return exchange.calls[-1]


class _ResultsObserver(CallObserver):
    """Records a result file line by line, as it may be very large. Any other file is passed over."""

    def __init__(self, url: str, batch: str, is_main: bool) -> None:
        """The main file of a batch holds all that was billed."""
        super().__init__(url, None, Parameters(), None, is_paid=False)
        self._batch = batch if is_main else ""
        self._results: Results | None = Results(batch, urlsplit(url).hostname or "")
        self._line = bytearray()
        self._calls: list[Call] = []
        self._sink = self

    @never_raises
    def add(self, piece: bytes, time: float) -> None:
        if self._results and self._status == 200:
            *whole, rest = piece.split(b"\n")
            for ending in whole:
                self._take_line(ending)
            self._line += rest
            if len(self._line) > _LONGEST_LINE_BYTES:
                self._results = None

    def _take_line(self, ending: bytes) -> None:
        line, self._line = self._line + ending, bytearray()
        try:
            if line.strip():
                self._take_result(json.decode(line, type=Json))
        except MALFORMED:
            self._results = self._results if self._calls else None

    def _take_result(self, record: Json) -> None:
        exchange = self._results and self._results.read(record, self._start)
        if not exchange:
            raise ValueError("it is no result")
        exchange.fetches = bool(exchange.calls[-1].prompt)
        self._calls += exchange.calls
        if self._file:
            self._write(next(self._file.numbers), exchange)

    def _record(self, error: str) -> Bill | None:
        self.add(b"\n", self._start)
        is_whole = self._calls and self._is_complete
        return Bill(self._calls, fetches=self._batch) if self._batch and is_whole else None


class _StatusObserver(_ResultsObserver):
    """Learns which files hold a batch's results. Gemini's may stand in the status itself."""

    def __init__(self, url: str) -> None:
        super().__init__(url, "", is_main=False)

    def add(self, piece: bytes, time: float) -> None:
        self._line += piece

    def _record(self, error: str) -> Bill | None:
        for answer in events_of(self._line):
            listed = answer.get("data")
            for status in listed if isinstance(listed, list) else [answer]:
                if isinstance(status, dict):
                    self._read_status(status)
        return Bill(self._calls, fetches=self._batch) if self._calls else None

    def _read_status(self, status: Json) -> None:
        batch = _id_in(status)
        output = _reached(status, "metadata", "output") or _reached(status, "response")
        for name in (
            status.get("output_file_id"),
            _reached(output, "responsesFile"),
            status.get("error_file_id"),
        ):
            if isinstance(name, str):
                _remember(_batches, name.rpartition("/")[2], (batch, name != status.get("error_file_id")))
        self._batch = batch
        self._results = Results(batch, urlsplit(self.url).hostname or "")
        for record in _reached(output, "inlinedResponses", "inlinedResponses") or ():
            self._take_result(record)


def _reached(value: Any, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value
