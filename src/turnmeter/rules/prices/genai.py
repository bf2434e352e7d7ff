"""The adapter to genai-prices: finds a model's entry, and refuses a sibling's."""

import re
from calendar import timegm
from collections.abc import Iterator
from datetime import time
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, NamedTuple

from genai_prices import __version__, data, types
from genai_prices.units import UnitRegistry
from msgspec import DecodeError, Struct, json

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.model.thread import Meter
from turnmeter.rules.models import maker_of, plain_name, without_snapshot
from turnmeter.rules.prices.catalog import Listing, Row, fetched_path, file_stamp
from turnmeter.rules.prices.peaks import DEEPSEEK_DAYS_OFF_SINCE, DEEPSEEK_HOURS, DEEPSEEK_PEAKS_SINCE, Peak

_CLOUDS: Final = {"bedrock": "aws", "vertex": "google"}
# Agents name a service with its plan or country, as in `zai-coding-plan` and `minimax-cn`.
_PLAN: Final = re.compile(r"(?:-(?:for|coding|code|token|plan|cn|global|enterprise))+$")
_OTHER_NAMES: Final = {"kimi": "moonshot", "copilot": "githubcopilot", "bigmodel": "zhipu"}
_OWN_MACHINE: Final = re.compile(r"local|^(?:127\.|10\.|192\.168\.|::1|ollama$|lm-?studio|llama\W?cpp|vllm)")
_MONTH_AND_DAY: Final = re.compile(r"-(?:0\d|1[0-2])[0-3]\d$")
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
}


class Fetched(Struct):
    """The file that `prices --update` writes."""

    day: str
    version: str  # of genai-prices at the time; after an upgrade, the package's own data is newer
    published: Any


class _PriceLists(NamedTuple):
    title: str
    providers: list[types.Provider]


def providers_in(published: Any) -> list[types.Provider]:
    """Parses published data: a list of providers, or an object with that list and its units."""
    if isinstance(published, dict):
        return types._providers_from_raw(published["providers"], UnitRegistry(published["units"]))
    return types._providers_from_raw(published)


@lru_cache(1)
def _price_lists(path: Path, stamp: str) -> list[_PriceLists]:
    """What was fetched, if anything, and then what is installed. `stamp` only keys the cache."""
    installed = _PriceLists(f"genai-prices {__version__}", data.providers)
    try:
        fetched = json.decode(path.read_bytes(), type=Fetched)
        if fetched.version == __version__:
            return [_PriceLists(f"genai-prices of {fetched.day}", providers_in(fetched.published)), installed]
    except (OSError, DecodeError, ValueError, LookupError):
        pass
    return [installed]


def price_lists() -> list[_PriceLists]:
    return _price_lists(fetched_path(), file_stamp(fetched_path()))


def listed_names() -> Iterator[str]:
    for lists in price_lists():
        for provider in lists.providers:
            for entry in provider.models:
                for name in (entry.id, *_names_in(entry.match)):
                    yield from (name.lower(), plain_name(name))


def look_up(platform: str, model: str) -> Listing | None:
    """The entry in the platform's own list or else in the maker's, whose price a gateway passes on."""
    spellings = _spellings(model)
    for title, providers in price_lists():
        host = _host(providers, platform, model)
        for provider in [*host, *_makers(providers, platform, spellings)]:
            if entry := _entry(provider, spellings):
                source = f"{title}, from {(provider.pricing_urls or [provider.name])[0]}"
                rows = list(rows_of(entry))
                return Listing(
                    f"{provider.id}/{entry.id}",
                    source,
                    entry.context_window or 0,
                    _with_dated_peaks(rows) if provider.id == "deepseek" else rows,
                    is_borrowed=bool(platform) and provider not in host and not maker_of(model),
                )
    return None


def _host(providers: list[types.Provider], platform: str, model: str) -> list[types.Provider]:
    if platform in _CLOUDS and maker_of(model) == "anthropic":
        return []  # the prices are the same, and only Anthropic's list has every rate
    wanted = _service_name(_CLOUDS.get(platform, platform))
    return [provider for provider in providers if _service_name(provider.id) == wanted]


def _service_name(name: str) -> str:
    """One spelling for `together`, `together_ai` and `togetherai`."""
    letters = re.sub(r"[\W_]", "", _PLAN.sub("", name.lower())).removesuffix("ai")
    return _OTHER_NAMES.get(letters, letters)


def _makers(providers: list[types.Provider], platform: str, spellings: list[str]) -> list[types.Provider]:
    if maker := maker_of(spellings[0]):
        return [provider for provider in providers if provider.id == maker]
    if _OWN_MACHINE.search(platform):
        return []  # nobody bills an open model that runs here
    makers = [x for x in providers if x.model_match and any(map(x.model_match.is_match, spellings))]
    if any(provider.id == "zhipuai" for provider in makers):  # it sells abroad as Z.AI
        makers += [provider for provider in providers if provider.id == "zai"]
    return makers


def _spellings(model: str) -> list[str]:
    """The names under which a list may have the model, the most exact first."""
    plain = plain_name(model)
    names = [model.strip().lower(), without_snapshot(model), plain]
    if plain.startswith("claude-"):  # Claude 3 models are listed as claude-3-5-haiku
        size, _, version = plain.removeprefix("claude-").partition("-")
        names.append(f"claude-{version}-{size}")
    elif plain.startswith("gemini-"):
        names.append(f"{plain}-preview")
    elif not maker_of(model):
        dotted = re.sub(r"(?<=\d)p(?=\d)", ".", plain)  # k2p5 is Kimi K2.5
        names.append(f"{names[0]}-1:0")  # Bedrock's Mantle leaves out an id's version
        names += [re.sub(r"^(?=k\d)", "kimi-", dotted), _MONTH_AND_DAY.sub("", plain)]
    return list(dict.fromkeys(names))


def _entry(provider: types.Provider, spellings: list[str]) -> types.ModelInfo | None:
    for name in spellings:
        entry = provider.find_model(name)
        if entry and _is_same_model(entry, name):
            return entry
    return None


def _is_same_model(entry: types.ModelInfo, name: str) -> bool:
    """Some entries match every name that starts or contains theirs, a later model's included."""
    if not entry.is_match(f"{name}-other"):
        return True
    own_names = {plain_name(spelling) for spelling in (entry.id, *_names_in(entry.match))}
    return not own_names.isdisjoint((plain_name(name), plain_name(name).removesuffix("-preview")))


def _names_in(clause: Any) -> Iterator[str]:
    for value in vars(clause).values():
        if isinstance(value, str):
            yield value.rstrip("-@:.")
        else:
            for inner in value:
                yield from _names_in(inner)


def rows_of(entry: types.ModelInfo) -> Iterator[Row]:
    if isinstance(entry.prices, list):
        for dated in entry.prices:
            yield _row("", dated.constraint, dated.prices)
    else:
        yield _row("", None, entry.prices)
    for variant in entry.price_variants or ():
        yield _row("+".join(sorted(map(str, variant.when.values()))), variant.constraint, variant.prices)


def _with_dated_peaks(rows: list[Row]) -> list[Row]:
    """DeepSeek's peak rows for every date.

    The list cannot give a row both a date and hours, so it has only today's peak rates, and as if they
    held on all days. They have always been the same multiple of the rates in force.
    """
    peaks = [row for row in rows if row.peak and (row.peak.start, row.peak.end) in DEEPSEEK_HOURS]
    standard = [row for row in rows if not row.peak and not row.tier]
    if not peaks or not standard:
        return rows
    factor = peaks[0].rates["input"][0][1] / standard[-1].rates["input"][0][1]
    dated = []
    for since in sorted({DEEPSEEK_PEAKS_SINCE, DEEPSEEK_DAYS_OFF_SINCE, *(row.since for row in standard)}):
        in_force = [row for row in standard if row.since <= since]
        if not in_force:
            continue
        rates = in_force[-1].rates
        raised = {unit: [(size, round(rate * factor)) for size, rate in rates[unit]] for unit in rates}
        dated.append(Row(since, "", rates))
        for start, end in DEEPSEEK_HOURS if since >= DEEPSEEK_PEAKS_SINCE else ():
            dated.append(Row(since, "", raised, Peak(start, end, since >= DEEPSEEK_DAYS_OFF_SINCE)))
    return dated + [row for row in rows if row.tier]


def _row(tier: str, constraint: Any, prices: types.ModelPrice) -> Row:
    given = {unit: price for unit, price in vars(prices).items() if price is not None and unit[0] != "_"}
    rates = {str(_UNITS[unit]): _steps(unit, price) for unit, price in given.items() if unit in _UNITS}
    if not given and not tier:  # listed as free
        rates = {"input": [(0, 0)], "output": [(0, 0)]}
    start = getattr(constraint, "start_date", None)
    opens = getattr(constraint, "start_time", None)
    peak = Peak(_seconds(opens), _seconds(constraint.end_time)) if opens else None
    return Row(timegm(start.timetuple()) if start else 0, tier, rates, peak)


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
    return clock.hour * 3600 + clock.minute * 60 - (round(offset.total_seconds()) if offset else 0)
