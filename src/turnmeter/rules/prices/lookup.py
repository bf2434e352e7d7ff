"""Finds the rates of a call: by its model and modifiers, its own date and the size of its prompt."""

import time as clock
from bisect import bisect_left
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Final, NamedTuple

from msgspec.structs import asdict, replace
from xxhash import xxh3_128_hexdigest

from turnmeter.model.thread import Call, Setup
from turnmeter.rules.models import maker_of, plain_name, without_modes
from turnmeter.rules.prices.catalog import Catalog, Listing, Row, file_stamp
from turnmeter.rules.prices.own_rows import discount_applies, discount_span, listing_of
from turnmeter.rules.prices.quote import ORDINARY_TIERS, Quote
from turnmeter.rules.prices.rates import UNPRICED, Rates
from turnmeter.rules.prices.regions import GEMINI_PREMIUM_SINCE, region_factor, region_of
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
_FREE: Final = Listing("free", "the model's id", 0, [Row(0, "", {"input": [(0, 0)], "output": [(0, 0)]})])


class _Schedule(NamedTuple):
    """The dates and prompt sizes at which one setup's rates can change, and the rates met so far."""

    dates: list[float] | None  # None where they change with the hour
    sizes: list[int]
    rates: dict[tuple[float, int], Rates]


class _Listed(NamedTuple):
    """What the price lists have on a model id."""

    model: str  # the id as they know it, without modes
    tier: str  # the one that the modes imply
    own: Listing | None  # the user's rows
    public: list[Listing]  # the host's entry, then the maker's

    @property
    def listings(self) -> list[Listing]:
        return [self.own, *self.public] if self.own else self.public


class Prices:
    """The rates of any call, from the user's settings and the public lists."""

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
        schedule = self._schedules.get(setup) or self._schedule(setup)
        return schedule.dates, schedule.sizes

    def model_of(self, setup: Setup) -> str:
        """The model whose rules apply, after the user's aliases."""
        return self._aliases.get(setup.model.lower()) or self._aliases.get(
            plain_name(setup.model), setup.model
        )

    def aliased(self, setup: Setup) -> Setup:
        return replace(setup, model=self.model_of(setup)) if self._aliases else setup

    def billed_model(self, setup: Setup) -> str:
        """The plain name under which its provider bills the model: after aliases, and without modes."""
        return plain_name(self._listed(self.model_of(setup), setup.platform).model)

    def knows(self, model: str, platform: str = "") -> bool:
        """Whether the user's rows or a public list have this model. Aliases play no part."""
        return bool(self._listed(model, platform).listings)

    def _schedule(self, setup: Setup) -> _Schedule:
        billed = replace(setup, version="", branch="", effort="", window=0, span="")
        if billed not in self._schedules:
            listed = self._listed(self.model_of(billed), billed.platform)
            rows = [row for listing in listed.listings for row in listing.rows]
            dates = {row.since for row in rows} | set(chain(*map(discount_span, self.settings.discounts)))
            if billed.region:
                dates.add(GEMINI_PREMIUM_SINCE)
            sizes = {size for row in rows for steps in row.rates.values() for size, _ in steps if size}
            is_hourly = any(row.peak for row in rows)
            self._schedules[billed] = _Schedule(None if is_hourly else sorted(dates), sorted(sizes), {})
        return self._schedules.setdefault(setup, self._schedules[billed])

    def _listed(self, model: str, platform: str) -> _Listed:
        """An id that no list has may be a listed one with modes at its end."""
        for name, tier in dict.fromkeys([(model, ""), *without_modes(model)]) if model else ():
            if tier == "free":
                return _Listed(name, "", None, [_FREE])
            if name != model:
                name = self._aliases.get(name, name)
            own = listing_of(self.settings.prices, name, platform)
            public = self._public(name, platform)
            if own or public:
                window = public[0].window if public else 0
                return _Listed(name, tier, own and replace(own, window=window), public)
        return _Listed(model, "", None, [])

    def _public(self, model: str, platform: str) -> list[Listing]:
        first = listing_of(_SUPPLEMENT, model, "") or self.catalog.listing(platform, model)
        if not first:
            return []
        # A reseller of a closed model passes on the rates and tiers that its own list leaves out.
        makers = self.catalog.listing("", model) if platform and maker_of(model) else None
        return [first, makers] if makers and makers.name != first.name else [first]

    def _work_out(self, setup: Setup, time: float, prompt: int) -> Rates:
        listed = self._listed(self.model_of(setup), setup.platform)
        rates = UNPRICED
        if quote := _standard_quote(listed, time, prompt):
            self._apply_modifiers(quote, setup, listed)
            rates = quote.rates()
        if setup.rates is None:
            return rates
        stated = {name: rate for name, rate in asdict(setup.rates).items() if rate is not None}
        missing = tuple(name for name in rates.missing if name not in stated)
        if "input" in stated:  # what was assumed about the list's rates no longer matters
            rates = replace(rates, assumptions=(), source="the rates that the source gives")
        return replace(rates, **stated, missing=missing)

    def _apply_modifiers(self, quote: Quote, setup: Setup, listed: _Listed) -> None:
        for tier in _tiers(setup, listed):
            quote.apply_tier(tier, listed.listings)
        if region := region_of(setup, listed.model):
            factor = region_factor(region, setup.platform, listed.model, quote.time)
            if factor is None and quote.listing is not listed.own:
                quote.withdraw(region)
            elif factor and factor != 1:
                quote.scale(factor, f"region {region}")
        for discount in self.settings.discounts:
            if discount_applies(discount, (listed.model, self.model_of(setup)), setup.platform, quote.time):
                quote.scale(1 - discount.percent / 100, f"discount of {discount.percent:g}%", fees=True)


def _standard_quote(listed: _Listed, time: float, prompt: int) -> Quote | None:
    """The best listing's rates, completed from the others."""
    quotes = [Quote.of(listed.model, listing, time, prompt) for listing in listed.listings]
    best = None
    for quote in filter(None, reversed(quotes)):
        if best:
            quote.complete_from(best)
        if quote.listing is not listed.own:
            quote.add_implied_cache_rates()
        best = quote
    if best:
        best.add_unlisted_fees()
    return best


def _tiers(setup: Setup, listed: _Listed) -> list[str]:
    """The tiers to apply, each once: an id, a speed and a tier may all name the same one."""
    tiers = [setup.speed.lower(), setup.tier.lower(), listed.tier]
    if maker_of(listed.model) == "openai" and "priority" in tiers:
        tiers = ["priority" if tier == "fast" else tier for tier in tiers]
    in_id = plain_name(listed.model).replace(":", "-").rpartition("-")[2]  # its entry is that tier's price
    return [tier for tier in dict.fromkeys(tiers) if tier not in (*ORDINARY_TIERS, in_id)]
