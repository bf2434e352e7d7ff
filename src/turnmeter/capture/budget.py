"""Holds calls to their budgets: a call reserves its estimated cost before it leaves, and settles afterwards.

A call may leave while what is spent and reserved is under the budget, so the bill can pass the budget by one
call at most. Where only reservations stand in its way, it waits.
"""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Final, NoReturn
from weakref import WeakKeyDictionary, WeakSet

from turnmeter.capture.account import Account, Balance, Hold
from turnmeter.capture.faults import warn_once
from turnmeter.capture.recorder import Process
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import Money, dollars
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import settings_path

# These SDKs retry any other exception as a lost connection.
_SDK_ERRORS: Final = {"anthropic": "AnthropicError", "openai": "OpenAIError"}
_FIRST_PAUSE_SECONDS: Final = 0.002
_LONGEST_PAUSE_SECONDS: Final = 0.05
_PATIENCE_SECONDS: Final = 900  # with no call ending; the SDKs give up on one after 600
_PATIENCE_IN_LOOP_SECONDS: Final = 2  # for a call that blocks the event loop of those it waits for

_numbers: Final = count()
# By the id of their holds, this process's calls that are under way.
_under_way: Final[dict[str, "Reservation"]] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_under_way.clear)
# The threads and asyncio tasks that an account has refused a call.
_refused: Final[WeakKeyDictionary[Account, WeakSet[object]]] = WeakKeyDictionary()


class BudgetExceeded(TurnmeterError):
    """Raised in place of a call, which was not sent."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return BudgetExceeded, self.args


class Reservation:
    """Money that one request sets aside in each of its budgets."""

    def __init__(
        self, accounts: Sequence[Account], amount: Money, prices: Prices, must_fit: bool = False
    ) -> None:
        """`must_fit` is for a batch, which could pass the budget by far more than a call."""
        self.id = f"{Process.id} {next(_numbers)}"
        self.prices = prices
        self.read_ahead: Callable[[], None] | None = None  # reads its answer, should the program not do so
        self._accounts = accounts
        self._amount = amount
        self._must_fit = must_fit
        self._loop = running_loop()
        self._is_async = False

    def take(self) -> None:
        for pause in self._tries():
            time.sleep(pause)

    async def take_async(self) -> None:
        self._is_async = True
        for pause in self._tries():
            import anyio

            await anyio.sleep(pause)

    def forget(self) -> None:
        """Call it once the request's bill, which frees the money, has been posted."""
        _under_way.pop(self.id, None)
        self.read_ahead = None

    def _tries(self) -> Iterator[float]:
        """The pauses between them."""
        pause, since, awaited = _FIRST_PAUSE_SECONDS, 0.0, list[str]()
        while blocked := self._try():
            account, holds = blocked
            if holds != awaited:
                since, awaited = time.monotonic(), holds
            self._help_along(account, holds, time.monotonic() - since)
            yield pause
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        _under_way[self.id] = self

    def _try(self) -> tuple[Account, list[str]] | None:
        """Reserves in all the accounts, or in none. Then it gives the one that is full, with its holds."""
        for place, account in enumerate(self._accounts):
            try:
                verdict = account.change(lambda balance: self._hold(account, balance))  # noqa: B023
            except OSError as error:
                verdict = f"the budget of task '{account.task}' cannot be read ({error})"
            if verdict:
                for taken in self._accounts[:place]:
                    taken.change(lambda balance: balance.holds.pop(self.id, None))
                return refuse(account, verdict) if isinstance(verdict, str) else (account, verdict)
        return None

    def _hold(self, account: Account, balance: Balance) -> str | list[str]:
        """Why the call is refused, or the holds that it must wait for. Neither if it may leave."""
        limit, spent = account.limit or 0, balance.spent
        if balance.unpriced_tokens:
            return unpriced(account, balance.unpriced_model)
        if spent >= limit:
            return f"task '{account.task}' has {_used(balance)} of its ${dollars(limit):g} budget"
        if self._must_fit and spent + self._amount > limit:
            return (
                f"task '{account.task}' has ${dollars(limit - spent):.4f} left of its ${dollars(limit):g} "
                f"budget, and this batch may cost ${dollars(self._amount):.4f}"
            )
        if balance.holds and spent + balance.reserved + self._must_fit * self._amount >= limit:
            holds = list(balance.holds)
            _write_off_dead_processes(balance)
            return holds
        balance.holds[self.id] = Hold(Process.id, self._amount + balance.largest_excess)
        return []

    def _help_along(self, account: Account, holds: list[str], waited: float) -> None:
        """Keeps a call from waiting for ever on those that wait for it."""
        patience = _PATIENCE_SECONDS
        for other in filter(None, map(_under_way.get, holds)):
            if read_ahead := other.read_ahead:
                read_ahead()
            if not self._is_async and other._is_async and other._loop is self._loop:
                patience = _PATIENCE_IN_LOOP_SECONDS
        if waited > patience:
            refuse(
                account, f"the budget of task '{account.task}' is reserved by calls that cannot end meanwhile"
            )


def unpriced(account: Account, model: str) -> str:
    """The reason for refusing a model that has no price, with the way to give it one."""
    reason = (
        f"the budget of task '{account.task}' cannot count '{model}', which has no price. Add to "
        f'{settings_path()} a [[prices]] row with model = "{model}", input and output (dollars a million '
        "tokens), or name the model that it stands for under [aliases]"
    )
    warn_once(reason + ".")
    return reason


def refuse(account: Account, reason: str) -> NoReturn:
    message = f"{reason}. This call was not sent"
    with suppress(OSError):
        account.change(lambda balance: setattr(balance, "stopped", reason))
    _refused.setdefault(account, WeakSet()).add(_worker())
    bases = (getattr(sys.modules.get(sdk), name, None) for sdk, name in _SDK_ERRORS.items())
    passing = type("BudgetExceeded", (BudgetExceeded, *filter(None, bases)), {"__module__": "turnmeter"})
    raise passing(message)


def stop_leftover(account: Account) -> None:
    """Refuses the call of a worker that a stopped task left behind, as `gather` leaves its other coroutines.

    A worker that goes on after a refusal serves others too, and is refused no more.
    """
    if (reason := account.state().stopped) and _worker() not in _refused.get(account, ()):
        refuse(account, reason)


def begin_job() -> None:
    """Each job of a pool is a worker of its own, though it shares a thread with others."""
    for workers in list(_refused.values()):
        workers.discard(threading.current_thread())


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()  # the public function raises where there is none, which is slower


def _worker() -> object:
    return (running_loop() and asyncio.current_task()) or threading.current_thread()


def _used(balance: Balance) -> str:
    cost = f"cost ${dollars(balance.cost):.4f}"
    if not balance.estimated:
        return cost
    return f"{cost}, and an estimated ${dollars(balance.estimated):.4f} in calls that gave no usage,"


def _write_off_dead_processes(balance: Balance) -> None:
    """A worker that was killed never settles, so what it reserved counts as spent."""
    others = {hold.process for hold in balance.holds.values()} - {Process.id}
    dead = set(filter(_has_ended, others))
    for id in [id for id, hold in balance.holds.items() if hold.process in dead]:
        balance.estimated += balance.holds.pop(id).amount
        balance.unmeasured_calls += 1


def _has_ended(process: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(process).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
