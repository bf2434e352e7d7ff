"""Finds the rows of the settings that no call can match, since ignoring them would hide a wrong figure."""

from collections.abc import Iterator
from typing import Final

from turnmeter.rules.models import plain_name
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.own_rows import fits, spellings_of, tier_of
from turnmeter.settings import Discount, PriceRow

_PLATFORMS: Final = ("bedrock", "vertex", "azure", "openrouter", "anthropic", "openai", "google")
_OTHER_PLATFORM_NAMES: Final = {
    **dict.fromkeys(("aws", "amazon", "amazon-bedrock", "aws-bedrock"), "bedrock"),
    **dict.fromkeys(("gcp", "google-vertex", "google-cloud", "vertex_ai"), "vertex"),
    **dict.fromkeys(("foundry", "microsoft", "azure-openai"), "azure"),
}
_TIERS: Final = ("fast", "ultrafast", "priority", "flex", "batch")
_TYPO_LIKENESS: Final = 0.8


def unusable_rows(prices: Prices) -> list[str]:
    """A sentence for each such row, with its cause."""
    settings = prices.settings
    found = [
        f"the alias '{name}' has no effect: {cause}"
        for name, model in settings.aliases.items()
        for cause in _alias_faults(name, model, prices)
    ]
    for number, row in enumerate(settings.prices, 1):
        later = settings.prices[number:]
        found += [f"price row {number} matches nothing: {x}" for x in _price_faults(row, later, prices)]
    for number, discount in enumerate(settings.discounts, 1):
        found += [f"discount {number} matches nothing: {x}" for x in _discount_faults(discount, prices)]
    return found


def _alias_faults(name: str, model: str, prices: Prices) -> Iterator[str]:
    if _is_pattern(name):
        yield "an alias takes one model id, not a pattern"
    elif not _is_priced(model, prices):
        is_alias = model.lower() in map(str.lower, prices.settings.aliases)
        yield f"'{model}' is itself an alias" if is_alias else f"no price list has '{model}'"


def _price_faults(row: PriceRow, later: tuple[PriceRow, ...], prices: Prices) -> Iterator[str]:
    aliases = {name.lower(): model for name, model in prices.settings.aliases.items()}
    model = row.model.lower()
    if _is_pattern(model) or not model.strip():
        yield "`model` takes one model id, not a pattern"
    elif plain_name(aliases.get(model, model)) != plain_name(model):
        yield f"'{row.model}' is an alias, so the rates of '{aliases[model]}' apply"
    elif any(_scope_of(other) == _scope_of(row) for other in later):
        yield "a later row is for the same model, platform, tier, date and prompt size"
    elif tier_of(row) and not _has_standard_rates(row, prices):
        yield f"'{row.model}' also needs a row without `tier`"
    if (meant := _meant(tier_of(row), _TIERS)) != tier_of(row):
        yield f"write the tier as '{meant}'"
    yield from _platform_faults(row.platform)


def _discount_faults(discount: Discount, prices: Prices) -> Iterator[str]:
    if discount.since and discount.until and discount.since > discount.until:
        yield "`since` is after `until`"
    model = discount.model
    if model != "*" and not _is_priced(model, prices):
        wider = f"*{model.strip('*')}*"
        if target := prices.settings.aliases.get(model):
            yield f"'{model}' is an alias; write '{target}'"
        else:
            yield f"no priced model is called '{model}'" + (f"; write '{wider}'" * _is_priced(wider, prices))
    yield from _platform_faults(discount.platform)


def _platform_faults(platform: str) -> Iterator[str]:
    """Any host can be a platform, so only another name or a misspelling of a common one is a fault."""
    name = platform.lower()
    meant = _OTHER_PLATFORM_NAMES.get(name) or _meant(name, _PLATFORMS)
    if meant != name:
        yield f"write the platform as '{meant}'"


def _meant(word: str, known: tuple[str, ...]) -> str:
    """The known word of which this is a misspelling, or else the word itself."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, known, 1, _TYPO_LIKENESS)), word)


def _is_priced(model: str, prices: Prices) -> bool:
    """Whether an id, or a pattern, fits a model that has a price on some platform."""
    return (
        fits((row.model for row in prices.settings.prices), model)
        or (not _is_pattern(model) and prices.knows(model))
        or any(map(prices.catalog.lists, spellings_of(model)))
    )


def _has_standard_rates(row: PriceRow, prices: Prices) -> bool:
    standard = [other.model for other in prices.settings.prices if not tier_of(other)]
    return fits(standard, plain_name(row.model)) or bool(prices.catalog.listing(row.platform, row.model))


def _scope_of(row: PriceRow) -> tuple[object, ...]:
    return row.model.lower(), row.platform.lower(), tier_of(row), row.since, row.above


def _is_pattern(name: str) -> bool:
    return "*" in name or "?" in name
