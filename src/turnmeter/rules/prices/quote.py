"""Works out one call's rates from price lists: the rates that they leave implied, then tiers and factors."""

import re
from typing import Final

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.model.thread import Meter
from turnmeter.rules.models import maker_of, plain_name
from turnmeter.rules.prices.catalog import Listing, Row
from turnmeter.rules.prices.rates import COUNTS, Rates

ORDINARY_TIERS: Final = ("", "standard", "default", "auto", "on_demand")
_SAME_TIER: Final = {"fast": "priority", "priority": "fast"}  # at OpenAI
# Published multiples of the standard price, for tiers that a model's entry lacks: by tier and model.
_TIER_FACTORS: Final = (
    ("batch", r"claude-|gpt-|o\d|gemini-|text-embedding-", 0.5),
    ("2h", "gpt-", 0.7),
    ("8h", "gpt-", 0.6),
    ("flex", "gemini-", 0.5),
    ("priority", "gemini-", 1.8),
    ("fast", "claude-opus-4-[67]$", 6),
    ("ultrafast", r"gpt-(?:6-astra|6\.1-sol)$", 6),
)
_LONG_WRITE_FACTORS: Final = {"anthropic": 2.0, "openai": 2.5}
# Fees that the lists lack, by maker.
_WEB_SEARCH: Final = {"anthropic": DOLLAR // 100, "openai": DOLLAR // 100, "x-ai": DOLLAR // 200}
_CONTAINER_SECOND: Final = {"anthropic": round(0.05 * DOLLAR / 3600), "openai": round(0.03 * DOLLAR / 1200)}
_PART_OF: Final = {
    Meter.AUDIO_INPUT: "input",
    Meter.IMAGE_INPUT: "input",
    Meter.AUDIO_CACHE_READ: "cache_read",
    Meter.AUDIO_OUTPUT: "output",
    Meter.IMAGE_OUTPUT: "output",
}
_BORROWED: Final = "An open model that its host does not list has its maker's price; the host's may differ."


class Quote:
    """The rates of one listing at one time and prompt size, while modifiers are applied to them."""

    def __init__(self, model: str, listing: Listing, row: Row, time: float, prompt: int) -> None:
        self.model = model
        self.listing = listing
        self.row = row
        self.time = time
        self.prompt = prompt
        self.units = _at_size(row, prompt)
        above = max((size for steps in row.rates.values() for size, _ in steps if size < prompt), default=0)
        self.modifiers = [f"prompt over {above:,}"] if above else []
        if row.peak:
            self.modifiers.append("peak hours")
        self.assumptions = [_BORROWED] if listing.is_borrowed else []

    @classmethod
    def of(cls, model: str, listing: Listing, time: float, prompt: int) -> "Quote | None":
        row = _row_at(listing, "", time)
        return cls(model, listing, row, time, prompt) if row and "input" in _at_size(row, prompt) else None

    def complete_from(self, other: "Quote") -> None:
        """A rate that this list leaves out keeps the ratio to the input rate that it has in the other."""
        share = self.units["input"] / (other.units["input"] or 1)
        for name, rate in other.units.items():
            self.units.setdefault(name, rate * share if name in COUNTS else rate)

    def add_implied_cache_rates(self) -> None:
        """In a public list, a model with no cache rate has no cache discount."""
        units, maker = self.units, maker_of(self.model)
        if "cache_write" in units and maker in _LONG_WRITE_FACTORS:
            units.setdefault("long_write", units["input"] * _LONG_WRITE_FACTORS[maker])
        for name in ("cache_write", "long_write", "cache_read"):
            units.setdefault(name, units["input"])

    def add_unlisted_fees(self) -> None:
        maker = "x-ai" if plain_name(self.model).startswith("grok-") else maker_of(self.model)
        if maker in _WEB_SEARCH:
            self.units.setdefault(Meter.WEB_SEARCH, _WEB_SEARCH[maker])
        if maker in _CONTAINER_SECOND:
            self.units[Meter.CONTAINER_SECONDS] = _CONTAINER_SECOND[maker]

    def apply_tier(self, tier: str, listings: list[Listing]) -> None:
        maker = maker_of(self.model)
        if (maker, tier) == ("anthropic", "priority"):
            self.assumptions.append("Priority Tier is contract capacity; it is shown at standard prices.")
            return
        names = (tier, _SAME_TIER.get(tier, tier)) if maker == "openai" else (tier,)
        if any(self._apply_listed_tier(listing, name) for listing in listings for name in names):
            return
        for name, models, factor in _TIER_FACTORS:
            if name == tier and re.match(models, plain_name(self.model)):
                self.scale(factor, tier)
                return
        self.withdraw(tier)

    def _apply_listed_tier(self, listing: Listing, tier: str) -> bool:
        """A tier's row is used as a ratio to the standard one, since tiers have no history of their own."""
        rows = [row for row in listing.rows if row.tier == tier]
        if not rows:
            return False
        row = _row_at(listing, tier, self.time)
        if row is None:
            row = min(rows, key=lambda row: row.since)
            self.assumptions.append(
                f"Earlier '{tier}' calls are priced at that tier's first published ratio."
            )
        standard_row = _row_at(listing, "", max(self.time, row.since)) or self.row
        size = self.prompt if any(len(steps) > 1 for steps in row.rates.values()) else 0
        special, standard = _at_size(row, size), _at_size(standard_row, size)
        ratios = {name: rate / standard[name] for name, rate in special.items() if standard.get(name)}
        # A list that prices reads but gives the tier no read rate means that reads cost the same.
        keeps_read_rate = "cache_read" in standard and _row_at(listing, "", self.time) is not None
        for name in ("cache_write", "long_write", *(() if keeps_read_rate else ("cache_read",))):
            ratios.setdefault(name, ratios.get("input", 1))
        self.units = {name: rate * ratios.get(name, 1) for name, rate in self.units.items()}
        self.modifiers.append(tier)
        return True

    def scale(self, factor: float, reason: str, fees: bool = False) -> None:
        for name in self.units:
            if fees or name in COUNTS or name in _PART_OF:
                self.units[name] *= factor
        self.modifiers.append(f"{reason}: ×{factor:g}")

    def withdraw(self, modifier: str) -> None:
        """Leaves the call unpriced, because no list has a price for this tier or region."""
        self.units = {}
        self.assumptions.append(f"{self.listing.name} has no published '{modifier}' price.")

    def rates(self) -> Rates:
        units: dict[str, Money] = {name: round(rate) for name, rate in self.units.items()}
        fees = {
            meter: max(0, units[meter] - units.get(_PART_OF.get(meter, ""), 0))
            for meter in Meter
            if meter in units
        }
        input, cache_write, long_write, cache_read, output = (units.get(name, 0) for name in COUNTS)
        return Rates(
            input,
            cache_write,
            long_write,
            cache_read,
            output,
            missing=tuple(name for name in COUNTS if name not in units),
            fees=fees,
            window=self.listing.window,
            entry=self.listing.name,
            source=self.listing.source,
            since=self.row.since,
            modifiers=tuple(self.modifiers),
            assumptions=tuple(self.assumptions),
        )


def _row_at(listing: Listing, tier: str, time: float) -> Row | None:
    """Of the standard rows the last listed wins; tiers' rows come in any order."""
    rows = [row for row in listing.rows if row.tier == tier and row.holds_at(time)]
    return max(rows, key=lambda row: row.since) if rows and tier else next(reversed(rows), None)


def _at_size(row: Row, prompt: int) -> dict[str, float]:
    return {
        name: rate for name, steps in row.rates.items() for size, rate in steps if size < prompt or not size
    }
