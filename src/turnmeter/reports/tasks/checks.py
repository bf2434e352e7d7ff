"""Holds a run to limits, absolute or from a saved baseline. What cannot be measured does not pass."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import isclose
from typing import Annotated, Any, Final, Literal, NamedTuple

from msgspec import Meta, Struct

from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.misses import Miss
from turnmeter.model.cost import dollars
from turnmeter.reports.tasks.breakdown import Parts, difference
from turnmeter.reports.tasks.metrics import GAUGES, Measures

_COUNTED_EXACTLY: Final = "avoidable_misses"


class Limit(NamedTuple):
    figure: str
    bound: float
    is_minimum: bool
    baseline: float | None = None


class Baseline(Struct, forbid_unknown_fields=True):
    """Figures, and the names of kinds and tools. It holds no path or text, so it can be committed."""

    turnmeter_baseline: Literal[1]
    figures: dict[str, Annotated[float, Meta(ge=0, le=1e15)]]
    content: Parts = {}

    def limits(self, tolerance: float) -> Iterator[Limit]:
        for name, value in self.figures.items():
            rising = GAUGES[name].higher_is_better
            room = 0 if name == _COUNTED_EXACTLY else -tolerance if rising else tolerance
            yield Limit(name, value * (1 + room), rising, value)


def baseline_of(measures: Measures) -> tuple[Baseline, list[str]]:
    """With a note for each figure that is left out because it cannot be relied on."""
    readings = {name: measures.read(name) for name, gauge in GAUGES.items() if gauge.in_baseline}
    figures = {name: value for name, (value, gap) in readings.items() if value is not None and not gap}
    notes = [
        f"The baseline leaves out {name} ({gap})."
        for name, (value, gap) in readings.items()
        if gap and (value is not None or GAUGES[name].source != "of_images")
    ]
    return Baseline(1, figures, measures.content), notes


def check(measures: Measures, limits: Sequence[Limit], baseline: Baseline | None = None) -> dict[str, Any]:
    """`content` is what grew since the baseline, or with none what costs most. It is given on failure."""
    rows = [_verdict(measures, limit) for limit in limits]
    failed = {row["figure"] for row in rows if not row["passed"]}
    broken = {row["figure"] for row in rows if not row["passed"] and not row["missing"]}
    changes = difference(baseline.content if baseline else {}, measures.content) if broken else []
    about_cache = failed & {_COUNTED_EXACTLY, "cache_hit_rate", "image_cache_hit_rate"}
    return {
        "passed": not failed,
        "checks": rows,
        "misses": _by_cause(measures.stability.avoidable) if about_cache else [],
        "content": [x for x in changes if x.change_usd > 0 or x.after_tokens > x.before_tokens],
        "has_baseline": baseline is not None,
        "notes": list(measures.runs.notes),
    }


def _verdict(measures: Measures, limit: Limit) -> dict[str, Any]:
    value, gap = measures.read(limit.figure)
    within = value is not None and (
        isclose(value, limit.bound, rel_tol=1e-12) or (value > limit.bound) == limit.is_minimum
    )
    return {
        "figure": limit.figure,
        "value": value,
        "kind": "min" if limit.is_minimum else "max",
        "limit": limit.bound,
        "baseline": limit.baseline,
        "passed": within and not gap,
        "missing": gap or None,
    }


def _by_cause(misses: list[Miss]) -> list[dict[str, Any]]:
    """The costliest first, each with the detail of its own costliest miss."""
    groups: defaultdict[str, list[Miss]] = defaultdict(list)
    for miss in sorted(misses, key=lambda miss: (-miss.cost, -miss.tokens)):
        groups[miss.reason].append(miss)
    rows = [
        {
            "cause": group[0].cause,
            "summary": REASONS[reason].summary,
            "detail": group[0].detail,
            "fix": group[0].fix.text,
            "misses": len(group),
            "tokens": sum(miss.tokens for miss in group),
            "cost_usd": None if any(x.unpriced for x in group) else dollars(sum(x.cost for x in group)),
        }
        for reason, group in groups.items()
    ]
    return sorted(rows, key=lambda row: -(row["cost_usd"] or 0))
