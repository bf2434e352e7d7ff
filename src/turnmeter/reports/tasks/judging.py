"""Says how far chance could explain a difference between the costs of a success."""

from collections import defaultdict
from collections.abc import Sequence
from math import exp, isfinite
from operator import truediv
from typing import NamedTuple, TypeAlias

from turnmeter.reports.tasks.attempts import Run
from turnmeter.reports.tasks.bootstrap import (
    FEWEST_UNITS,
    Margins,
    Ratio,
    margins,
    rate_interval,
    unseen_failures,
)

Interval: TypeAlias = tuple[float, float | None]  # 95%; an upper end of None has no limit


class Units:
    """A side as the bootstrap sees it: a cost and outcomes for each task, or for each attempt."""

    def __init__(self, runs: list[Run], by_task: bool) -> None:
        units: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        for run in runs:
            task, success = run.attempt.task, run.attempt.success
            unit = units[task, "" if by_task and task else run.attempt.id]
            unit[0] += run.spent.cost.amount
            unit[1] += success is True
            unit[2] += success is not False
            unit[3] += 1
        self.costs, self.successes, self.possible, self.attempts = zip(
            *(units[key] for key in sorted(units)), strict=True
        )
        self.size = len(units)

    def at_best(self) -> Sequence[float]:
        """Successes if every unknown outcome were one; with none, as many as bad luck could have hidden."""
        hidden = rate_interval(0, self.size)[1]
        return self.possible if any(self.possible) else [hidden * count for count in self.attempts]

    def doubt(self, successes: Sequence[float]) -> float:
        return unseen_failures(self.size) if successes == self.attempts else 0

    def can_bound(self, successes: Sequence[float]) -> bool:
        return self.size >= FEWEST_UNITS and any(self.costs) and any(successes)


class Judge(NamedTuple):
    paired: bool
    seed: int

    def interval(self, side: Units, estimate: float | None) -> Interval | None:
        if not (estimate and side.can_bound(side.successes)):
            return None
        reach = margins([Ratio([side.costs], [side.successes])], self.seed)
        return _around(estimate, reach.widened(0, side.doubt(side.successes)))

    def ratio(
        self, one: Units, successes: Sequence[float], other: Units, others: Sequence[float]
    ) -> Interval | None:
        """The interval of one side's cost per success over the other's."""
        if not (one.can_bound(successes) and other.can_bound(others)):
            return None
        apart = [Ratio([one.costs], [successes]), Ratio([others], [other.costs])]
        together = [Ratio([one.costs, others], [successes, other.costs])]
        reach = margins(together if self.paired else apart, self.seed)
        estimate = sum(one.costs) / sum(successes) / (sum(other.costs) / sum(others))
        below, above = other.doubt(others), one.doubt(successes)
        rates = [*map(truediv, successes, one.attempts)]
        if self.paired and rates == [*map(truediv, others, other.attempts)]:
            # They agreed on every task so far, and may not on the next.
            below = above = unseen_failures(one.size)
        return _around(estimate, reach.widened(below, above))

    def is_cheaper(self, one: Units, other: Units) -> bool:
        """Even if all that is unknown about the outcomes falls the other side's way."""
        interval = self.ratio(one, one.successes, other, other.at_best())
        return bool(interval and interval[1] is not None and interval[1] < 1)


def _around(estimate: float, reach: Margins) -> Interval:
    return estimate * exp(-reach.below), estimate * exp(reach.above) if isfinite(reach.above) else None
