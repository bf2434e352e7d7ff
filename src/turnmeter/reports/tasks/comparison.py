"""Compares configurations by what a success costs, and says when the data cannot tell them apart."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import exp, isfinite
from operator import truediv
from typing import Any, Final, NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.tasks.attempts import Run, Spend
from turnmeter.reports.tasks.bootstrap import (
    FEWEST_UNITS,
    Margins,
    Sample,
    margins,
    rate_interval,
    unseen_failures,
)
from turnmeter.reports.tasks.breakdown import bill_of, content_of, difference
from turnmeter.reports.tasks.report import differing_criteria, figures_of, notes_on, per, percentiles
from turnmeter.reports.usage import LIST_PRICES

_MISSING: Final = (
    "unpriced_tokens",
    "calls_with_unpriced_fees",
    "calls_without_usage",
    "attempts_without_calls",
)


class Side(NamedTuple):
    name: str
    runs: list[Run]
    store: Store  # that holds the runs


class _Units:
    """A side as the bootstrap sees it: a cost and outcomes for each task, or for each attempt."""

    def __init__(self, runs: list[Run], by_task: bool) -> None:
        units: defaultdict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0, 0, 0])
        for run in runs:
            task, success = run.attempt.task, run.attempt.success
            unit = units[task, "" if by_task and task else run.attempt.id]
            unit[0] += run.spend.cost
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


class _Judge(NamedTuple):
    paired: bool
    seed: int

    def interval(self, side: _Units, estimate: float | None) -> list[float | None] | None:
        if not (estimate and side.can_bound(side.successes)):
            return None
        reach = margins([Sample([side.costs], [side.successes])], self.seed)
        return _around(estimate, reach.widened(0, side.doubt(side.successes)))

    def ratio(
        self, one: _Units, successes: Sequence[float], other: _Units, others: Sequence[float]
    ) -> list[float | None] | None:
        """The interval of one side's cost per success over the other's."""
        if not (one.can_bound(successes) and other.can_bound(others)):
            return None
        apart = [Sample([one.costs], [successes]), Sample([others], [other.costs])]
        together = [Sample([one.costs, others], [successes, other.costs])]
        reach = margins(together if self.paired else apart, self.seed)
        estimate = sum(one.costs) / sum(successes) / (sum(other.costs) / sum(others))
        below, above = other.doubt(others), one.doubt(successes)
        if self.paired and [*map(truediv, successes, one.attempts)] == [
            *map(truediv, others, other.attempts)
        ]:
            below = above = unseen_failures(
                one.size
            )  # they agreed on every task so far, and may not on the next
        return _around(estimate, reach.widened(below, above))

    def is_cheaper(self, one: _Units, other: _Units) -> bool:
        """Even if all that is unknown about the outcomes falls the other side's way."""
        interval = self.ratio(one, one.successes, other, other.at_best())
        return bool(interval and interval[1] is not None and interval[1] < 1)


def _around(estimate: float, reach: Margins) -> list[float | None]:
    """An upper end of null has no limit."""
    return [estimate * exp(-reach.below), estimate * exp(reach.above) if isfinite(reach.above) else None]


def compare(
    sides: Sequence[Side], scope: Scope, min_success: float = 0, seed: int = 0, all_tasks: bool = False
) -> dict[str, Any]:
    """Each side is set against the first."""
    if empty := next((side for side in sides if not side.runs), None):
        raise TurnmeterError(f"'{empty.name}' holds no attempts or sessions")
    sides, same_tasks, warnings = _on_shared_tasks(sides, all_tasks)
    rows = [_figures(side) for side in sides]
    by_task = all(row["tasks"] >= FEWEST_UNITS for row in rows)
    judge = _Judge(same_tasks and by_task, seed)
    units = [_Units(side.runs, by_task) for side in sides]
    for row, unit in zip(rows, units, strict=True):
        rate, judged = row["success_rate"], row["successes"] + row["failures"]
        row["success_rate_interval"] = list(rate_interval(rate, min(unit.size, judged))) if judged else None
        row["cost_per_success_interval_usd"] = judge.interval(unit, row["cost_per_success_usd"])
    _mark_frontier(rows)

    def beats(one: int, other: int) -> bool:
        return not _lacks(rows[one]) and judge.is_cheaper(units[one], units[other])

    bills = [bill_of(side.runs) for side in sides]
    contents = [content_of(x.store, scope, x.runs) for x in sides]
    comparisons = []
    for index in range(1, len(sides)):
        first, this = units[0], units[index]
        cheaper = next((rows[a]["side"] for a, b in ((0, index), (index, 0)) if beats(a, b)), None)
        comparisons.append(
            {
                "side": rows[index]["side"],
                "against": rows[0]["side"],
                "ratio": per(rows[index]["cost_per_success_usd"], rows[0]["cost_per_success_usd"]),
                "attempt_ratio": per(rows[index]["cost_per_attempt_usd"], rows[0]["cost_per_attempt_usd"]),
                "ratio_interval": judge.ratio(this, this.successes, first, first.successes),
                "cheaper": cheaper,
                "undecided_because": None if cheaper else _obstacle([rows[0], rows[index]]),
                "bill": difference(bills[0], bills[index]),
                "content": difference(contents[0], contents[index])
                if contents[0] and contents[index]
                else [],
            }
        )
    noted = [notes_on(side.runs) for side in sides]
    common = [note for note in noted[0] if all(note in others for others in noted)]
    notes = [
        f"{x.name}: {note}" for x, own in zip(sides, noted, strict=True) for note in own if note not in common
    ]
    return {
        "sides": rows,
        "paired": judge.paired,
        "resampled": "tasks" if by_task else "attempts",
        "seed": seed,
        "comparisons": comparisons,
        "choice": _choice(rows, min_success, beats),
        "warnings": [*warnings, *_warnings(sides, by_task)],
        "notes": [*notes, *(f"Each side: {note}" for note in common), LIST_PRICES],
    }


def _on_shared_tasks(sides: Sequence[Side], all_tasks: bool) -> tuple[Sequence[Side], bool, list[str]]:
    """Tasks differ more than configurations do, so the rest are set aside where enough are shared."""
    held = [{run.attempt.task for run in side.runs} - {""} for side in sides]
    shared = set.intersection(*held)
    if all(tasks == shared for tasks in held):
        return sides, bool(shared), []
    counts = " and ".join(f"{len(tasks):,}" for tasks in held)
    warning = f"The sides hold different tasks: {counts}, of which {len(shared):,} are shared."
    if all_tasks or len(shared) < max(FEWEST_UNITS, min(map(len, held)) / 2):
        return sides, False, [f"{warning} A difference may come from the tasks, not the sides."]
    kept = [side._replace(runs=[run for run in side.runs if run.attempt.task in shared]) for side in sides]
    return kept, True, [f"{warning} Only those are compared; --all-tasks keeps the rest."]


def _warnings(sides: Sequence[Side], by_task: bool) -> list[str]:
    runs = [run for side in sides for run in side.runs]
    warnings = []
    named = {frozenset(run.attempt.criterion for run in side.runs) - {""} for side in sides} - {frozenset()}
    if len(named) > 1:
        warnings.append(f"The sides name different criteria of success: {differing_criteria(runs)}.")
    if repeated := len(runs) - len({(run.key, run.spend.cost) for run in runs}):
        warnings.append(f"The sides overlap: {repeated:,} attempts stand on more than one.")
    if bare := [side.name for side in sides if not side.runs[0].attempt.task]:
        warnings.append(f"No tasks are named in {', '.join(bare)}, so each session stands as an attempt.")
    elif not by_task and all(len(side.runs) >= FEWEST_UNITS for side in sides):
        warnings.append("Tasks are too few to resample, so the intervals hold for these tasks only.")
    return warnings


def _figures(side: Side) -> dict[str, Any]:
    runs = side.runs
    row: dict[str, Any] = {"side": side.name, **figures_of(runs)}
    spend = Spend.of([run.spend for run in runs])
    prompt = spend.input + spend.cache_write + spend.cache_read
    row["cache_hit_rate"] = per(spend.cache_read, prompt - spend.cache_unknown)
    for name in ("input", "cache_write", "cache_read", "output"):
        row[f"{name}_per_attempt"] = row[name] / len(runs)
    for name, field in (("gap", "gaps"), ("latency", "latencies"), ("first_token", "first_tokens")):
        seconds = [value for run in runs for value in getattr(run, field)]
        row[f"p50_{name}_seconds"], row[f"p95_{name}_seconds"] = percentiles(seconds)
    return row


def _mark_frontier(rows: list[dict[str, Any]]) -> None:
    """The quality–cost curve runs through the sides that none beats on both price and success."""
    points = [(row["cost_per_attempt_usd"], row["success_rate"]) for row in rows]
    known = [x for x, row in zip(points, rows, strict=True) if None not in x and not _lacks(row)]
    for point, row in zip(points, rows, strict=True):
        row["on_frontier"] = point in known and not any(
            other != point and other[0] <= point[0] and other[1] >= point[1] for other in known
        )


def _lacks(row: dict[str, Any]) -> bool:
    return any(row[name] for name in _MISSING)


def _obstacle(rows: list[dict[str, Any]]) -> str:
    for applies, reason in (
        (lambda row: row["success_rate"] is None, "a side has no outcomes"),
        (_lacks, "part of what a side cost is unknown"),
        (lambda row: not row["cost_usd"], "a side cost nothing"),
        (lambda row: row["attempts"] < FEWEST_UNITS, f"a side has fewer than {FEWEST_UNITS} attempts"),
        (lambda row: not row["successes"], "a side has no success"),
        (lambda row: row["unknown"], "chance, or the unknown outcomes, could explain the difference"),
    ):
        if any(map(applies, rows)):
            return reason
    return "chance could explain the difference"


def _choice(
    rows: list[dict[str, Any]], min_success: float, beats: Callable[[int, int], bool]
) -> dict[str, Any]:
    """The cheapest success among the sides that succeed often enough, and whose whole cost is known."""
    able = [at for at, row in enumerate(rows) if row["successes"] and row["success_rate"] >= min_success]
    priced = [at for at in able if not _lacks(rows[at])]
    best = min(priced, key=lambda at: rows[at]["cost_per_success_usd"], default=None)
    rivals = [at for at in able if best is not None and at != best and not beats(best, at)]
    return {
        "side": None if best is None else rows[best]["side"],
        "min_success": min_success,
        "surely_meets_min_success": best is not None
        and rows[best]["success_rate_interval"][0] >= min_success,
        "not_told_apart_from": [rows[at]["side"] for at in rivals],
    }
