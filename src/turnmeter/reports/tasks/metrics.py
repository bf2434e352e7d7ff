"""The figures that a check can limit, each with what is missing from it."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, Final, NamedTuple

from msgspec.structs import asdict

from turnmeter.engine.cache.causes import UNKNOWN
from turnmeter.engine.cache.chain import chain_of
from turnmeter.engine.cache.misses import Miss, diagnose
from turnmeter.engine.cache.openings import Opening, misses_between, opening_of
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill
from turnmeter.reports.images.screens import screens
from turnmeter.reports.tasks.attempts import runs_in
from turnmeter.reports.tasks.breakdown import Parts, bill_of, content_of
from turnmeter.reports.tasks.figures import TaskFigures, spent_on
from turnmeter.reports.usage import Figures


class Metric(NamedTuple):
    source: str  # the attribute of Measures that holds it
    needs: tuple[str, ...]  # keys of _GAPS
    higher_is_better: bool = False
    in_baseline: bool = True


_COST: Final = ("tasks", "usage", "output", "prices", "fees", "calls")
_IMAGES: Final = ("images", "usage")
GAUGES: Final = {
    "cost_per_success_usd": Metric("of_tasks", (*_COST, "outcomes", "successes")),
    "cost_per_completed_task_usd": Metric("of_tasks", (*_COST, "outcomes", "successes"), in_baseline=False),
    "cost_per_attempt_usd": Metric("of_tasks", _COST, in_baseline=False),
    "steps_per_attempt": Metric("of_tasks", ("tasks", "calls"), in_baseline=False),
    "success_rate": Metric("of_tasks", ("tasks", "outcomes"), higher_is_better=True),
    "peak_context": Metric("of_calls", ("usage", "steps")),
    "cache_hit_rate": Metric("of_calls", ("usage", "cache"), higher_is_better=True),
    "avoidable_misses": Metric("of_prefix", ("usage", "cache", "conversations", "causes")),
    "visual_tokens_per_step": Metric("of_images", _IMAGES),
    "tokens_per_image": Metric("of_images", _IMAGES),
    "image_cache_hit_rate": Metric("of_images", (*_IMAGES, "cache"), higher_is_better=True),
    "image_reads_per_completed_task": Metric("of_images", (*_IMAGES, "outcomes")),
    "steps_per_task": Metric("of_images", _IMAGES),
    "p50_image_tokens_per_task": Metric("of_images", _IMAGES),
    "p95_image_tokens_per_task": Metric("of_images", _IMAGES),
    "image_share_of_input": Metric("of_images", _IMAGES),
}


class Stability(NamedTuple):
    avoidable: list[Miss]
    unexplained: int  # misses whose requests were not seen
    conversations: int  # threads with a second step
    openings: list[Opening]

    @property
    def could_miss(self) -> bool:
        return bool(self.conversations) or sum(bool(opening.prefix) for opening in self.openings) > 1


class Measures:
    """What the selected calls come to. Each part is worked out when a limit asks for it."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self.store, self.scope = store, scope
        self.runs = runs_in(store, scope)
        self.total = bill(store, scope).total
        self.of_tasks = asdict(TaskFigures.of(self.runs.attempts))
        self.of_calls = asdict(Figures.of(self.total))

    @cached_property
    def of_images(self) -> dict[str, Any]:
        return asdict(screens(self.store, self.scope).total)

    @cached_property
    def stability(self) -> Stability:
        parts = list(self.store.map(partial(_stability, self.scope), self.scope.selection))
        openings = [opening for part in parts for opening in part.openings]
        between = [miss for miss in misses_between(openings) if miss.avoidable]
        return Stability(
            [miss for part in parts for miss in part.avoidable] + between,
            sum(part.unexplained for part in parts),
            sum(part.conversations for part in parts),
            openings,
        )

    @property
    def of_prefix(self) -> dict[str, Any]:
        return {"avoidable_misses": len(self.stability.avoidable)}

    @cached_property
    def content(self) -> Parts:
        """Of an average attempt or session; its bill, where the sources show no content."""
        runs = self.runs.attempts or self.runs.sessions
        return (content_of(self.store, self.scope, runs) or bill_of(runs)) if runs else {}

    def read(self, name: str) -> tuple[float | None, str]:
        """A figure, and why it cannot be relied on, if so."""
        gauge = GAUGES[name]
        value = getattr(self, gauge.source)[name]
        for count, gap in (_GAPS[need] for need in ("anything", *gauge.needs)):
            if found := count(self):
                return value, gap.format(found)
        return value, "the sources do not show it" if value is None else ""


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


def _total(measures: Measures, field: str) -> int:
    """Over the selected calls, and over attempts, which may reach beyond them."""
    costs = measures.total.cost, spent_on(measures.runs.attempts).cost
    return max(int(getattr(cost, field)) for cost in costs)


# How much of each thing is missing, and how to say so.
_GAPS: Final[dict[str, tuple[Callable[[Measures], int], str]]] = {
    "anything": (lambda x: not (x.total.usage.calls or x.runs.attempts), "there are no calls"),
    "tasks": (lambda x: not x.runs.attempts, "no tasks are named"),
    "outcomes": (lambda x: x.of_tasks["unknown"], "attempts with no outcome: {:,}"),
    "successes": (lambda x: not x.of_tasks["successes"], "no attempt succeeded"),
    "calls": (lambda x: x.of_tasks["attempts_without_calls"], "attempts that show no calls: {:,}"),
    "usage": (lambda x: _total(x, "calls_without_usage"), "calls that gave no usage: {:,}"),
    "output": (
        lambda x: _total(x, "calls_with_output_lower_bound"),
        "calls whose final output was not logged: {:,}",
    ),
    "prices": (lambda x: x.of_tasks["unpriced_tokens"], "unpriced tokens: {:,}"),
    "fees": (lambda x: x.of_tasks["calls_with_unpriced_fees"], "calls with an unpriced tool: {:,}"),
    "steps": (
        lambda x: sum(run.effort.summed for run in (*x.runs.attempts, *x.runs.sessions)),
        "totals that hide their calls: {:,}",
    ),
    "cache": (lambda x: x.total.usage.cache_unknown, "input tokens with no cache counts: {:,}"),
    "conversations": (lambda x: not x.stability.could_miss, "no call continues an earlier one"),
    "causes": (lambda x: x.stability.unexplained, "misses that only the requests could explain: {:,}"),
    "images": (lambda x: not x.of_images["image_reads"], "no images were sent"),
}


def is_share(figure: str) -> bool:
    return "rate" in figure or "share" in figure
