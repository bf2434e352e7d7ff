"""The warning that a prompt is about to go into a large context whose cache has expired."""

from typing import Final

from msgspec.structs import replace

from turnmeter.engine.cache.outlook import CacheState, cache_state_of, outlook
from turnmeter.ingest.discovery import Search
from turnmeter.ingest.reading import read_file
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

_LEAST_EXTRA_USD: Final = 0.25
_LARGE_UNPRICED: Final = 100_000  # tokens


def logged_state(transcript: str) -> CacheState | None:
    """Where the main thread of an agent's log stands."""
    threads = [
        thread
        for found in Search().paths([transcript])
        for thread in read_file(found, with_checkpoints=True).threads
    ]
    prices = Prices(load_settings())
    state = cache_state_of(threads[0], prices) if threads else None
    prices.catalog.save()
    return state


def cold_warning(state: CacheState, now: float, trimmed_tokens: int, fresh_start: str) -> str | None:
    """None if there is too little at stake. `fresh_start` is the agent's command for a new session."""
    if state.context is None or not state.cached:
        return None
    prices, sent = Prices(load_settings()), state.context - trimmed_tokens
    warm_usd = outlook(state, prices, now).warm_usd
    cold_usd = outlook(replace(state, context=sent), prices, now).cold_usd
    prices.catalog.save()
    if cold_usd is None and sent >= _LARGE_UNPRICED:
        price = "is billed for all"
    elif cold_usd is not None and warm_usd is not None and cold_usd - warm_usd >= _LEAST_EXTRA_USD:
        price = f"costs ${cold_usd:,.2f}, not ${warm_usd:,.2f}, for"
    else:
        return None
    size = f"{sent / 1000:,.0f}k tokens{' left after a trim' if trimmed_tokens else ''}"
    return f"The cache has expired: a prompt here {price} {size}. For a new task, {fresh_start} avoids that."
