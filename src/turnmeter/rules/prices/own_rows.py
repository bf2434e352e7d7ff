"""The user's own price rows and discounts, from the settings."""

from calendar import timegm
from collections.abc import Iterable
from datetime import date
from fnmatch import fnmatch

from turnmeter.rules.models import maker_of, plain_name
from turnmeter.rules.prices.catalog import Listing, Row
from turnmeter.rules.prices.peaks import DAY
from turnmeter.rules.prices.quote import ORDINARY_TIERS
from turnmeter.rules.prices.rates import COUNTS
from turnmeter.settings import Discount, PriceRow


def listing_of(rows: tuple[PriceRow, ...], model: str, platform: str) -> Listing | None:
    """Rows with the exact id beat those with its plain name, and rows for the platform those for any."""
    named = [row for row in rows if row.model.lower() == model.lower()] or [
        row for row in rows if plain_name(row.model) == plain_name(model)
    ]
    for_platform = [row for row in named if _names_platform(row.platform, platform, model)]
    named = for_platform or [row for row in named if not row.platform]
    dated: dict[tuple[float, str], Row] = {}
    for row in sorted(named, key=lambda row: (_start_of(row.since), row.above)):
        since, tier = _start_of(row.since), tier_of(row)
        rates = dated.setdefault((since, tier), Row(since, tier, {})).rates
        for name in COUNTS:
            if (rate := getattr(row, name)) is not None:
                rates.setdefault(name, []).append((row.above, round(rate * 10**6)))
    return Listing(named[0].model, named[0].source, 0, list(dated.values())) if named else None


def tier_of(row: PriceRow) -> str:
    return "" if row.tier.lower() in ORDINARY_TIERS else row.tier.lower()


def discount_span(discount: Discount) -> tuple[float, ...]:
    """The moment at which it starts and, if it has one, the moment at which it ends."""
    start = _start_of(discount.since)
    return (start, _start_of(discount.until) + DAY) if discount.until else (start,)


def discount_applies(discount: Discount, models: tuple[str, ...], platform: str, time: float) -> bool:
    """`models` are the spellings of the call's model."""
    start, *end = discount_span(discount)
    if time < start or (end and time >= end[0]):
        return False
    if discount.platform and not _names_platform(discount.platform, platform, models[0]):
        return False
    return fits(models, discount.model)


def fits(models: Iterable[str], pattern: str) -> bool:
    """Whether one of the models fits a shell pattern. `claude-opus-4.*` fits `claude-opus-4-6` too."""
    names = [name for model in models for name in (model.lower(), plain_name(model))]
    return any(fnmatch(name, spelling) for name in names for spelling in spellings_of(pattern))


def spellings_of(pattern: str) -> set[str]:
    pattern = pattern.strip().lower()
    return {pattern, pattern.replace(".", "-")} if pattern.startswith("claude") else {pattern}


def _names_platform(given: str, platform: str, model: str) -> bool:
    """A call on its maker's own API has no platform, but people write the maker's name."""
    return bool(given) and given.lower() == (platform.lower() or maker_of(model))


def _start_of(day: date | None) -> float:
    return timegm(day.timetuple()) if day else 0
