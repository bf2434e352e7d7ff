"""Amounts of money, which are whole numbers so that parts add up to their total exactly."""

from collections.abc import Sequence
from typing import Final, TypeAlias

from msgspec import Struct
from msgspec.structs import astuple

Money: TypeAlias = int
"""Picodollars. A price in dollars per million tokens is a whole number of them per token."""

DOLLAR: Final = 10**12


def dollars(amount: Money | float) -> float:
    return amount / DOLLAR


class Cost(Struct, array_like=True, gc=False):
    """An amount, its parts, and what it leaves out. This alone decides when a cost is unknown."""

    amount: Money = 0
    # What is missing from the amount.
    unpriced_tokens: int = 0
    unpriced_fees: int = 0  # uses of paid tools that have no price here
    calls_without_usage: int = 0
    calls_with_output_lower_bound: int = 0
    # The cost of blocks, by when it was paid: see engine.attribution.
    entry: Money = 0
    carry: Money = 0
    rebuild: Money = 0
    # The cost of calls, by the lines of a bill. What remains is the premium on audio and images.
    input: Money = 0
    cache_write: Money = 0
    cache_read: Money = 0
    output: Money = 0
    tool_fees: Money = 0

    @classmethod
    def sum(cls, parts: Sequence["Cost"]) -> "Cost":
        return parts[0] if len(parts) == 1 else cls(*map(sum, zip(*map(astuple, parts), strict=True)))

    @property
    def is_incomplete(self) -> bool:
        """Whether some of the work has no price, or no measure."""
        return bool(self.unpriced_tokens or self.unpriced_fees or self.calls_without_usage)

    @property
    def is_lower_bound(self) -> bool:
        return self.is_incomplete or bool(self.calls_with_output_lower_bound)

    @property
    def usd(self) -> float | None:
        """None where nothing is known. A cost that is known in part is that part."""
        return dollars(self.amount) if self.amount or not self.is_incomplete else None

    def usd_per(self, count: float) -> float | None:
        return dollars(self.amount / count) if count and self.usd is not None else None
