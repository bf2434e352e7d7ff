"""Observes a request to a model, and records it as a call."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import Final

from msgspec import json
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from turnmeter.capture import estimates, recorder
from turnmeter.capture.account import Account
from turnmeter.capture.bills import Bill, Unmeasured
from turnmeter.capture.budget import Reservation, refuse, unpriced
from turnmeter.capture.estimates import Parameters
from turnmeter.capture.faults import never_raises
from turnmeter.capture.observer import Headers, Observer, Outgoing
from turnmeter.capture.origin import Origin
from turnmeter.capture.recorder import Recorder
from turnmeter.ingest.calls import setup_of
from turnmeter.ingest.formats.recording_lines import Answered, Sent
from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.providers.endpoints import Api, endpoint_of
from turnmeter.providers.exchange import Exchange, exchange_of
from turnmeter.providers.wire import MALFORMED, name_of
from turnmeter.rules.prices.lookup import Prices

_REQUEST_IDS: Final = ("request-id", "x-request-id", "x-amzn-requestid")
_FROM_SDK: Final = "x-stainless-lang"
_RETRY_KEYS: Final = ("idempotency-key", "x-idempotency-key", "amz-sdk-invocation-id")
# Requests that name no model: to a server that has only one, with a stored prompt, or to a hosted agent.
_PROOF_WITHOUT_MODEL: Final = {
    Api.CHAT: b'"messages"',
    Api.RESPONSES: b'"prompt"',
    Api.INTERACTIONS: b'"agent"',
}
# Failures that come before anything is sent, and so cost nothing.
_NEVER_SENT: Final = re.compile("Connect(Error|Timeout)|PoolTimeout|EndpointConnection|ClientConnector")

_decode_parameters: Final = json.Decoder(Parameters).decode
_last_try: Final[ContextVar[tuple[str, int, str]]] = ContextVar("last_try", default=("", 0, ""))
_models_behind: Final[dict[Setup, Setup]] = {}  # what answered for a deployment or a profile


class CallObserver(Observer):
    """Keeps the bytes as they pass, and reads them only at the end."""

    def __init__(
        self, url: str, body: bytes | None, parameters: Parameters, unanswered: Call | None, is_paid: bool
    ) -> None:
        """`unanswered` stands for the call until it has ended."""
        super().__init__(url)
        self.is_paid = is_paid
        self._body = body
        self._parameters = parameters
        self._unanswered = unanswered
        self._file: Recorder | None = None

    def reservation_for(self, budgets: list[Account], prices: Prices) -> Reservation:
        asked = self._unanswered.setup if self._unanswered else setup_of(name_of(self._parameters.model))
        setup = self._parameters.priced(_models_behind.get(asked, asked))
        prompt = estimates.most_tokens(self.url, self._body or b"", self._parameters, setup)
        rates = prices.rates(setup, recorder.now(), prompt)
        if "input" not in rates.missing:
            return Reservation(budgets, estimates.most_cost(rates, prompt, self._parameters), prices)
        if not _hides_its_model(asked) or asked in _models_behind:
            refuse(budgets[-1], unpriced(budgets[-1], setup.model))
        return Reservation(budgets, max(x.limit or 0 for x in budgets), prices)  # until an answer names it

    def depart(self, origin: Origin, headers: Headers, to: Callable[[], Recorder]) -> None:
        super().depart(origin, headers, to)
        self._note_departure(headers)

    @never_raises
    def _note_departure(self, headers: Headers) -> None:
        file = self._recorder()
        self._number = next(file.numbers)
        self._retry_group = self._group(headers, f"{file.id}{self._number:x}")
        self._file = file
        if self._origin.attempts:
            file.introduce(self._origin.attempts[-1].line)
        if self._unanswered:
            call = replace(self._unanswered, time=self._start, start=self._start)
            self._name_span([call])
            file.write(Sent(self._number, call, self._attempt_id, self._retry_group))

    def _group(self, headers: Headers, new: str) -> str:
        """The retry group. An SDK tries again in the thread or task in which it failed."""
        if key := next(filter(None, map(headers.get, _RETRY_KEYS)), None):
            return xxh3_64_hexdigest(key if isinstance(key, bytes) else key.encode())
        url, size, group = _last_try.get()
        same = (url, size) == (self.url, len(self._body or b""))
        if not same or headers.get("x-stainless-retry-count", "0") == "0":
            group = new
            _last_try.set((self.url, len(self._body or b""), group))
        return group

    def _record(self, error: str) -> Bill | None:
        body, self._body = self._body, None
        exchange = self._exchange(body, error)
        if exchange is None:
            return Bill([Call(None, Setup(), flags=Flag.PART)]) if self._status >= 300 else None
        self._write(self._number, exchange)
        call = exchange.calls[-1]
        if call.prompt:
            estimates.note_answer(call)
            if self._unanswered and _hides_its_model(self._unanswered.setup):
                _models_behind[self._unanswered.setup] = replace(call.setup, span="")
        if exchange.fetches:
            return Bill(exchange.calls, fetches=call.id) if call.prompt else None
        unmeasured = Unmeasured.of(exchange, self._parameters, body or b"", self._is_stream)
        if not unmeasured or self._status >= 400:
            return Bill(exchange.calls)
        return Bill(exchange.calls, [unmeasured], orders=call.id if self._parameters.background else "")

    def _exchange(self, body: bytes | None, error: str) -> Exchange | None:
        answer = self._answer.content()
        exchange = exchange_of(
            self.url,
            self._status,
            body,
            answer,
            time=self._began or self._start,
            start=self._start,
            end=self.last_chunk_time if self.last_chunk_time and not error else recorder.now(),
            first_token=self._answer.first_token(answer) if self._is_stream else None,
            request_id=name_of(next(filter(None, map(self._headers.get, _REQUEST_IDS)), "")),
            error=error,
        )
        if exchange and self._answer.is_abridged:
            exchange.output, exchange.items = [], {}  # the next request shows the answer whole
            exchange.calls[-1].error = exchange.calls[-1].error or (
                "" if exchange.calls[-1].prompt else "too long"
            )
        if exchange and self._was_not_served(error):
            exchange.calls[-1].flags &= ~Flag.NO_USAGE
            exchange.calls[-1].error = error or str(self._status)
        return exchange

    def _was_not_served(self, error: str) -> bool:
        return 300 <= self._status < 400 or bool(error and _NEVER_SENT.search(error))

    def _write(self, number: int, exchange: Exchange) -> None:
        self._name_span(exchange.calls)
        if self._file:
            if self._origin.attempts:  # the file may have been begun anew
                self._file.introduce(self._origin.attempts[-1].line)
            subagent = self._origin.subagent
            self._file.write(Answered(number, exchange, [], self._attempt_id, self._retry_group, subagent))

    def _name_span(self, calls: list[Call]) -> None:
        if span := "/".join(self._origin.spans):
            for call in calls:
                call.setup = replace(call.setup, span=span)


def call_observer(request: Outgoing) -> CallObserver | None:
    """None for a request that is not to a model."""
    url, endpoint = request.url, endpoint_of(request.url)
    if request.method == "GET" and endpoint.fetches:
        return CallObserver(url, None, Parameters(), None, is_paid=False)
    if request.method != "POST" or endpoint.api is Api.FREE:
        return None
    from_sdk = _FROM_SDK in request.headers
    if request.body is None:
        is_known = endpoint.model or (endpoint.api is not Api.BY_SHAPE and from_sdk)
        unanswered = unanswered_call(url, "")
        return CallObserver(url, None, Parameters(), unanswered, bool(unanswered)) if is_known else None
    try:
        parameters = _decode_parameters(request.body)
    except MALFORMED:
        return None
    # Many services have a path that ends in /messages, so a path alone proves little.
    proof = _PROOF_WITHOUT_MODEL.get(endpoint.api)
    if not (parameters.model or endpoint.model or (proof and proof in request.body)):
        return None
    unanswered = unanswered_call(url, parameters.model or "")
    # An SDK's request that names a model is paid for, even on a path that we do not know.
    return CallObserver(url, request.body, parameters, unanswered, is_paid=bool(unanswered or from_sdk))


@lru_cache(maxsize=256)
def unanswered_call(url: str, model: str) -> Call | None:
    """None where only the answer can show whether this is a model call."""
    exchange = exchange_of(url, 200, {"model": model}, None, error="unfinished")
    return exchange.calls[-1] if exchange else None


def _hides_its_model(setup: Setup) -> bool:
    """A stored prompt, an Azure deployment or a Bedrock profile."""
    return not setup.model or setup.platform == "azure" or setup.model.startswith("arn:")
