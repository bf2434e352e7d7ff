"""The adapter to genai-prices: finds a model's entry, and refuses a sibling's."""

from calendar import timegm
from collections.abc import Iterator
from datetime import time
from decimal import Decimal
from typing import Any, Final

from genai_prices import __version__, types
from genai_prices.data import providers

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.model.thread import Meter
from turnmeter.rules.models import maker_of, plain_name, without_snapshot
from turnmeter.rules.prices.catalog import Listing, Row

_PROVIDERS: Final = {provider.id: provider for provider in providers}
_PLATFORM_IDS: Final = {"bedrock": "aws", "vertex": "google"}
_UNITS: Final = {
    "input_mtok": "input",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "long_write",
    "cache_read_mtok": "cache_read",
    "output_mtok": "output",
    "input_audio_mtok": Meter.AUDIO_INPUT,
    "cache_audio_read_mtok": Meter.AUDIO_CACHE_READ,
    "output_audio_mtok": Meter.AUDIO_OUTPUT,
    "input_image_mtok": Meter.IMAGE_INPUT,
    "output_image_mtok": Meter.IMAGE_OUTPUT,
    "web_searches_kcount": Meter.WEB_SEARCH,
    "storage_searches_kcount": Meter.FILE_SEARCH,
    "requests_kcount": "request",
}


def look_up(platform: str, model: str) -> Listing | None:
    for provider in _providers_for(platform, model):
        spellings = (model.strip().lower(), without_snapshot(model), plain_name(model), _version_first(model))
        for name in dict.fromkeys(spellings):
            entry = provider.find_model(name)
            if entry and _is_same_model(entry, name):
                source = f"genai-prices {__version__}, from {(provider.pricing_urls or [provider.name])[0]}"
                return Listing(
                    f"{provider.id}/{entry.id}", source, entry.context_window or 0, list(_rows(entry))
                )
    return None


def _providers_for(platform: str, model: str) -> list[types.Provider]:
    """The platform's own list, then the maker's, whose price a gateway passes on."""
    host, maker = _PROVIDERS.get(_PLATFORM_IDS.get(platform, platform)), _PROVIDERS.get(maker_of(model))
    if maker and maker.id == "anthropic" and platform in _PLATFORM_IDS:
        host = None  # the same prices, and only Anthropic's list has every rate
    if host or maker:
        return [provider for provider in (host, maker) if provider]
    if platform:
        return []  # an open model costs what its host asks
    return [x for x in providers if x.model_match and x.model_match.is_match(model.lower())][:1]


def _version_first(model: str) -> str:
    """Claude 3 models are listed as claude-3-5-haiku."""
    product, _, rest = plain_name(model).partition("-")
    size, _, version = rest.partition("-")
    return f"claude-{version}-{size}" if product == "claude" else model


def _is_same_model(entry: types.ModelInfo, name: str) -> bool:
    """Some entries match every name that starts or contains theirs, a later model's included."""
    if not entry.is_match(f"{name}-other"):
        return True
    return plain_name(name) in {plain_name(spelling) for spelling in (entry.id, *_spellings(entry.match))}


def _spellings(clause: Any) -> Iterator[str]:
    for value in vars(clause).values():
        if isinstance(value, str):
            yield value.rstrip("-@:.")
        else:
            for inner in value:
                yield from _spellings(inner)


def _rows(entry: types.ModelInfo) -> Iterator[Row]:
    if isinstance(entry.prices, list):
        for dated in entry.prices:
            yield _row("", dated.constraint, dated.prices)
    else:
        yield _row("", None, entry.prices)
    for variant in entry.price_variants or ():
        yield _row("+".join(sorted(map(str, variant.when.values()))), variant.constraint, variant.prices)


def _row(tier: str, constraint: Any, prices: types.ModelPrice) -> Row:
    given = {unit: price for unit, price in vars(prices).items() if price is not None and unit[0] != "_"}
    rates = {str(_UNITS[unit]): _steps(unit, price) for unit, price in given.items() if unit in _UNITS}
    if not given and not tier:  # listed as free
        rates = {"input": [(0, 0)], "output": [(0, 0)]}
    start = getattr(constraint, "start_date", None)
    peak = getattr(constraint, "start_time", None)
    hours = (_seconds(peak), _seconds(constraint.end_time)) if peak else None
    return Row(timegm(start.timetuple()) if start else 0, tier, rates, hours)


def _steps(unit: str, price: Decimal | types.TieredPrices) -> list[tuple[int, Money]]:
    scale = DOLLAR // (10**6 if unit.endswith("_mtok") else 10**3)
    if isinstance(price, types.TieredPrices):
        return [
            (0, round(price.base * scale)),
            *((tier.start, round(tier.price * scale)) for tier in price.tiers),
        ]
    return [(0, round(price * scale))]


def _seconds(clock: time) -> int:
    offset = clock.utcoffset()
    return clock.hour * 3600 + clock.minute * 60 - (offset.seconds if offset else 0)
