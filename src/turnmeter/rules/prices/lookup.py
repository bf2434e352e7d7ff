"""Finds the rates of a call: by its model and modifiers, its own date and the size of its prompt."""

import re
import time as clock
from bisect import bisect_left
from calendar import timegm
from datetime import date
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec.structs import asdict, replace
from xxhash import xxh3_128_hexdigest

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.model.thread import Call, Meter, Setup
from turnmeter.rules.models import bedrock_region, claude_version, maker_of, plain_name
from turnmeter.rules.prices.catalog import Catalog, Listing, Row, file_stamp
from turnmeter.rules.prices.rates import COUNTS, UNPRICED, Rates
from turnmeter.settings import PriceRow, Settings

if TYPE_CHECKING:
    from turnmeter.rules.images import Rule

QUARTER_HOUR: Final = 900  # no price and no time zone's day changes inside one

_ANTHROPIC: Final = "https://platform.claude.com/docs/en/about-claude/pricing"

# Published prices that genai-prices lacks.
_SUPPLEMENT: Final = tuple(
    PriceRow(
        model=name, input=10, cache_write=12.5, long_write=20, cache_read=read, output=50, source=_ANTHROPIC
    )
    for name, read in (("claude-mythos-5", 1.0), ("claude-mythos-5-1", 0.25))
)
_ORDINARY_TIERS: Final = ("", "standard", "default", "auto", "on_demand")
# Published shares of the standard price, for tiers that a model's entry lacks: by tier and model.
_TIER_FACTORS: Final = (
    ("batch", "claude-|gpt-|o\\d|gemini-", 0.5),
    ("2h", "gpt-", 0.7),
    ("8h", "gpt-", 0.6),
    ("flex", "gemini-", 0.5),
    ("priority", "gemini-", 1.8),
    ("ultrafast", r"gpt-(?:6-astra|6\.1-sol)$", 6),
)
_WEB_SEARCH: Final = {"anthropic": DOLLAR // 100, "openai": DOLLAR // 100}
_DATA_RESIDENCY_MODELS: Final = re.compile(r"gpt-(?:5\.[4-9]|[6-9])")
_LONG_WRITE_FACTORS: Final = {"anthropic": 2.0, "openai": 2.5}
_REGION_FACTOR: Final = 1.1
_CONTAINER_SECOND: Final = {"anthropic": round(0.05 * DOLLAR / 3600), "openai": round(0.03 * DOLLAR / 1200)}
_PART_OF: Final = {
    Meter.AUDIO_INPUT: "input",
    Meter.IMAGE_INPUT: "input",
    Meter.AUDIO_CACHE_READ: "cache_read",
    Meter.AUDIO_OUTPUT: "output",
    Meter.IMAGE_OUTPUT: "output",
}


class _Schedule(NamedTuple):
    """The dates and prompt sizes at which one setup's rates can change, and the rates met so far."""

    dates: list[float] | None  # None where they change with the hour
    sizes: list[int]
    rates: dict[tuple[float, int], Rates]


class Prices:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.catalog = Catalog()
        self._now = clock.time()
        self._schedules: dict[Setup, _Schedule] = {}
        self._aliases = {name.lower(): model for name, model in self.settings.aliases.items()}

    @cached_property
    def stamp(self) -> str:
        """Changes whenever a rate, an image rule or a setting could have. Caches of costs are keyed by it."""
        rules = sorted(Path(__file__).parent.parent.rglob("*.py"))
        parts = [self.catalog.stamp, self.settings, [file_stamp(path) for path in rules]]
        return xxh3_128_hexdigest(repr(parts).encode())

    @cached_property
    def image_rules(self) -> "tuple[Rule, ...]":
        """The user's own rows for sizing images."""
        from turnmeter.rules.images import own_rules

        return own_rules(self.settings)

    def of(self, call: Call) -> Rates:
        return self.rates(call.setup, call.time, call.rated_prompt)

    def rates(self, setup: Setup, time: float | None = None, prompt: int = 0) -> Rates:
        """With no time, today's."""
        dates, sizes, known = self._schedules.get(setup) or self._schedule(setup)
        time = self._now if time is None else time
        key = (
            time // QUARTER_HOUR if dates is None else bisect_left(dates, time + 1e-3),
            bisect_left(sizes, prompt),
        )
        rates = known.get(key)
        if rates is None:
            rates = known[key] = self._work_out(setup, time, prompt)
        return rates

    def steps(self, setup: Setup, time: float | None) -> dict[int, Rates]:
        """The rates for prompts above each size at which they change."""
        rates = {size: self.rates(setup, time, size + 1) for size in (0, *self._schedule(setup).sizes)}
        return {
            size: step for size, step in rates.items() if not size or step.modifiers != rates[0].modifiers
        }

    def changes(self, setup: Setup) -> tuple[list[float] | None, list[int]]:
        """The dates and the prompt sizes at which its rates change. No dates if they change with the hour."""
        return (self._schedules.get(setup) or self._schedule(setup))[:2]

    def model_of(self, setup: Setup) -> str:
        """The model whose rules apply, after the user's aliases."""
        return self._aliases.get(setup.model.lower()) or self._aliases.get(
            plain_name(setup.model), setup.model
        )

    def aliased(self, setup: Setup) -> Setup:
        return replace(setup, model=self.model_of(setup)) if self._aliases else setup

    def _schedule(self, setup: Setup) -> _Schedule:
        billed = replace(setup, version="", branch="", effort="", window=0)
        if billed not in self._schedules:
            rows = [row for listing in self._listings(billed) if listing for row in listing.rows]
            dates = {row.since for row in rows}
            for discount in self.settings.discounts:
                dates |= {_start_of(discount.since), _start_of(discount.until) + 86400}
            sizes = sorted(
                {size for row in rows for steps in row.rates.values() for size, _ in steps if size}
            )
            self._schedules[billed] = _Schedule(
                None if any(x.hours for x in rows) else sorted(dates), sizes, {}
            )
        return self._schedules.setdefault(setup, self._schedules[billed])

    def _listings(self, setup: Setup) -> tuple[Listing | None, Listing | None]:
        """The user's own rows, and the public ones."""
        model = self.model_of(setup)
        listed = _listing_of(_SUPPLEMENT, model, "") or (
            model and self.catalog.listing(setup.platform, model)
        )
        own = _listing_of(self.settings.prices, model, setup.platform)
        if own and listed:
            own = replace(own, window=listed.window)
        return own, listed or None

    def _work_out(self, setup: Setup, time: float, prompt: int) -> Rates:
        model, (own, listed) = self.model_of(setup), self._listings(setup)
        listings = [listing for listing in (own, listed) if listing]
        quotes = (_Quote.of(listing, time, prompt) for listing in listings)
        quote = next(filter(None, quotes), None)
        rates = UNPRICED
        if quote:
            quote.complete(maker_of(model), listings[-1], is_own=quote.listing is own)
            quote.apply_tier(setup, model, listings[-1])
            if region := _premium_region(setup, model):
                quote.scale(_REGION_FACTOR, f"region {region}")
            for discount in self.settings.discounts:
                begun = _start_of(discount.since) <= time
                ended = discount.until and time >= _start_of(discount.until) + 86400
                names = (plain_name(model), model)
                named = any(fnmatch(name, discount.model.lower()) for name in names)
                if begun and not ended and named and discount.platform in ("", setup.platform):
                    quote.scale(1 - discount.percent / 100, f"discount of {discount.percent:g}%", fees=True)
            rates = quote.rates()
        stated = (
            {name: rate for name, rate in asdict(setup.rates).items() if rate is not None}
            if setup.rates
            else {}
        )
        if stated:
            missing = tuple(name for name in rates.missing if name not in stated)
            return replace(rates, **stated, missing=missing, source="the rates that the source gives")
        return rates


class _Quote:
    """Rates in the making."""

    def __init__(self, listing: Listing, row: Row, time: float, prompt: int) -> None:
        self.listing, self.row, self.time, self.prompt = listing, row, time, prompt
        self.units = _at_size(row, prompt)
        above = max((size for steps in row.rates.values() for size, _ in steps if size < prompt), default=0)
        self.modifiers = [f"prompt over {above:,}"] if above else []
        self.assumptions: list[str] = []

    @classmethod
    def of(cls, listing: Listing, time: float, prompt: int) -> "_Quote | None":
        row = _row_at(listing, "", time)
        return cls(listing, row, time, prompt) if row and "input" in _at_size(row, prompt) else None

    def complete(self, maker: str, listed: Listing, is_own: bool) -> None:
        """Fills in the rates that a list leaves implied."""
        units = self.units
        if not is_own:
            if "cache_write" in units and maker in _LONG_WRITE_FACTORS:
                units.setdefault("long_write", units["input"] * _LONG_WRITE_FACTORS[maker])
            for name in ("cache_write", "long_write", "cache_read"):
                units.setdefault(name, units["input"])
        elif listed is not self.listing and (public := _Quote.of(listed, self.time, self.prompt)):
            public.complete(maker, listed, is_own=False)
            share = units["input"] / (public.units["input"] or 1)
            self.units = {x: rate * (share if x in COUNTS else 1) for x, rate in public.units.items()} | units
        if maker in _CONTAINER_SECOND:
            self.units.setdefault(Meter.WEB_SEARCH, _WEB_SEARCH[maker])
            self.units[Meter.CONTAINER_SECONDS] = _CONTAINER_SECOND[maker]

    def apply_tier(self, setup: Setup, model: str, listed: Listing) -> None:
        for tier in (setup.speed.lower(), setup.tier.lower()):
            if tier in _ORDINARY_TIERS:
                continue
            if (maker_of(model), tier) == ("anthropic", "priority"):
                self.assumptions.append("Priority Tier is contract capacity; it is shown at standard prices.")
            elif not (self._apply_listed_tier(self.listing, tier) or self._apply_listed_tier(listed, tier)):
                fitting = (
                    x
                    for name, models, x in _TIER_FACTORS
                    if name == tier and re.match(models, plain_name(model))
                )
                if factor := next(fitting, None):
                    self.scale(factor, tier)
                else:
                    self.units = {}
                    self.assumptions.append(f"{self.listing.name} has no published '{tier}' price.")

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
        for name in ("cache_write", "long_write", *(() if "cache_read" in standard else ("cache_read",))):
            ratios.setdefault(name, ratios.get("input", 1))
        self.units = {name: rate * ratios.get(name, 1) for name, rate in self.units.items()}
        self.modifiers.append(tier)
        return True

    def scale(self, factor: float, reason: str, fees: bool = False) -> None:
        for name in self.units:
            if fees or name in COUNTS or name in _PART_OF:
                self.units[name] *= factor
        self.modifiers.append(f"{reason}: ×{factor:g}")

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


def _start_of(day: date | None) -> float:
    return timegm(day.timetuple()) if day else 0


def _listing_of(rows: tuple[PriceRow, ...], model: str, platform: str) -> Listing | None:
    named = [row for row in rows if row.model.lower() == model.lower()] or [
        row for row in rows if plain_name(row.model) == plain_name(model)
    ]
    named = [row for row in named if row.platform == platform] or [row for row in named if not row.platform]
    dated: dict[tuple[float, str], Row] = {}
    for row in sorted(named, key=lambda row: (_start_of(row.since), row.above)):
        since = _start_of(row.since)
        rates = dated.setdefault((since, row.tier), Row(since, row.tier, {})).rates
        for name in COUNTS:
            if (rate := getattr(row, name)) is not None:
                rates.setdefault(name, []).append((row.above, round(rate * 10**6)))
    return Listing(named[0].model, named[0].source, 0, list(dated.values())) if named else None


def _premium_region(setup: Setup, model: str) -> str:
    """Keeping a call in one region costs extra, from Claude 4.5 and GPT-5.4 on."""
    version = claude_version(model)
    if version is None:
        is_exempt = maker_of(model) == "openai" and not _DATA_RESIDENCY_MODELS.match(plain_name(model))
        return "" if is_exempt or setup.platform == "bedrock" or setup.region == "global" else setup.region
    region = setup.region or bedrock_region(setup.model) or bedrock_region(model)
    return region if version >= (4, 5) and region != "global" else ""
