"""The usage report: what the selected calls cost, by period, session, model and so on."""

from collections.abc import Sequence
from math import inf
from typing import Any, Generic, Self, TypeVar

from msgspec import Struct

from turnmeter.model.sample import Sample
from turnmeter.query.aggregate import aggregate, costliest, in_order_of_time
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.bill import Bill, bill
from turnmeter.reports.results import Row

_ABOUT_A_SESSION = ("agent", "project")


class Figures(Struct):
    """The figures of some calls. None is unknown, and never zero."""

    calls: int
    input: int
    cache_write: int
    cache_read: int
    output: int
    cost_usd: float | None
    unpriced_tokens: int
    long_write: int
    reasoning: int | None
    weighted_input_per_call: int | None
    peak_context: int | None
    peak_window_share: float | None
    cache_hit_rate: float | None
    prompts: int
    cost_per_prompt_usd: float | None
    failed_calls: int
    calls_with_output_lower_bound: int
    calls_without_usage: int
    cost_is_lower_bound: bool

    @classmethod
    def of(cls, sample: Sample, **more: Any) -> Self:
        """`more` holds the fields that a subclass adds."""
        usage, cost = sample.usage, sample.cost
        return cls(
            calls=usage.calls,
            input=usage.input,
            cache_write=usage.cache_write,
            cache_read=usage.cache_read,
            output=usage.output,
            cost_usd=cost.usd,
            unpriced_tokens=cost.unpriced_tokens,
            long_write=usage.long_write,
            reasoning=usage.reasoning if usage.reports_reasoning else None,
            weighted_input_per_call=(
                round(usage.weighted_input / usage.weighted_calls) if usage.weighted_calls else None
            ),
            peak_context=usage.peak or None,
            peak_window_share=usage.peak / usage.peak_window if 0 < usage.peak <= usage.peak_window else None,
            cache_hit_rate=usage.hit_rate,
            prompts=usage.prompts,
            cost_per_prompt_usd=cost.usd_per(usage.prompts),
            failed_calls=usage.failed,
            calls_with_output_lower_bound=cost.calls_with_output_lower_bound,
            calls_without_usage=cost.calls_without_usage,
            cost_is_lower_bound=cost.is_lower_bound,
            **more,
        )


class SessionFigures(Figures):
    agent: str
    project: str
    started: str | None


class Total(Figures):
    subagents_without_log: int


F = TypeVar("F", bound=Figures, covariant=True)


class Report(Struct, Generic[F], frozen=True):
    rows: Sequence[Row[F]]
    total: Total
    notes: list[str]
    rest: Figures | None = None  # the rows beyond the top ones, added up


def report(
    store: Store, scope: Scope, by: Sequence[str] = ("day",), top: int | None = None
) -> Report[Figures]:
    """Periods come in order of time, and other groups costliest first."""
    if "session" in by:
        return report_sessions(store, scope, by, top)
    billed = bill(store, scope, by)
    groups, rest = costliest(aggregate(billed.samples, by), top)
    return Report(
        rows_of(in_order_of_time(groups, by)),
        total_of(billed),
        billed.notes,
        Figures.of(rest) if rest else None,
    )


def report_sessions(
    store: Store, scope: Scope, by: Sequence[str] = ("session",), top: int | None = None
) -> Report[SessionFigures]:
    """Each row also says where and when its session began."""
    billed = bill(store, scope, [*dict.fromkeys([*by, *_ABOUT_A_SESSION])])
    latest_first = sorted(billed.samples, key=lambda sample: -sample.usage.started)
    earliest = {tuple([sample.labels[name] for name in by]): sample for sample in latest_first}
    groups, rest = costliest(aggregate(billed.samples, by), top)
    rows = [
        Row(group.labels, _session_figures(group, earliest[tuple(group.labels.values())], scope.selection))
        for group in in_order_of_time(groups, by)
    ]
    return Report(rows, total_of(billed), billed.notes, Figures.of(rest) if rest else None)


def _session_figures(group: Sample, earliest: Sample, selection: Selection) -> SessionFigures:
    project, started = earliest.labels["project"], group.usage.started
    return SessionFigures.of(
        group,
        agent=earliest.labels["agent"],
        project="" if project == UNKNOWN else project,
        started=None if started == inf else selection.stamp(started),
    )


def rows_of(groups: Sequence[Sample]) -> list[Row[Figures]]:
    return [Row(group.labels, Figures.of(group)) for group in groups]


def rows_by(billed: Bill, *by: str) -> list[Row[Figures]]:
    """A report's rows in some of the dimensions that a bill has."""
    return rows_of(in_order_of_time(aggregate(billed.samples, by), by))


def total_of(billed: Bill) -> Total:
    total = Total.of(billed.total, subagents_without_log=billed.missing_subagents)
    total.cost_is_lower_bound |= bool(billed.missing_subagents)
    return total
