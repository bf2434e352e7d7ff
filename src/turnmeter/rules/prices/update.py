"""Fetches genai-prices' published data. Nothing else in turnmeter asks the network for prices."""

import re
from datetime import UTC, datetime
from typing import Final

import httpx2
from genai_prices import __version__, types
from genai_prices.update_prices import DEFAULT_UPDATE_URL
from msgspec import DecodeError, Struct, json

from turnmeter.errors import TurnmeterError
from turnmeter.rules.prices.catalog import fetched_path
from turnmeter.rules.prices.genai import Fetched, price_lists, providers_in, rows_of
from turnmeter.settings import private_folder, write_atomically

MAX_BYTES: Final = 64 << 20
_TIMEOUT_SECONDS: Final = 30
_UNUSABLE: Final = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


class PriceUpdate(Struct):
    """The result of `prices --update`. Models are named as provider/id."""

    url: str
    models: int
    added: list[str]
    changed: list[str]


def update_prices(url: str | None = None) -> PriceUpdate:
    """Keeps the data only if all of it can be read; otherwise the prices stay as they were."""
    url = url or DEFAULT_UPDATE_URL
    content = _download(url)
    try:
        published = json.decode(content)
        new = _checked(providers_in(published))
    except (DecodeError, re.error, *_UNUSABLE):
        raise TurnmeterError(
            f"{url} gave no prices that genai-prices {__version__} can read; the old prices stay"
        ) from None
    old = {
        name: entry for lists in reversed(price_lists()) for name, entry in _entries(lists.providers).items()
    }
    private_folder()
    fetched = Fetched(datetime.now(UTC).date().isoformat(), __version__, published)
    write_atomically(fetched_path(), json.encode(fetched))
    changed = [name for name in new if name in old and list(rows_of(new[name])) != list(rows_of(old[name]))]
    return PriceUpdate(url, len(new), [name for name in new if name not in old], changed)


def _download(url: str) -> bytes:
    content = bytearray()
    try:
        with httpx2.stream("GET", url, timeout=_TIMEOUT_SECONDS, follow_redirects=True) as response:
            if not response.is_success:
                raise TurnmeterError(f"{url} gave status {response.status_code}; the old prices stay")
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    raise TurnmeterError(f"{url} gave more than {MAX_BYTES >> 20} MB; the old prices stay")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise TurnmeterError(f"{url} could not be fetched ({error}); the old prices stay") from None
    return bytes(content)


def _entries(providers: list[types.Provider]) -> dict[str, types.ModelInfo]:
    return {f"{provider.id}/{entry.id}": entry for provider in providers for entry in provider.models}


def _checked(providers: list[types.Provider]) -> dict[str, types.ModelInfo]:
    """Uses every entry as a look-up would, so that none can fail later."""
    entries = _entries(providers)
    for provider in providers:
        if provider.model_match:
            provider.model_match.is_match("")
    rates = []
    for entry in entries.values():
        entry.is_match("")
        rates += [rate for row in rows_of(entry) for steps in row.rates.values() for _, rate in steps]
    if not any(rates) or min(rates) < 0:
        raise ValueError("these are no prices")
    return entries
