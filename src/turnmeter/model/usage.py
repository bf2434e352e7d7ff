"""Counts of calls and tokens that add up."""

from collections.abc import Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import astuple


class Usage(Struct, array_like=True, gc=False):
    """What some calls used, or what some blocks held. The four token counts are disjoint."""

    calls: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    long_write: int = 0  # the part of cache_write with the long lifetime
    reasoning: int = 0  # the part of output
    reports_reasoning: int = 0  # not zero if any of the calls said how much it reasoned
    prompts: int = 0  # that a person typed
    failed: int = 0  # calls
    undated: int = 0  # calls
    cache_unknown: int = 0  # tokens that came with no cache counts
    lifetime_unknown: int = 0  # written tokens that name no lifetime
    weighted_input: float = 0  # the cost of the prompts, in tokens at the plain input rate
    weighted_calls: int = 0  # whose prompts have a price
    blocks: int = 0
    block_tokens: int = 0  # each block counts once, however many calls carried it
    # These are extremes, not sums.
    peak: int = 0  # the largest context
    peak_window: int = 0  # the context window of that call
    started: float = inf

    @classmethod
    def sum(cls, parts: Sequence["Usage"]) -> "Usage":
        if len(parts) == 1:
            return parts[0]
        total = cls(*map(sum, zip(*map(astuple, parts), strict=True)))
        if total.peak:
            total.peak, total.peak_window = max((part.peak, part.peak_window) for part in parts)
        total.started = min((part.started for part in parts), default=inf)
        return total

    @property
    def prompt(self) -> int:
        return self.input + self.cache_write + self.cache_read

    @property
    def hit_rate(self) -> float | None:
        known = self.prompt - self.cache_unknown
        return self.cache_read / known if known else None
