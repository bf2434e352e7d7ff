"""Adds up calls that are sure to share their day and their rates. Reports price these tallies, not calls."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Final

from msgspec.structs import astuple

from turnmeter.model.tally import Tally
from turnmeter.model.thread import Call, Flag, Meter, Setup
from turnmeter.rules.prices.lookup import QUARTER_HOUR

# Prompt sizes at which list prices step. A report checks, and falls back to calls for any other step.
PROMPT_BANDS: Final = (100_000, 128_000, 200_000, 256_000, 272_000, 512_000)


# The other numbers are sums.
EXTREMES: Final[dict[str, Callable[..., Any]]] = {"time": min, "smallest": min, "largest": max, "peak": max}
_OPTIONAL: Final = ("time", "reasoning", "recorded_cost")


def tallies_of(calls: Iterable[Call]) -> list[Tally]:
    """Leaves out copies."""
    tallies: dict[tuple[float | None, Setup, int, bool], Tally] = {}
    for call in calls:
        flags = call.flags
        if flags & (Flag.COPY | Flag.READING):
            continue
        prompt = call.rated_prompt
        # A stated zero is a subscription's, or a model that the source could not price.
        is_stated = bool(call.recorded_cost)
        key = (
            call.time and call.time // QUARTER_HOUR,
            call.setup,
            bisect_left(PROMPT_BANDS, prompt),
            is_stated,
        )
        tally = tallies.get(key)
        if tally is None:
            tally = tallies[key] = Tally(call.time, call.setup, prompt)
        elif prompt < tally.smallest:
            tally.smallest = prompt
        if prompt > tally.largest:
            tally.largest = prompt
        if prompt > tally.peak and not call.purpose:
            tally.peak = prompt
        tally.calls += 1
        tally.input += call.input
        tally.cache_write += call.cache_write
        tally.cache_read += call.cache_read
        tally.output += call.output
        tally.long_write += call.long_write
        if call.reasoning is not None:
            tally.reasoning = (tally.reasoning or 0) + call.reasoning
        if flags:
            _add_flags(tally, call)
        if call.error or call.meters or is_stated:
            _add_rarities(tally, call)
    return list(tallies.values())


def _add_flags(tally: Tally, call: Call) -> None:
    flags = call.flags
    if flags & Flag.OUTPUT_AT_LEAST:
        tally.output_at_least += 1
    if flags & Flag.NEW_PROMPT:
        tally.prompts += 1
    if flags & Flag.PART:
        tally.calls -= 1
    if flags & Flag.LIFETIME_UNKNOWN:
        tally.lifetime_unknown += call.cache_write
    if flags & Flag.CACHE_UNKNOWN:
        tally.cache_unknown += call.prompt
    if flags & Flag.NO_USAGE:
        tally.no_usage += 1


def _add_rarities(tally: Tally, call: Call) -> None:
    if call.recorded_cost:
        tally.recorded_cost = (tally.recorded_cost or 0) + call.recorded_cost
    if call.error:
        tally.failed += 1
    if call.meters:
        tally.meters = tally.meters or {}
        for meter, units in call.meters.items():
            tally.meters[meter] = tally.meters.get(meter, 0) + units


def merged(tallies: list[Tally]) -> Tally:
    """The sum of tallies that share their rates, under the first one's setup."""
    if len(tallies) == 1:
        return tallies[0]
    columns = dict(zip(Tally.__struct_fields__, zip(*map(astuple, tallies), strict=True), strict=True))
    meters = sum(map(Counter, filter(None, columns.pop("meters"))), Counter[Meter]())
    fields: dict[str, Any] = {"setup": columns.pop("setup")[0], "meters": dict(meters) or None}
    for name, column in columns.items():
        known = [value for value in column if value is not None] if name in _OPTIONAL else column
        fields[name] = EXTREMES.get(name, sum)(known) if known else None
    return Tally(**fields)
