"""What one token of each kind costs for one call, and the one function that prices usage."""

from collections.abc import Iterator
from typing import Final, Protocol

from msgspec import Struct

from turnmeter.model.cost import Money
from turnmeter.model.thread import Meter

COUNTS: Final = ("input", "cache_write", "long_write", "cache_read", "output")


class Usage(Protocol):
    """A call, or the sum of calls that share their rates."""

    input: int
    cache_write: int
    long_write: int
    cache_read: int
    output: int
    meters: dict[Meter, int] | None


class Rates(Struct, frozen=True):
    """Picodollars a token. A rate that is `missing` stands at zero here, and its tokens are unpriced."""

    input: Money = 0
    cache_write: Money = 0
    long_write: Money = 0
    cache_read: Money = 0
    output: Money = 0
    missing: tuple[str, ...] = ()
    fees: dict[Meter, Money] = {}  # a unit; for a part of the token counts, what it costs extra
    window: int = 0
    entry: str = ""
    source: str = ""
    since: float = 0
    modifiers: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()

    def cost(self, usage: Usage) -> Money:
        cost = self.prompt_cost(usage) + usage.output * self.output
        return cost + sum(fee for _, fee in self.fees_of(usage)) if usage.meters else cost

    def prompt_cost(self, usage: Usage) -> Money:
        return (
            usage.input * self.input
            + (usage.cache_write - usage.long_write) * self.cache_write
            + usage.long_write * self.long_write
            + usage.cache_read * self.cache_read
        )

    def fees_of(self, usage: Usage) -> Iterator[tuple[Meter, Money]]:
        for meter, units in (usage.meters or {}).items():
            if fee := units * (1 if meter is Meter.STATED_FEE else self.fees.get(meter, 0)):
                yield meter, fee

    def unpriced_tokens(self, usage: Usage) -> int:
        if not self.missing:
            return 0
        counts = {name: getattr(usage, name) for name in COUNTS}
        counts["cache_write"] -= usage.long_write
        return sum(int(counts[name]) for name in self.missing)

    def unpriced_fees(self, usage: Usage) -> Iterator[Meter]:
        for meter in (Meter.WEB_SEARCH, Meter.FILE_SEARCH, Meter.CONTAINER_SECONDS):
            if usage.meters and usage.meters.get(meter) and meter not in self.fees:
                yield meter


UNPRICED: Final = Rates(missing=COUNTS)
