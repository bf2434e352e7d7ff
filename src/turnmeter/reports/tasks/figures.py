"""The figures of some attempts, and the notes that go with them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Final, Self

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.model.cost import Cost, dollars
from turnmeter.model.sample import Sample
from turnmeter.reports.notes import caveats, stated_difference
from turnmeter.reports.tasks.attempts import Effort, Run

_REMARKS_SHOWN: Final = 5


class TaskFigures(Struct):
    """A figure is None where it is undefined or unknown. `cost_is_lower_bound` holds for every cost."""

    attempts: int
    successes: int
    failures: int
    unknown: int
    refusals: int
    success_rate: float | None
    tasks: int
    completed_tasks: int
    cost_usd: float | None
    cost_per_attempt_usd: float | None
    cost_per_success_usd: float | None
    cost_per_completed_task_usd: float | None
    cost_is_lower_bound: bool
    steps: int | None
    steps_per_attempt: float | None
    steps_per_completed_task: float | None
    cost_per_step_usd: float | None
    p50_attempt_usd: float | None
    p95_attempt_usd: float | None
    p50_task_usd: float | None
    p95_task_usd: float | None
    failed_usd: float | None
    retries_usd: float | None
    wasted_share: float | None
    tool_fees_usd: float
    recorded_cost_usd: float | None
    recorded_cost_per_success_usd: float | None
    calls: int
    input: int
    cache_write: int
    cache_read: int
    output: int
    peak_context: int | None
    unpriced_tokens: int
    calls_with_unpriced_fees: int
    calls_without_usage: int
    attempts_without_calls: int

    @property
    def is_incomplete(self) -> bool:
        """Whether part of the work has no price, or no measure."""
        missing = self.calls_without_usage or self.attempts_without_calls
        return bool(missing or self.unpriced_tokens or self.calls_with_unpriced_fees)

    @classmethod
    def of(cls, runs: Sequence[Run], **more: Any) -> Self:
        """`more` holds the fields that a subclass adds."""
        spent, effort = spent_on(runs), Effort.sum([run.effort for run in runs])
        usage = spent.usage
        failed = [run for run in runs if run.attempt.success is False]
        succeeded = [run for run in runs if run.attempt.success]
        completed = {run.attempt.task for run in succeeded}
        task_costs: Counter[str] = Counter()
        for run in runs:
            task_costs[run.attempt.task or run.attempt.id] += run.spent.cost.amount
        unmeasured = sum(not run.has_calls for run in runs)
        cost = _with_unmeasured(spent.cost, unmeasured)
        is_priced = cost.usd is not None
        failed_cost = sum(run.spent.cost.amount for run in failed)
        # A failed attempt is wasted whole, so its retries are not counted again.
        retries = effort.retries - sum(run.effort.retries for run in failed)
        steps = None if effort.summed else effort.steps
        recorded = [run.recorded_cost for run in runs]
        recorded_usd = dollars(sum(filter(None, recorded))) if runs and None not in recorded else None
        by_attempt = percentiles([dollars(run.spent.cost.amount) for run in runs] if is_priced else [])
        by_task = percentiles([dollars(amount) for amount in task_costs.values()] if is_priced else [])
        return cls(
            attempts=len(runs),
            successes=len(succeeded),
            failures=len(failed),
            unknown=len(runs) - len(succeeded) - len(failed),
            refusals=sum(run.attempt.refused for run in runs),
            success_rate=per(len(succeeded), len(succeeded) + len(failed)),
            tasks=len(task_costs),
            completed_tasks=len(completed),
            cost_usd=cost.usd,
            cost_per_attempt_usd=per(cost.usd, len(runs)),
            cost_per_success_usd=per(cost.usd, len(succeeded)),
            cost_per_completed_task_usd=per(cost.usd, len(completed)),
            cost_is_lower_bound=cost.is_lower_bound,
            steps=steps,
            steps_per_attempt=per(steps, len(runs)),
            steps_per_completed_task=per(steps, len(completed)),
            cost_per_step_usd=per(cost.usd, steps),
            p50_attempt_usd=by_attempt[0],
            p95_attempt_usd=by_attempt[1],
            p50_task_usd=by_task[0],
            p95_task_usd=by_task[1],
            failed_usd=dollars(failed_cost) if is_priced else None,
            retries_usd=dollars(retries) if is_priced else None,
            wasted_share=per(failed_cost + retries, cost.amount),
            tool_fees_usd=dollars(cost.tool_fees),
            recorded_cost_usd=recorded_usd,
            recorded_cost_per_success_usd=per(recorded_usd, len(succeeded)),
            calls=usage.calls,
            input=usage.input,
            cache_write=usage.cache_write,
            cache_read=usage.cache_read,
            output=usage.output,
            peak_context=max([run.peak for run in runs], default=0) or None,
            unpriced_tokens=cost.unpriced_tokens,
            calls_with_unpriced_fees=cost.unpriced_fees,
            calls_without_usage=spent.cost.calls_without_usage,
            attempts_without_calls=unmeasured,
            **more,
        )


def spent_on(runs: Sequence[Run]) -> Sample:
    return Sample.sum([run.spent for run in runs])


def _with_unmeasured(cost: Cost, attempts: int) -> Cost:
    """An attempt that shows no calls made at least one whose usage is unknown."""
    return replace(cost, calls_without_usage=cost.calls_without_usage + attempts)


def per(amount: float | None, count: float | None) -> float | None:
    return amount / count if count and amount is not None else None


def percentiles(values: list[float]) -> tuple[float | None, float | None]:
    """P50 and P95, as a spreadsheet's PERCENTILE gives them."""
    if len(values) < 2:
        return (values[0], values[0]) if values else (None, None)
    from statistics import quantiles

    cuts = quantiles(values, n=20, method="inclusive")
    return cuts[9], cuts[18]


def notes_on(runs: Sequence[Run]) -> list[str]:
    """Why the figures of these attempts may mislead."""
    spent = spent_on(runs)
    notes = []
    judged = [run for run in runs if run.attempt.success is not None]
    successes = sum(run.attempt.success is True for run in judged)
    if (unknown := len(runs) - len(judged)) and successes and spent.cost.amount:
        alone = dollars(sum(run.spent.cost.amount for run in judged)) / successes
        notes.append(
            f"{unknown:,} of {len(runs):,} attempts have no outcome. Their cost counts, but they are neither"
            f" successes nor failures; without them a success costs ${alone:,.4f}."
        )
    if criteria := differing_criteria(runs):
        notes.append(f"Success is judged by different criteria: {criteria}.")
    if unmeasured := sum(not run.has_calls for run in runs):
        notes.append(f"{unmeasured:,} attempts show no calls; whatever they cost is not included.")
    if spent.cost.unpriced_tokens:
        notes.append(f"{spent.cost.unpriced_tokens:,} tokens are unpriced, so the costs are too low.")
    if spent.cost.unpriced_fees:
        notes.append(f"{spent.cost.unpriced_fees:,} uses of paid tools have no price here.")
    if any(run.effort.summed for run in runs):
        notes.append("Some attempts give only their totals, so their steps are unknown.")
    remarks = sorted({remark for run in runs for remark in run.remarks})
    return [*notes, *remarks[:_REMARKS_SHOWN], *caveats(spent), *filter(None, [_stated_difference(runs)])]


def _stated_difference(runs: Sequence[Run]) -> str:
    stating = [
        run for run in runs if run.recorded_cost and run.has_calls and not run.spent.cost.is_incomplete
    ]
    stated = sum(run.recorded_cost or 0 for run in stating)
    return stated_difference(f"{len(stating):,} attempts", stated, spent_on(stating).cost.amount)


def differing_criteria(runs: Sequence[Run]) -> str:
    """Empty unless several are named."""
    names = sorted({run.attempt.criterion for run in runs} - {""})
    return ", ".join(f"'{name}'" for name in names[:5]) if len(names) > 1 else ""
