"""The figures that a check can limit, each with what is missing from it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from operator import attrgetter
from typing import Final, NamedTuple

from turnmeter.engine.cache.causes import UNKNOWN
from turnmeter.engine.cache.chain import chain_of
from turnmeter.engine.cache.misses import Miss, diagnose
from turnmeter.engine.cache.openings import Opening, misses_between, opening_of
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import Bill, bill
from turnmeter.reports.images.screens import ScreenFigures, screens
from turnmeter.reports.tasks.attempts import Runs
from turnmeter.reports.tasks.breakdown import Parts, bill_lines_of, content_of
from turnmeter.reports.tasks.figures import TaskFigures, percentiles, spent_on
from turnmeter.reports.usage import Figures


class Metric(NamedTuple):
    source: str  # the attribute of Measures that holds it
    needs: tuple[str, ...]  # keys of _GAPS
    higher_is_better: bool = False
    in_baseline: bool = True


_COST: Final = ("tasks", "usage", "output", "prices", "fees", "calls", "outside", "subagents", "records")
_PER_SUCCESS: Final = (*_COST, "outcomes", "successes")
_IMAGES: Final = ("images", "usage", "records")
METRICS: Final = {
    "cost_per_success_usd": Metric("tasks", _PER_SUCCESS),
    "cost_per_completed_task_usd": Metric("tasks", _PER_SUCCESS, in_baseline=False),
    "cost_per_attempt_usd": Metric("tasks", _COST, in_baseline=False),
    "p95_attempt_usd": Metric("tasks", _COST, in_baseline=False),
    "p95_task_usd": Metric("tasks", _COST, in_baseline=False),
    "steps_per_attempt": Metric("tasks", ("tasks", "calls", "outside"), in_baseline=False),
    "success_rate": Metric("tasks", ("tasks", "outcomes", "records"), higher_is_better=True),
    "p95_latency_seconds": Metric("timing", ("latencies",), in_baseline=False),
    "p95_first_token_seconds": Metric("timing", ("latencies",), in_baseline=False),
    "peak_context": Metric("calls", ("usage", "steps", "records")),
    "cache_hit_rate": Metric("calls", ("usage", "cache", "records"), higher_is_better=True),
    "avoidable_misses": Metric("stability", ("usage", "cache", "conversations", "causes", "records")),
    "visual_tokens_per_step": Metric("images", _IMAGES),
    "tokens_per_image": Metric("images", _IMAGES),
    "image_cache_hit_rate": Metric("images", (*_IMAGES, "cache"), higher_is_better=True),
    "image_reads_per_completed_task": Metric("images", (*_IMAGES, "outcomes")),
    "steps_per_task": Metric("images", _IMAGES),
    "p50_image_tokens_per_task": Metric("images", _IMAGES),
    "p95_image_tokens_per_task": Metric("images", _IMAGES),
    "image_share_of_input": Metric("images", _IMAGES),
}


class Measured(NamedTuple):
    value: float | None
    gap: str  # why it cannot be relied on, if so


class Timing(NamedTuple):
    p95_latency_seconds: float | None
    p95_first_token_seconds: float | None
    untimed_steps: int


class Stability(NamedTuple):
    avoidable: list[Miss]
    unexplained: int  # misses whose requests were not seen
    conversations: int  # threads with a second step
    openings: list[Opening]

    @property
    def avoidable_misses(self) -> int:
        return len(self.avoidable)

    @property
    def could_miss(self) -> bool:
        return bool(self.conversations) or sum(bool(opening.prefix) for opening in self.openings) > 1


class Unseen(NamedTuple):
    """What no attempt's figures include."""

    calls_outside_tasks: int = 0
    unreadable_records: int = 0


class Measures:
    """What some attempts and sessions come to. Each part is worked out when a limit asks for it."""

    def __init__(self, store: Store, scope: Scope, runs: Runs, unseen: Unseen) -> None:
        """The scope selects their calls in the store."""
        self._store = store
        self._scope = scope
        self.runs = runs
        self.unseen = unseen
        self.tasks = TaskFigures.of(runs.attempts)

    @cached_property
    def bill(self) -> Bill:
        return bill(self._store, self._scope)

    @cached_property
    def calls(self) -> Figures:
        return Figures.of(self.bill.total)

    @cached_property
    def images(self) -> ScreenFigures:
        return screens(self._store, self._scope).total

    @cached_property
    def timing(self) -> Timing:
        runs = [*self.runs.attempts, *self.runs.sessions]
        latencies = [seconds for run in runs for seconds in run.latencies]
        first_tokens = [seconds for run in runs for seconds in run.first_tokens]
        # A call that timed out is no step, and would have been among the slowest.
        untimed = sum(run.effort.steps for run in runs) - len(latencies)
        return Timing(
            percentiles(latencies)[1],
            percentiles(first_tokens)[1],
            untimed or spent_on(runs).cost.calls_without_usage,
        )

    @cached_property
    def stability(self) -> Stability:
        parts = list(self._store.analyse(_stability, self._scope))
        openings = [opening for part in parts for opening in part.openings]
        between = [miss for miss in misses_between(openings) if miss.avoidable]
        return Stability(
            [miss for part in parts for miss in part.avoidable] + between,
            sum(part.unexplained for part in parts),
            sum(part.conversations for part in parts),
            openings,
        )

    @cached_property
    def content(self) -> Parts:
        """Of an average attempt or session; its bill, where the sources show no content."""
        runs = self.runs.attempts or self.runs.sessions
        return (content_of(self._store, self._scope, runs) or bill_lines_of(runs)) if runs else {}

    def read(self, name: str) -> Measured:
        metric = METRICS[name]
        value = attrgetter(f"{metric.source}.{name}")(self)
        for count, gap in (_GAPS[need] for need in ("anything", *metric.needs)):
            if found := count(self):
                return Measured(value, gap.format(found))
        return Measured(value, "the sources do not show it" if value is None else "")


def _stability(scope: Scope, threads: Iterable[Thread]) -> Stability:
    avoidable, unexplained, conversations, openings = [], 0, 0, []
    for thread in threads:
        links = chain_of(thread, scope.prices)
        conversations += any(scope.selection.bills(link.call) for link in links[1:])
        if opening := opening_of(thread, links, scope):
            openings.append(opening)
        for miss in diagnose(thread, scope, links):
            if miss.avoidable:
                avoidable.append(miss)
            unexplained += miss.evidence == UNKNOWN and not thread.calls[miss.call].request
    return Stability(avoidable, unexplained, conversations, openings)


def _calls_with(measures: Measures, gap: str) -> int:
    """Among the selected calls, or among those of the attempts, which may reach beyond them."""
    costs = measures.bill.total.cost, spent_on(measures.runs.attempts).cost
    return max(int(getattr(cost, gap)) for cost in costs)


# How much of each thing is missing, and how to say so.
_GAPS: Final[dict[str, tuple[Callable[[Measures], int], str]]] = {
    "anything": (lambda x: not (x.runs.attempts or x.calls.calls), "there are no calls"),
    "records": (lambda x: x.unseen.unreadable_records, "records that could not be read: {:,}"),
    "tasks": (lambda x: not x.runs.attempts, "no tasks are named"),
    "outside": (
        lambda x: x.unseen.calls_outside_tasks,
        "calls that belong to no task: {:,}; make them inside one, or choose the tasks with --task",
    ),
    "subagents": (lambda x: x.bill.missing_subagents, "subagents that left no log: {:,}"),
    "outcomes": (lambda x: x.tasks.unknown, "attempts with no outcome: {:,}"),
    "successes": (lambda x: not x.tasks.successes, "no attempt succeeded"),
    "calls": (lambda x: x.tasks.attempts_without_calls, "attempts that show no calls: {:,}"),
    "usage": (lambda x: _calls_with(x, "calls_without_usage"), "calls that gave no usage: {:,}"),
    "output": (
        lambda x: _calls_with(x, "calls_with_output_lower_bound"),
        "calls whose final output was not logged: {:,}",
    ),
    "prices": (lambda x: x.tasks.unpriced_tokens, "unpriced tokens: {:,}"),
    "fees": (lambda x: x.tasks.calls_with_unpriced_fees, "calls with an unpriced tool: {:,}"),
    "latencies": (lambda x: x.timing.untimed_steps, "calls that were not timed to their end: {:,}"),
    "steps": (
        lambda x: sum(run.effort.summed for run in (*x.runs.attempts, *x.runs.sessions)),
        "totals that hide their calls: {:,}",
    ),
    "cache": (lambda x: x.bill.total.usage.cache_unknown, "input tokens with no cache counts: {:,}"),
    "conversations": (lambda x: not x.stability.could_miss, "no call continues an earlier one"),
    "causes": (lambda x: x.stability.unexplained, "misses that only the requests could explain: {:,}"),
    "images": (lambda x: not x.images.image_reads, "no images were sent"),
}


def is_share(figure: str) -> bool:
    return "rate" in figure or "share" in figure
