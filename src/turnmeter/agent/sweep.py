"""Runs the user's tasks at several frame sizes, as attempts that `turnmeter compare` sets side by side."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Final, NamedTuple, TypeAlias, overload

from turnmeter.agent.callbacks import Pending, finish, result_of
from turnmeter.agent.frames import size_of
from turnmeter.capture.attempt import RunningAttempt
from turnmeter.capture.budget import BudgetExceeded
from turnmeter.capture.faults import warn_once
from turnmeter.capture.recorder import new_id
from turnmeter.capture.tasks import task
from turnmeter.errors import TurnmeterError
from turnmeter.rules.images import Size
from turnmeter.rules.units import name_frame

_Success: TypeAlias = bool | None
_Run: TypeAlias = Callable[[str, Size, RunningAttempt], _Success | Awaitable[_Success]]

_SIZES: Final = ((1024, 768), (1280, 800), (1920, 1080))


class Sweep(NamedTuple):
    sides: list[str]  # a tag for each size, unique to this sweep

    @property
    def command(self) -> str:
        return f"turnmeter compare {' '.join(self.sides)}"


@overload
def resolution_sweep(
    tasks: Iterable[str],
    run: Callable[[str, Size, RunningAttempt], _Success],
    sizes: Iterable[Size | str] = _SIZES,
    *,
    repeats: int = 1,
    budget_usd: float | None = None,
) -> Sweep: ...
@overload
def resolution_sweep(
    tasks: Iterable[str],
    run: Callable[[str, Size, RunningAttempt], Awaitable[_Success]],
    sizes: Iterable[Size | str] = _SIZES,
    *,
    repeats: int = 1,
    budget_usd: float | None = None,
) -> Pending[Sweep]: ...
def resolution_sweep(
    tasks: Iterable[str],
    run: _Run,
    sizes: Iterable[Size | str] = _SIZES,
    *,
    repeats: int = 1,
    budget_usd: float | None = None,
) -> Sweep | Pending[Sweep]:
    """Calls `run(task, size, attempt)` for each task at each size. Its client must be metered.

    `run` returns whether it succeeded, or sets the outcome itself, as it must for a refusal. An attempt over
    `budget_usd` fails and the sweep goes on; any other exception ends it. Await the result if `run` is async.
    """
    names = [tasks] if isinstance(tasks, str) else list(tasks)
    wanted = list(dict.fromkeys(map(size_of, sizes)))
    if len(wanted) < 2 or not names or repeats < 1:
        raise TurnmeterError("a sweep needs two or more sizes, a task, and at least one repeat")
    return finish(_sweep(names * repeats, run, wanted, budget_usd), run)


async def _sweep(names: list[str], run: _Run, sizes: list[Size], budget_usd: float | None) -> Sweep:
    sweep = new_id()[:4]
    frames = {size: name_frame(size) for size in sizes}
    for turn, name in enumerate(names):
        # The sizes take turns to go first, since later ones find the shared prefix cached.
        first = turn % len(sizes)
        for size in sizes[first:] + sizes[:first]:
            frame = frames[size]
            with (
                suppress(BudgetExceeded),
                task(name, budget_usd=budget_usd, config=frame, sweep=f"{frame}-{sweep}") as attempt,
            ):
                success = await result_of(run(name, size, attempt))
                if success is not None and attempt.line.attempt.success is None:
                    attempt.outcome(success)
            if not (attempt.cost_usd or attempt.unpriced_tokens):
                warn_once(
                    "an attempt of the sweep recorded no call. Is its client wrapped in turnmeter.meter?"
                )
    return Sweep([f"sweep={frame}-{sweep}" for frame in frames.values()])
