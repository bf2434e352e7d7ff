"""An observer follows one HTTP request and its answer, without changing either."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

from turnmeter.capture import recorder
from turnmeter.capture.account import Account
from turnmeter.capture.answers import AnswerBuffer
from turnmeter.capture.bills import Bill
from turnmeter.capture.budget import Reservation
from turnmeter.capture.decoding import Decoder, decoder_for
from turnmeter.capture.faults import never_raises
from turnmeter.capture.origin import Origin
from turnmeter.capture.recorder import Recorder
from turnmeter.rules.prices.lookup import Prices

Headers: TypeAlias = Mapping[str, Any]  # in which names in lower case are found


class Outgoing(NamedTuple):
    """A request that is about to leave, from any HTTP library or from the proxy."""

    method: str
    url: str
    headers: Headers
    body: bytes | None  # None where it cannot be read without changing it


class Sink(Protocol):
    def add(self, piece: bytes, time: float) -> None:
        """Takes the next piece of an answer, decoded."""


class Observer:
    """Call `begin`, `feed` and `end` as the answer passes. A subclass says what is recorded."""

    is_paid = False  # whether the request may cost money

    def __init__(self, url: str) -> None:
        self.url = url
        self.reservation: Reservation | None = None
        self._status = 200
        self._is_stream = False
        self._headers: Headers = {}
        self._decode: Decoder | None = None
        self._answer = AnswerBuffer()
        self._sink: Sink = self._answer
        self._began: float | None = None
        self.last_chunk_time: float | None = None
        self._open = [True]  # popped, since that is atomic

    def reservation_for(self, budgets: list[Account], prices: Prices) -> Reservation:
        """Of a paid request. Raises `BudgetExceeded` if no budget could count it."""
        raise NotImplementedError

    def depart(self, origin: Origin, headers: Headers, to: Callable[[], Recorder]) -> None:
        """The request leaves now."""
        self._origin = origin
        self._attempt_id = origin.attempts[-1].id if origin.attempts else ""
        self._start = recorder.now()
        self._recorder = to

    def begin(self, status: int, headers: Headers, decoded: bool = False) -> None:
        """`decoded` says that the chunks will come without their content encoding."""
        self._status = status
        self._headers = headers
        self._began = recorder.now()
        self._is_stream = "stream" in headers.get("content-type", "")
        if not decoded and (encoding := headers.get("content-encoding")):
            self._decode = decoder_for(encoding)

    def feed(self, chunk: bytes) -> None:
        self.last_chunk_time = now = recorder.now()
        if self._decode:
            self._take_encoded(self._decode, chunk, now)
        else:
            self._sink.add(chunk, now)

    def end(self, error: BaseException | None = None, is_complete: bool = False) -> None:
        """Only the first call counts. `is_complete` says that the answer was read to its end."""
        try:
            self._open.pop()
        except IndexError:
            return
        is_error = error is not None and not isinstance(error, GeneratorExit)
        self._is_complete = is_complete
        self._post(self._conclude(type(error).__name__ if is_error else ""))
        self._answer.clear()

    @property
    def has_ended(self) -> bool:
        return not self._open

    @property
    def is_generated(self) -> bool:
        """An answer that is not streamed has been generated in full once it begins."""
        return self._began is not None and not self._is_stream

    @never_raises
    def _take_encoded(self, decode: Decoder, chunk: bytes, time: float) -> None:
        for piece in decode(chunk):
            self._sink.add(piece, time)

    @never_raises
    def _conclude(self, error: str) -> Bill | None:
        return self._record(error)

    def _record(self, error: str) -> Bill | None:
        """Writes what the request came to, and returns what its attempts are charged."""
        raise NotImplementedError

    def _post(self, bill: Bill | None) -> None:
        if self.reservation:
            bill = bill or Bill()
            bill.hold = self.reservation.id
            bill.prices = self.reservation.prices
        if bill:
            for attempt in self._origin.attempts:
                _post_to(attempt.account, bill)
        if self.reservation:
            self.reservation.forget()


_post_to = never_raises(Account.post)
