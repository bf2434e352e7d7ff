"""What happens before a request is sent. The taps and the proxy all come through here."""

from collections.abc import Callable

from turnmeter.capture import budget, recorder
from turnmeter.capture.batches import batch_observer
from turnmeter.capture.budget import BudgetExceeded
from turnmeter.capture.calls import call_observer
from turnmeter.capture.decoding import decoder_for
from turnmeter.capture.faults import never_raises, warn_once
from turnmeter.capture.observer import Observer, Outgoing
from turnmeter.capture.origin import Origin, current
from turnmeter.capture.recorder import Recorder


def depart(request: Outgoing) -> Observer | None:
    """Waits until the request may leave, and returns its observer, if it needs one.

    The only exception is `BudgetExceeded`, and then the request must not be sent.
    """
    observer, origin = _prepare(request, None)
    if observer:
        if observer.reservation:
            observer.reservation.take()
        observer.depart(origin, request.headers, recorder.of_process)
    return observer


async def depart_async(
    request: Outgoing, origin: Origin | None = None, to: Callable[[], Recorder] = recorder.of_process
) -> Observer | None:
    """`depart` for an event loop. The origin is that of the running code, unless one is given."""
    observer, origin = _prepare(request, origin)
    if observer:
        if observer.reservation:
            await observer.reservation.take_async()
        observer.depart(origin, request.headers, to)
    return observer


def _prepare(request: Outgoing, origin: Origin | None) -> tuple[Observer | None, Origin]:
    """Decides what the request is, whose it is, and what it must reserve."""
    observer = _observer_of(request)
    if not observer:
        return None, Origin()
    origin = origin or current().open_part().with_framework_names()
    if observer.is_paid:
        for attempt in origin.ended:
            budget.stop_leftover(attempt.account)
        if origin.ended:
            warn_once(
                f"a worker that began in task '{origin.ended[-1].account.task}' made a call after it had "
                "ended. Its calls no longer count for that task; open a task in the worker to name their own."
            )
        _plan_reservation(observer, origin)
    return observer, origin


@never_raises
def _observer_of(request: Outgoing) -> Observer | None:
    body = request.body
    if body and (encoding := request.headers.get("content-encoding")) and (decode := decoder_for(encoding)):
        body = b"".join(decode(body))
    request = Outgoing(request.method, request.url.partition("?")[0], request.headers, body)
    return batch_observer(request) or call_observer(request)


def _plan_reservation(observer: Observer, origin: Origin) -> None:
    budgeted = [attempt for attempt in origin.attempts if attempt.account.limit is not None]
    if not budgeted:
        return
    budgets = [attempt.account for attempt in budgeted]
    try:
        observer.reservation = observer.reservation_for(budgets, budgeted[0].prices)
    except BudgetExceeded:
        raise
    except Exception as fault:  # a budget fails closed
        budget.refuse(
            budgets[-1], f"the budget of task '{budgets[-1].task}' cannot estimate a call ({fault!r})"
        )
