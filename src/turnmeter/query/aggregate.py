"""Groups samples and adds them up. Reports, profiles, flame graphs and breakdowns are all made this way."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from turnmeter.model.sample import Sample
from turnmeter.query.dimensions import PERIODS

_SAMPLES_HELD: Final = 100_000


def aggregate(samples: Iterable[Sample], by: Sequence[str]) -> list[Sample]:
    """One sample for each combination of labels in these dimensions, the costliest first."""
    groups: defaultdict[tuple[str, ...], list[Sample]] = defaultdict(list)
    for sample in samples:
        labels = sample.labels
        groups[tuple([labels[name] for name in by])].append(sample)
    sums = {key: Sample.sum(members, dict(zip(by, key, strict=True))) for key, members in groups.items()}
    order = sorted(sums, key=lambda key: (-sums[key].cost.amount, -sums[key].cost.unpriced_tokens, key))
    return [sums[key] for key in order]


def in_order_of_time(groups: list[Sample], by: Sequence[str]) -> list[Sample]:
    """Sorts by the periods among the dimensions. Within a period, the order stays."""
    periods = [name for name in by if name in PERIODS]
    return sorted(groups, key=lambda group: [group.labels[name] for name in periods]) if periods else groups


def costliest(groups: list[Sample], top: int | None) -> tuple[list[Sample], Sample | None]:
    """The first `top` of some aggregated groups, and the sum of the others if there are any."""
    if top is None or len(groups) <= top:
        return groups, None
    return groups[:top], Sample.sum(groups[top:])


class RunningAggregate:
    """Aggregates samples as they come, so that memory grows with the groups and not with the samples."""

    def __init__(self, by: Sequence[str]) -> None:
        self._by = by
        self._samples: list[Sample] = []
        self._limit = _SAMPLES_HELD

    def add(self, samples: Iterable[Sample]) -> None:
        self._samples += samples
        if len(self._samples) > self._limit:
            self._samples = self.groups()
            self._limit = max(_SAMPLES_HELD, 2 * len(self._samples))

    def groups(self) -> list[Sample]:
        return aggregate(self._samples, self._by)
