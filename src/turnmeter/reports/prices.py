"""A model's rates on one day, and where they come from."""

from datetime import UTC, datetime
from itertools import groupby
from typing import Final

from msgspec import Struct

from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Meter, Setup
from turnmeter.rules.prices.lookup import QUARTER_HOUR, Prices
from turnmeter.rules.prices.peaks import DAY
from turnmeter.rules.prices.rates import COUNTS, Rates
from turnmeter.settings import settings_path

_FEES: Final = (Meter.WEB_SEARCH, Meter.FILE_SEARCH)


class RateRow(Struct):
    """Dollars per million tokens, for prompts above a size. None where no rate is known."""

    prompt_above: int
    input: float | None
    cache_write: float | None
    long_write: float | None
    cache_read: float | None
    output: float | None


class ModelPrices(Struct):
    model: str
    entry: str
    source: str
    since: str | None
    context_window: int | None
    modifiers: list[str]
    rows: list[RateRow]
    fees_usd: dict[str, float]
    notes: list[str]


def model_prices(prices: Prices, setup: Setup, midnight: float) -> ModelPrices:
    """The rates at the start of a UTC day. Notes name the hours of that day in which they differ."""
    steps = prices.steps(setup, midnight)
    rates = steps[0]
    if rates.missing == COUNTS:
        reason = " ".join(rates.assumptions) or f"'{setup.model}' is unpriced."
        raise TurnmeterError(
            f"{reason} `turnmeter prices --update` fetches newer prices."
            f" Or add its rates, or an alias, to {settings_path()}"
        )
    return ModelPrices(
        setup.model,
        rates.entry,
        rates.source,
        since=f"{_utc(rates.since):%Y-%m-%d}" if rates.since else None,
        context_window=rates.window or None,
        modifiers=list(rates.modifiers),
        rows=[_row(above, step) for above, step in steps.items()],
        fees_usd={meter.value: dollars(rates.fees[meter]) for meter in _FEES if meter in rates.fees},
        notes=[*rates.assumptions, *_peak_notes(prices, setup, midnight)],
    )


def _row(above: int, rates: Rates) -> RateRow:
    per_million = (None if name in rates.missing else getattr(rates, name) / 10**6 for name in COUNTS)
    return RateRow(above, *per_million)


def _peak_notes(prices: Prices, setup: Setup, midnight: float) -> list[str]:
    usual = prices.rates(setup, midnight).input
    quarters = range(int(midnight), int(midnight) + DAY, QUARTER_HOUR)
    notes = []
    for rate, run in groupby(quarters, lambda time: prices.rates(setup, time).input):
        if usual and rate != usual:
            times = list(run)
            start, end = _utc(times[0]), _utc(times[-1] + QUARTER_HOUR)
            notes.append(f"From {start:%H:%M} to {end:%H:%M} UTC on this day, rates are ×{rate / usual:.3g}.")
    return notes


def _utc(time: float) -> datetime:
    return datetime.fromtimestamp(time, UTC)
