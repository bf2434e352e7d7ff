"""An attempt while it runs: its outcome, tags and fees, and what it has cost so far."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import isfinite
from typing import Final

from turnmeter.capture import recorder
from turnmeter.capture.account import Account
from turnmeter.capture.bills import Bill
from turnmeter.capture.estimates import current_prices
from turnmeter.capture.faults import never_raises
from turnmeter.capture.recorder import Recorder
from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.recording_lines import Fee, Tried
from turnmeter.model.cost import DOLLAR, Money, dollars
from turnmeter.model.thread import Attempt, Call, Flag, Meter, Setup
from turnmeter.providers.blocks import call_key
from turnmeter.rules.prices.lookup import Prices

_MOST_DOLLARS: Final = 1e6


class RunningAttempt:
    """What `task` yields. Every method may be called from any thread or worker, and also after the block."""

    def __init__(
        self,
        line: Tried,
        account: Account,
        parents: tuple["RunningAttempt", ...] = (),
        to: Callable[[], Recorder] = recorder.of_process,
    ) -> None:
        self.id = line.attempt.id
        self.line = line
        self.account = account
        self._parents = parents
        self._recorder = to

    def __reduce__(self) -> tuple[object, ...]:
        return RunningAttempt, (self.line, self.account, self._parents)

    def outcome(self, success: bool | None = None, criterion: str = "", *, refused: bool = False) -> None:
        """`criterion` says how it was judged. A refusal is a failure, unless you say otherwise."""
        if success not in (True, False, None):
            raise TurnmeterError("success is True, False, or None if it is not known")
        attempt = self.line.attempt
        attempt.success = None if success is None and not refused else bool(success)
        attempt.criterion = str(criterion)
        attempt.refused = bool(refused)
        self._save()

    def tag(self, /, **tags: object) -> None:
        self.line.attempt.tags |= {name: str(value) for name, value in tags.items() if value is not None}
        self._save()

    def fee(self, tool: str, usd: float) -> None:
        """Adds what a paid tool charged."""
        key = (call_key(recorder.new_id(), 0),)
        call = Call(recorder.now(), Setup(), flags=Flag.PART, keys=key, seeks=key, purpose=str(tool) or "fee")
        call.meters = {Meter.STATED_FEE: _money("usd", usd)}
        for attempt in (*self._parents, self):
            attempt.account.post(Bill([call]))
        self._save(Fee(self.id, call))

    @property
    def cost_usd(self) -> float:
        """Of the fees and finished calls so far, those of its workers and of tasks inside it included."""
        return dollars(self.account.balance().cost)

    @property
    def estimated_usd(self) -> float:
        """What calls that gave no usage may have cost. A budget counts it, and `cost_usd` does not."""
        return dollars(self.account.balance().estimated)

    @property
    def unpriced_tokens(self) -> int:
        """Tokens that `cost_usd` leaves out, because their model has no price."""
        return self.account.balance().unpriced_tokens

    @property
    def is_open(self) -> bool:
        try:
            return not self.account.state().ended
        except OSError:  # then its budget refuses the call
            return True

    @cached_property
    def prices(self) -> Prices:
        return current_prices()

    @never_raises
    def _save(self, fee: Fee | None = None) -> None:
        file = self._recorder()
        if fee:
            file.introduce(self.line)
        file.write(fee or self.line)


def start_attempt(
    task: str,
    tags: Mapping[str, object],
    budget_usd: float | None = None,
    parents: tuple[RunningAttempt, ...] = (),
    to: Callable[[], Recorder] = recorder.of_process,
) -> RunningAttempt:
    """`parents` are the attempts that enclose it, outermost first. It inherits their tags."""
    if not task.strip():
        raise TurnmeterError("a task needs a name")
    account = Account(task, None if budget_usd is None else _money("budget_usd", budget_usd))
    record = Attempt(task, recorder.new_id(), parents={x.id: x.line.attempt.task for x in parents})
    if parents:
        record.tags = dict(parents[-1].line.attempt.tags)
    attempt = RunningAttempt(Tried(record, recorder.now()), account, parents, to)
    if account.limit is not None:
        _ = attempt.prices  # faulty settings show now, not in the middle of a call
    attempt.tag(**tags)
    return attempt


def _money(name: str, usd: float) -> Money:
    if isinstance(usd, str | bool) or not (isfinite(usd) and 0 <= usd <= _MOST_DOLLARS):
        raise TurnmeterError(f"{name} is a number of dollars from 0 to {_MOST_DOLLARS:,.0f}, not {usd!r}")
    return round(usd * DOLLAR)
