"""Compares configurations by what a success costs, and says when the data cannot tell them apart."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.results import LIST_PRICES, prefixed
from turnmeter.reports.tasks.attempts import Run
from turnmeter.reports.tasks.bootstrap import (
    FEWEST_UNITS,
    rate_interval,
)
from turnmeter.reports.tasks.breakdown import Change, bill_lines_of, content_of, difference
from turnmeter.reports.tasks.figures import (
    TaskFigures,
    differing_criteria,
    notes_on,
    per,
    percentiles,
    spent_on,
)
from turnmeter.reports.tasks.judging import Interval, Judge, Units


class Side(NamedTuple):
    name: str
    runs: list[Run]
    store: Store  # that holds the runs


class SideFigures(TaskFigures):
    side: str
    cache_hit_rate: float | None
    input_per_attempt: float
    cache_write_per_attempt: float
    cache_read_per_attempt: float
    output_per_attempt: float
    p50_gap_seconds: float | None
    p95_gap_seconds: float | None
    p50_latency_seconds: float | None
    p95_latency_seconds: float | None
    p50_first_token_seconds: float | None
    p95_first_token_seconds: float | None
    success_rate_interval: Interval | None = None
    cost_per_success_interval_usd: Interval | None = None
    on_frontier: bool = False


class Verdict(Struct):
    """One side against the first."""

    side: str
    against: str
    ratio: float | None  # of the costs of a success
    attempt_ratio: float | None
    ratio_interval: Interval | None
    cheaper: str | None
    undecided_because: str | None
    bill: list[Change]
    content: list[Change]


class Choice(Struct):
    side: str | None
    min_success: float
    surely_meets_min_success: bool
    not_told_apart_from: list[str]


class Comparison(Struct):
    sides: list[SideFigures]
    paired: bool
    resampled: str
    seed: int
    comparisons: list[Verdict]
    choice: Choice
    warnings: list[str]
    notes: list[str]


def compare(
    sides: Sequence[Side], scope: Scope, min_success: float = 0, seed: int = 0, all_tasks: bool = False
) -> Comparison:
    """Each side is set against the first."""
    if empty := next((side for side in sides if not side.runs), None):
        raise TurnmeterError(f"'{empty.name}' holds no attempts or sessions")
    sides, same_tasks, warnings = _on_shared_tasks(sides, all_tasks)
    rows = [_figures(side) for side in sides]
    by_task = all(row.tasks >= FEWEST_UNITS for row in rows)
    judge = Judge(same_tasks and by_task, seed)
    units = [Units(side.runs, by_task) for side in sides]
    for row, unit in zip(rows, units, strict=True):
        if row.success_rate is not None:
            judged = min(unit.size, row.successes + row.failures)
            row.success_rate_interval = rate_interval(row.success_rate, judged)
        row.cost_per_success_interval_usd = judge.interval(unit, row.cost_per_success_usd)
    _mark_frontier(rows)

    def beats(one: int, other: int) -> bool:
        return not rows[one].is_incomplete and judge.is_cheaper(units[one], units[other])

    bills = [bill_lines_of(side.runs) for side in sides]
    contents = [content_of(x.store, scope, x.runs) for x in sides]

    def verdict(index: int) -> Verdict:
        first, this = rows[0], rows[index]
        cheaper = first.side if beats(0, index) else this.side if beats(index, 0) else None
        return Verdict(
            side=this.side,
            against=first.side,
            ratio=per(this.cost_per_success_usd, first.cost_per_success_usd),
            attempt_ratio=per(this.cost_per_attempt_usd, first.cost_per_attempt_usd),
            ratio_interval=judge.ratio(units[index], units[index].successes, units[0], units[0].successes),
            cheaper=cheaper,
            undecided_because=None if cheaper else _obstacle([first, this]),
            bill=difference(bills[0], bills[index]),
            content=difference(contents[0], contents[index]) if contents[0] and contents[index] else [],
        )

    return Comparison(
        sides=rows,
        paired=judge.paired,
        resampled="tasks" if by_task else "attempts",
        seed=seed,
        comparisons=[verdict(index) for index in range(1, len(sides))],
        choice=_choice(rows, min_success, beats),
        warnings=[*warnings, *_warnings(sides, by_task)],
        notes=[*_notes(sides), LIST_PRICES],
    )


def _notes(sides: Sequence[Side]) -> Iterator[str]:
    noted = [notes_on(side.runs) for side in sides]
    common = [note for note in noted[0] if all(note in others for others in noted)]
    for side, own in zip(sides, noted, strict=True):
        yield from (prefixed(side.name, note) for note in own if note not in common)
    yield from (prefixed("Each side", note) for note in common)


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
    if repeated := len(runs) - len({(run.key, run.spent.cost.amount) for run in runs}):
        warnings.append(f"The sides overlap: {repeated:,} attempts stand on more than one.")
    if bare := [side.name for side in sides if not side.runs[0].attempt.task]:
        warnings.append(f"No tasks are named in {', '.join(bare)}, so each session stands as an attempt.")
    elif not by_task and all(len(side.runs) >= FEWEST_UNITS for side in sides):
        warnings.append("Tasks are too few to resample, so the intervals hold for these tasks only.")
    return warnings


def _figures(side: Side) -> SideFigures:
    runs, usage = side.runs, spent_on(side.runs).usage
    gaps = percentiles([seconds for run in runs for seconds in run.gaps])
    latencies = percentiles([seconds for run in runs for seconds in run.latencies])
    first_tokens = percentiles([seconds for run in runs for seconds in run.first_tokens])
    return SideFigures.of(
        runs,
        side=side.name,
        cache_hit_rate=usage.hit_rate,
        input_per_attempt=usage.input / len(runs),
        cache_write_per_attempt=usage.cache_write / len(runs),
        cache_read_per_attempt=usage.cache_read / len(runs),
        output_per_attempt=usage.output / len(runs),
        p50_gap_seconds=gaps[0],
        p95_gap_seconds=gaps[1],
        p50_latency_seconds=latencies[0],
        p95_latency_seconds=latencies[1],
        p50_first_token_seconds=first_tokens[0],
        p95_first_token_seconds=first_tokens[1],
    )


def _mark_frontier(rows: list[SideFigures]) -> None:
    """The quality–cost curve runs through the sides that none beats on both price and success."""
    points = [
        (row, row.cost_per_attempt_usd, row.success_rate)
        for row in rows
        if row.cost_per_attempt_usd is not None and row.success_rate is not None and not row.is_incomplete
    ]
    for row, cost, rate in points:
        rivals = [(other_cost, other_rate) for _, other_cost, other_rate in points if other_cost <= cost]
        row.on_frontier = all(rival[1] < rate or rival == (cost, rate) for rival in rivals)


def _obstacle(rows: list[SideFigures]) -> str:
    obstacles: dict[str, Callable[[SideFigures], object]] = {
        "a side has no outcomes": lambda row: row.success_rate is None,
        "part of what a side cost is unknown": lambda row: row.is_incomplete,
        "a side cost nothing": lambda row: not row.cost_usd,
        f"a side has fewer than {FEWEST_UNITS} attempts": lambda row: row.attempts < FEWEST_UNITS,
        "a side has no success": lambda row: not row.successes,
        "chance, or the unknown outcomes, could explain the difference": lambda row: row.unknown,
    }
    reasons = (reason for reason, applies in obstacles.items() if any(map(applies, rows)))
    return next(reasons, "chance could explain the difference")


def _choice(rows: list[SideFigures], min_success: float, beats: Callable[[int, int], bool]) -> Choice:
    """The cheapest success among the sides that succeed often enough, and whose whole cost is known."""
    able = [at for at, row in enumerate(rows) if row.successes and (row.success_rate or 0) >= min_success]
    priced = [at for at in able if not rows[at].is_incomplete]
    if not priced:
        return Choice(None, min_success, False, [])
    best = min(priced, key=lambda at: rows[at].cost_per_success_usd or 0)
    lowest_rate, _ = rows[best].success_rate_interval or (0, None)
    rivals = [rows[at].side for at in able if at != best and not beats(best, at)]
    return Choice(rows[best].side, min_success, lowest_rate >= min_success, rivals)
