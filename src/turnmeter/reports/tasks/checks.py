"""Holds a run to limits, absolute or from a saved baseline. What cannot be measured does not pass."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isclose
from typing import Annotated, Final, Literal, NamedTuple

from msgspec import Meta, Struct

from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.misses import Miss
from turnmeter.model.cost import dollars
from turnmeter.reports.tasks.breakdown import Change, Parts, difference
from turnmeter.reports.tasks.metrics import METRICS, Measures

_COUNTED_EXACTLY: Final = "avoidable_misses"
_ABOUT_CACHE: Final = frozenset((_COUNTED_EXACTLY, "cache_hit_rate", "image_cache_hit_rate"))


class Limit(NamedTuple):
    figure: str
    bound: float
    is_minimum: bool
    baseline: float | None = None


class Saved(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """Figures, and the names of kinds and tools. It holds no path or text, so it can be committed."""

    figures: dict[str, Annotated[float, Meta(ge=0, le=1e15)]] = {}
    content: Parts = {}

    def limits(self, tolerance: float) -> Iterator[Limit]:
        for name, value in self.figures.items():
            is_minimum = METRICS[name].higher_is_better
            room = 0 if name == _COUNTED_EXACTLY else tolerance
            yield Limit(name, value * (1 - room if is_minimum else 1 + room), is_minimum, value)


class Baseline(Saved):
    """Of one configuration, which then serves for any; or else of several, by name."""

    turnmeter_baseline: Literal[1]
    configs: dict[str, Saved] = {}

    def of(self, config: str) -> Saved | None:
        return self.configs.get(config) if self.configs else self

    def figure_names(self) -> list[str]:
        return list(dict.fromkeys(name for saved in (self, *self.configs.values()) for name in saved.figures))


class Verdict(Struct):
    """One limit, held against one configuration."""

    figure: str
    value: float | None
    kind: Literal["min", "max"]
    limit: float | None
    baseline: float | None
    passed: bool
    missing: str | None  # why the value cannot be relied on
    config: str | None


class MissesOfCause(Struct):
    cause: str
    summary: str
    detail: str  # of the costliest
    fix: str
    misses: int
    tokens: int
    cost_usd: float | None


class Check(Struct):
    passed: bool
    checks: list[Verdict]
    misses: list[MissesOfCause]
    # On failure, what grew since the baseline, or with none what costs most.
    content: list[Change]
    content_config: str | None  # the first configuration that broke a limit, whose content that is
    has_baseline: bool
    notes: list[str]


def baseline_of(configs: Mapping[str, Measures]) -> tuple[Baseline, list[str]]:
    """With a note for each figure that is left out because it cannot be relied on."""
    saved, notes = {}, []
    for config, measures in configs.items():
        read = {name: measures.read(name) for name, metric in METRICS.items() if metric.in_baseline}
        figures = {name: value for name, (value, gap) in read.items() if value is not None and not gap}
        saved[config] = Saved(figures=figures, content=measures.content)
        notes += [
            f"The baseline leaves out {name}{f' of {config}' * (len(configs) > 1)} ({gap})."
            for name, (value, gap) in read.items()
            if gap and (value is not None or METRICS[name].source != "images")
        ]
    if len(saved) > 1:
        return Baseline(1, saved), notes
    (only,) = saved.values()
    return Baseline(1, figures=only.figures, content=only.content), notes


def check(
    configs: Mapping[str, Measures],
    limits: Sequence[Limit],
    baseline: Baseline | None = None,
    tolerance: float = 0,
) -> Check:
    """Every configuration must keep every limit."""
    result = Check(True, [], [], [], None, baseline is not None, [])
    misses: list[Miss] = []
    for config, measures in configs.items():
        saved = baseline.of(config) if baseline else None
        own_limits = [*limits, *(saved.limits(tolerance) if saved else ())]
        verdicts = [_verdict(measures, limit, config or None) for limit in own_limits]
        if baseline and not (saved and saved.figures):
            gap = f"it holds no figures of this configuration, only of {', '.join(baseline.configs)}"
            verdicts.append(Verdict("baseline", None, "max", None, None, False, gap, config or None))
        failed = [verdict for verdict in verdicts if not verdict.passed]
        if any(verdict.figure in _ABOUT_CACHE for verdict in failed):
            misses += measures.stability.avoidable
        if not result.content and any(not verdict.missing for verdict in failed):
            result.content = growth(saved.content if saved else {}, measures.content)
            result.content_config = config or None
        result.checks += verdicts
        result.notes = list(measures.runs.notes)
    if baseline and (absent := [name for name in baseline.configs if name not in configs]):
        result.notes.append(f"The baseline also holds {', '.join(absent)}, which this run does not.")
    result.passed = all(verdict.passed for verdict in result.checks)
    result.misses = _by_cause(misses)
    return result


def growth(before: Parts, after: Parts) -> list[Change]:
    return [x for x in difference(before, after) if x.change_usd > 0 or x.after_tokens > x.before_tokens]


def _verdict(measures: Measures, limit: Limit, config: str | None) -> Verdict:
    value, gap = measures.read(limit.figure)
    is_within = value is not None and (
        isclose(value, limit.bound, rel_tol=1e-12)
        or (value > limit.bound if limit.is_minimum else value < limit.bound)
    )
    kind: Literal["min", "max"] = "min" if limit.is_minimum else "max"
    passed = is_within and not gap
    return Verdict(limit.figure, value, kind, limit.bound, limit.baseline, passed, gap or None, config)


def _by_cause(misses: list[Miss]) -> list[MissesOfCause]:
    """The costliest first."""
    groups: defaultdict[str, list[Miss]] = defaultdict(list)
    for miss in sorted(misses, key=lambda miss: (-miss.cost, -miss.tokens)):
        groups[miss.reason].append(miss)
    rows = [
        MissesOfCause(
            cause=group[0].cause,
            summary=REASONS[reason].summary,
            detail=group[0].detail,
            fix=group[0].fix.text,
            misses=len(group),
            tokens=sum(miss.tokens for miss in group),
            cost_usd=None if any(x.unpriced for x in group) else dollars(sum(x.cost for x in group)),
        )
        for reason, group in groups.items()
    ]
    return sorted(rows, key=lambda row: -(row.cost_usd or 0))
