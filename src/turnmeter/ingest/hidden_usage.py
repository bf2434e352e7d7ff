"""Usage that a log leaves out of its counts, but that the cost which it states gives away.

A count is changed only if the stated cost then equals the list price exactly, which chance hardly allows.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Final

from msgspec.structs import replace

from turnmeter.model.cost import Money
from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.rates import Rates

_ROUNDING: Final = 0.02  # of a token; gateways round their costs to a few decimals


@cache
def _list_prices() -> Prices:
    return Prices()


def list_rates(call: Call) -> Rates | None:
    """Without the user's own prices and discounts, which the agent knew nothing of."""
    rates = _list_prices().of(call)
    _list_prices().catalog.save()
    return None if rates.unpriced_tokens(call) else rates


def find_cache_writes(call: Call) -> None:
    """Moves the writes that a gateway billed, and that the log counts as fresh input."""
    if call.cache_write or not call.recorded_cost or not (rates := list_rates(call)):
        return
    written = _tokens_for(call.recorded_cost - rates.cost(call), rates.cache_write - rates.input)
    if written and written <= call.input:
        move_to_cache_writes(call, written)


def move_to_cache_writes(call: Call, written: int) -> None:
    call.input -= written
    call.cache_write += written
    call.flags = call.flags & ~Flag.CACHE_UNKNOWN | Flag.LIFETIME_UNKNOWN


def find_reasoning(calls: Iterable[Call]) -> None:
    """Adds the reasoning that the log's output leaves out. `reasoning` stays None where it cannot be told.

    All of a model's calls must agree, since one alone could fit by a difference between two price lists.
    """
    by_setup: defaultdict[Setup, list[tuple[Call, int | None]]] = defaultdict(list)
    for call in calls:
        if call.recorded_cost and not call.purpose and (rates := list_rates(call)):
            tokens = _tokens_for(call.recorded_cost - rates.cost(call), rates.output)
            by_setup[call.setup].append((call, tokens))
    for found in by_setup.values():
        if all(tokens is not None for _, tokens in found):
            for call, tokens in found:
                call.reasoning = tokens
                call.output += tokens or 0


def find_tier(call: Call) -> None:
    """Names the tier of OpenAI's that an agent priced a call at, and did not log."""
    is_direct = call.setup.provider == "openai" and not call.setup.platform
    if not (is_direct and call.recorded_cost and call.output) or call.setup.tier:
        return
    for tier in ("", "flex", "priority"):
        setup = replace(call.setup, tier=tier)
        rates = list_rates(replace(call, setup=setup))
        if rates and _tokens_for(call.recorded_cost - rates.cost(call), rates.cache_read) == 0:
            call.setup = setup
            return


def _tokens_for(cost: Money, rate: Money) -> int | None:
    """How many tokens cost that much, if it is a whole number."""
    if rate <= 0:
        return None
    tokens = round(cost / rate)
    return tokens if tokens >= 0 and abs(cost / rate - tokens) <= _ROUNDING else None
