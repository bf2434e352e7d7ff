"""`task`: charges calls to one try at a piece of work, keeps its running cost, and holds it to a budget."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property, wraps
from math import isfinite
from typing import Any, Final, TypeVar

from turnmeter.capture import recorder
from turnmeter.capture.faults import never_raises, warn_once
from turnmeter.capture.recorder import Recorder
from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.recording_lines import Fee, Tried
from turnmeter.model.cost import DOLLAR, Money, dollars
from turnmeter.model.thread import Attempt, Call, Flag, Meter, Setup
from turnmeter.providers.blocks import call_key
from turnmeter.providers.exchange import Exchange
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

T = TypeVar("T")

_MOST_DOLLARS: Final = 1e6
# These SDKs retry any other exception as a lost connection.
_SDK_ERRORS: Final = {"anthropic": "AnthropicError", "openai": "OpenAIError"}


class BudgetExceeded(TurnmeterError):
    """Raised in place of a call, which was not sent."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return BudgetExceeded, self.args


class RunningAttempt:
    """What `task` yields. Every method may be called from any thread, and also after the block."""

    def __init__(
        self,
        task: str,
        tags: dict[str, object],
        budget_usd: float | None = None,
        outer: "RunningAttempt | None" = None,
        to: Callable[[], Recorder] = recorder.of_process,
    ) -> None:
        if not str(task).strip():
            raise TurnmeterError("a task needs a name")
        self.id = recorder.new_id()
        self.line = Tried(Attempt(str(task), self.id), recorder.now())
        if outer:
            enclosing = outer.line.attempt
            self.line.attempt.parents = enclosing.parents | {enclosing.id: enclosing.task}
            self.line.attempt.tags = dict(enclosing.tags)
        self.is_open = True
        self.stopped: BudgetExceeded | None = None  # set once the budget has stopped a call
        self._budget = None if budget_usd is None else _money("budget_usd", budget_usd)
        self._accounts: list[RunningAttempt] = [self, *(outer._accounts if outer else ())]
        self._recorder = to
        self._lock = threading.RLock()
        self._unsettled: deque[Exchange] = deque()  # priced only if someone asks
        self._billed: set[str] = set()
        self._cost = self._unpriced = self._unknown = 0
        if self._budget is not None:
            _ = self._prices  # faulty settings show now, not in the middle of a call
        self.tag(**tags)

    def outcome(self, success: bool | None = None, criterion: str = "", *, refused: bool = False) -> None:
        """`criterion` says how it was judged. A refusal is a failure, unless you say otherwise."""
        if success not in (True, False, None):
            raise TurnmeterError("success is True, False, or None if it is not known")
        attempt = self.line.attempt
        attempt.success = None if success is None and not refused else bool(success)
        attempt.criterion, attempt.refused = str(criterion), bool(refused)
        self._save()

    def tag(self, /, **tags: object) -> None:
        self.line.attempt.tags |= {name: str(value) for name, value in tags.items() if value is not None}
        self._save()

    def fee(self, tool: str, usd: float) -> None:
        """Adds what a paid tool charged."""
        key = (call_key(recorder.new_id(), 0),)
        call = Call(recorder.now(), Setup(), flags=Flag.PART, keys=key, seeks=key, purpose=str(tool) or "fee")
        call.meters = {Meter.STATED_FEE: _money("usd", usd)}
        self.charge(Exchange([call]))
        self._save(Fee(self.id, call))

    @property
    def cost_usd(self) -> float:
        """Of the fees and finished calls so far, those of tasks inside this one included."""
        self._settle()
        return dollars(self._cost)

    @property
    def unpriced_tokens(self) -> int:
        """Tokens that `cost_usd` leaves out, because their model has no price."""
        self._settle()
        return self._unpriced

    def charge(self, exchange: Exchange) -> None:
        for account in self._accounts:
            account._unsettled.append(Exchange(exchange.calls, fetches=exchange.fetches))

    @property
    def has_budget(self) -> bool:
        return any(account._budget is not None for account in self._accounts)

    def check_budget(self) -> None:
        for account in self._accounts:
            if account._budget is not None and account._spent() >= account._budget:
                self.stopped = account.stopped = _passing_through_sdks()(
                    f"task '{account.line.attempt.task}' has cost ${dollars(account._cost):.4f} "
                    f"of its ${dollars(account._budget):g} budget, so this call was not sent"
                )
                raise self.stopped

    def _spent(self) -> Money:
        never_raises(self._settle)()
        if self._unpriced:
            warn_once("a budget cannot count calls of a model with no price. Add one in settings.toml.")
        if self._unknown:
            warn_once("a budget cannot count calls that report no usage. Chat streams need include_usage.")
        return self._cost

    @cached_property
    def _prices(self) -> Prices:
        return Prices(load_settings())

    def _settle(self) -> None:
        with self._lock:
            prices = self._prices
            while self._unsettled:
                exchange = self._unsettled.popleft()
                if exchange.fetches and exchange.calls[-1].id in self._billed:
                    continue
                if exchange.calls[-1].prompt:
                    self._billed.add(exchange.calls[-1].id)
                for call in exchange.calls:
                    rates = prices.of(call)
                    self._cost += rates.cost(call)
                    self._unpriced += rates.unpriced_tokens(call)
                    self._unknown += bool(call.flags & Flag.NO_USAGE and not call.error)

    @never_raises
    def _save(self, fee: Fee | None = None) -> None:
        file = self._recorder()
        if fee:
            file.introduce(self.line)
        file.write(fee or self.line)


_current: Final[ContextVar[RunningAttempt | None]] = ContextVar("attempt")


@contextmanager
def task(name: str, *, budget_usd: float | None = None, **tags: object) -> Iterator[RunningAttempt]:
    """Charges the metered calls inside, and those of threads and asyncio tasks started inside, to an attempt.

    Once it has cost `budget_usd`, the next call raises `BudgetExceeded`. Other keywords are tags.
    An exception that leaves the block makes the attempt a failure, unless it has an outcome.
    """
    _follow_threads()
    attempt = RunningAttempt(name, tags, budget_usd, current())
    try:
        with _charging(attempt):
            yield attempt
    except Exception as error:
        stopped = attempt.stopped if _follows_from(error, attempt.stopped) else None
        if attempt.line.attempt.success is None:
            attempt.outcome(False, "over budget" if stopped else f"raised {type(error).__name__}")
        if stopped and not isinstance(error, BudgetExceeded):  # a framework has wrapped it
            raise BudgetExceeded(*stopped.args) from error
        raise
    finally:
        attempt.is_open = False


def current() -> RunningAttempt | None:
    """The attempt that a call made here belongs to."""
    inherited: RunningAttempt | None = getattr(threading.current_thread(), "turnmeter_attempt", None)
    return _current.get(inherited if inherited and inherited.is_open else None)


@contextmanager
def _charging(attempt: RunningAttempt | None) -> Iterator[None]:
    before = current()
    _current.set(attempt)
    try:
        yield
    finally:
        _current.set(before)  # not reset, which fails if a generator ends in another context


@cache
def _follow_threads() -> None:
    """A context variable reaches asyncio tasks by itself, but no thread."""
    start = threading.Thread.start
    submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(start)
    def start_in_attempt(thread: threading.Thread) -> None:
        vars(thread)["turnmeter_attempt"] = current()
        start(thread)

    @wraps(submit)
    def submit_in_attempt(
        pool: ThreadPoolExecutor, job: Callable[..., T], /, *args: Any, **kw: Any
    ) -> Future[T]:
        attempt = current()

        def run() -> T:
            with _charging(attempt):
                return job(*args, **kw)

        return submit(pool, run)

    threading.Thread.start = start_in_attempt  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit_in_attempt  # type: ignore[method-assign,assignment]


def _passing_through_sdks() -> type[BudgetExceeded]:
    bases = (getattr(sys.modules.get(sdk), name, None) for sdk, name in _SDK_ERRORS.items())
    return type("BudgetExceeded", (BudgetExceeded, *filter(None, bases)), {"__module__": "turnmeter"})


def _follows_from(error: BaseException, stop: BudgetExceeded | None) -> bool:
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while stop and cause and cause not in seen:
        seen.append(cause)
        cause = cause.__cause__ or cause.__context__
    return any(isinstance(one, BudgetExceeded) for one in seen)


def _money(name: str, usd: float) -> Money:
    if isinstance(usd, str | bool) or not (isfinite(usd) and 0 <= usd <= _MOST_DOLLARS):
        raise TurnmeterError(f"{name} is a number of dollars from 0 to {_MOST_DOLLARS:,.0f}, not {usd!r}")
    return round(usd * DOLLAR)
