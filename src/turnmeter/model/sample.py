"""The one shape that every report reads, as in pprof: labels, with the usage and the cost under them."""

from collections.abc import Collection
from typing import TypeAlias

from msgspec import Struct

from turnmeter.model.cost import Cost
from turnmeter.model.usage import Usage

Labels: TypeAlias = dict[str, str]
"""A name in each of some dimensions, such as `{"day": "2026-07-14", "tool": "Read"}`."""


class Sample(Struct, array_like=True, gc=False):
    """Coarse samples come from tallies of calls, and fine ones from the charges of blocks."""

    labels: Labels
    usage: Usage
    cost: Cost

    @classmethod
    def sum(cls, samples: Collection["Sample"], labels: Labels | None = None) -> "Sample":
        return cls(
            labels or {},
            Usage.sum([sample.usage for sample in samples]),
            Cost.sum([sample.cost for sample in samples]),
        )
