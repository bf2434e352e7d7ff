"""Measures: what a completed task costs, with every failed attempt, retry and fee on its bill."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Final

from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.tasks.attempts import Run, Spend, all_runs, outermost, select
from turnmeter.reports.totals import Totals
from turnmeter.reports.usage import LIST_PRICES, PERIODS, UNKNOWN, Report, date_of

TAG: Final = "tag:"
OUTCOMES: Final = {True: "success", False: "failure", None: UNKNOWN}
GROUPS: Final[dict[str, Callable[[Run], str]]] = {
    "model": lambda run: run.model,
    "task": lambda run: run.attempt.task,
    "attempt": lambda run: run.attempt.id,
    "outcome": lambda run: OUTCOMES[run.attempt.success],
    "agent": lambda run: run.agent,
    "project": lambda run: run.project,
    "config": lambda run: run.attempt.tags.get("config", ""),
}


def tasks(store: Store, scope: Scope, by: tuple[str, ...] = ("model",)) -> Report:
    every, _, notes = select(all_runs(store, scope), scope.selection, nested_apart=True)
    runs = outermost(every)
    lists_nested = not {"task", "attempt"}.isdisjoint(by) and any(run.nested for run in every)
    if lists_nested:
        notes.append("A task's row includes the tasks nested in it. The total counts each call once.")
    rows: list[dict[str, Any]] = [
        dict(zip(by, key, strict=True)) | figures_of(outermost(group) if lists_nested else group)
        for key, group in grouped(every if lists_nested else runs, by, scope.selection).items()
    ]
    periods = [name for name in by if name in PERIODS]
    rows.sort(key=lambda row: ([row[name] for name in periods], -(row["cost_usd"] or 0)))
    total = figures_of(runs)
    return Report(rows, total, [*notes, *notes_on(runs), LIST_PRICES] if runs else notes)


def grouped(runs: list[Run], by: Sequence[str], selection: Selection) -> dict[tuple[str, ...], list[Run]]:
    columns = [[name or UNKNOWN for name in map(namer(group, runs, selection), runs)] for group in by]
    groups: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
    for key, run in zip(zip(*columns, strict=True), runs, strict=True):
        groups[key].append(run)
    return dict(sorted(groups.items()))


def namer(group: str, runs: list[Run], selection: Selection) -> Callable[[Run], str]:
    """A group is one of ours, a period, or a tag; `tag:agent` is the tag where both exist."""
    if group in GROUPS:
        return GROUPS[group]
    if group in PERIODS:
        return lambda run: PERIODS[group](date_of(run.started, selection)) if run.started else ""
    tag = group.removeprefix(TAG)
    if runs and not any(tag in run.attempt.tags for run in runs):
        known = sorted({name for run in runs for name in run.attempt.tags} - GROUPS.keys())
        raise TurnmeterError(f"no attempt has the tag '{tag}'; use {', '.join([*GROUPS, *PERIODS, *known])}")
    if group in figures_of([]):
        raise TurnmeterError(f"'{group}' is also the name of a figure; write {TAG}{group}")
    return lambda run: run.attempt.tags.get(tag, "")


def figures_of(runs: Sequence[Run]) -> dict[str, Any]:
    """A figure is null where it is undefined or unknown. `cost_is_lower_bound` holds for every cost."""
    spend = Spend.of([run.spend for run in runs])
    successes = failures = refusals = unmeasured = failed_cost = spare_retries = 0
    task_costs: defaultdict[str, int] = defaultdict(int)
    completed = set()
    for run in runs:
        attempt = run.attempt
        task_costs[attempt.task or attempt.id] += run.spend.cost
        refusals += attempt.refused
        unmeasured += not run.has_calls
        if attempt.success is False:
            failures += 1
            failed_cost += run.spend.cost
        else:
            spare_retries += run.spend.retries
        if attempt.success:
            successes += 1
            completed.add(attempt.task)
    incomplete = bool(spend.unpriced_tokens or spend.unpriced_fees or spend.no_usage or unmeasured)
    is_priced = bool(spend.cost) or not incomplete
    cost = dollars(spend.cost) if is_priced else None
    steps = None if spend.summed else spend.steps
    recorded = [run.recorded_cost for run in runs]
    recorded_cost = dollars(sum(filter(None, recorded))) if runs and None not in recorded else None
    by_attempt = percentiles([dollars(run.spend.cost) for run in runs] if is_priced else [])
    by_task = percentiles([dollars(amount) for amount in task_costs.values()] if is_priced else [])
    return {
        "attempts": len(runs),
        "successes": successes,
        "failures": failures,
        "unknown": len(runs) - successes - failures,
        "refusals": refusals,
        "success_rate": per(successes, successes + failures),
        "tasks": len(task_costs),
        "completed_tasks": len(completed),
        "cost_usd": cost,
        "cost_per_attempt_usd": per(cost, len(runs)),
        "cost_per_success_usd": per(cost, successes),
        "cost_per_completed_task_usd": per(cost, len(completed)),
        "cost_is_lower_bound": incomplete or bool(spend.output_at_least),
        "steps": steps,
        "steps_per_attempt": per(steps, len(runs)),
        "steps_per_completed_task": per(steps, len(completed)),
        "cost_per_step_usd": per(cost, steps),
        "p50_attempt_usd": by_attempt[0],
        "p95_attempt_usd": by_attempt[1],
        "p50_task_usd": by_task[0],
        "p95_task_usd": by_task[1],
        "failed_usd": dollars(failed_cost) if is_priced else None,
        "retries_usd": dollars(spare_retries) if is_priced else None,
        "wasted_share": per(failed_cost + spare_retries, spend.cost),
        "tool_fees_usd": dollars(spend.fees),
        "recorded_cost_usd": recorded_cost,
        "recorded_cost_per_success_usd": per(recorded_cost, successes),
        "calls": spend.calls,
        "input": spend.input,
        "cache_write": spend.cache_write,
        "cache_read": spend.cache_read,
        "output": spend.output,
        "peak_context": max([run.peak for run in runs], default=0) or None,
        "unpriced_tokens": spend.unpriced_tokens,
        "calls_with_unpriced_fees": spend.unpriced_fees,
        "calls_without_usage": spend.no_usage,
        "attempts_without_calls": unmeasured,
    }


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
    spend = Spend.of([run.spend for run in runs])
    notes = []
    judged = [run for run in runs if run.attempt.success is not None]
    successes = sum(run.attempt.success is True for run in judged)
    if (unknown := len(runs) - len(judged)) and successes and spend.cost:
        alone = dollars(sum(run.spend.cost for run in judged)) / successes
        notes.append(
            f"{unknown:,} of {len(runs):,} attempts have no outcome. Their cost counts, but they are neither"
            f" successes nor failures; without them a success costs ${alone:,.4f}."
        )
    if criteria := differing_criteria(runs):
        notes.append(f"Success is judged by different criteria: {criteria}.")
    if unmeasured := sum(not run.has_calls for run in runs):
        notes.append(f"{unmeasured:,} attempts show no calls; whatever they cost is not included.")
    if spend.unpriced_tokens:
        notes.append(f"{spend.unpriced_tokens:,} tokens are unpriced, so the costs are too low.")
    if spend.unpriced_fees:
        notes.append(f"{spend.unpriced_fees:,} calls used a paid tool that has no price here.")
    if spend.summed:
        notes.append("Some attempts give only their totals, so their steps are unknown.")
    remarks = sorted({remark for run in runs for remark in run.remarks})
    caveats = Totals(
        output_at_least=spend.output_at_least,
        no_usage=spend.no_usage,
        lifetime_unknown=spend.lifetime_unknown,
        cache_unknown=spend.cache_unknown,
        undated=spend.undated,
    ).caveats()
    return [*notes, *remarks[:5], *caveats]


def differing_criteria(runs: Sequence[Run]) -> str:
    """Empty unless several are named."""
    names = sorted({run.attempt.criterion for run in runs} - {""})
    return ", ".join(f"'{name}'" for name in names[:5]) if len(names) > 1 else ""
