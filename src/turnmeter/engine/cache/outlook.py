"""What a conversation's next call will cost, and whether a shorter context has become the cheaper way on."""

from collections.abc import Iterable
from math import ceil
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.model.cost import DOLLAR, Money, dollars
from turnmeter.model.thread import Call, Flag, Setup, Thread
from turnmeter.rules.caching.model import Cache
from turnmeter.rules.caching.table import cache_rules
from turnmeter.rules.prices.lookup import Prices

REPAID_WITHIN_CALLS: Final = 10  # about one prompt's work
LEAST_SAVING: Final = DOLLAR // 4  # less is not worth losing the history for

_UNMEASURED: Final = Flag.CACHE_UNKNOWN | Flag.SUMMED


class CacheState(Struct, frozen=True):
    """Where a conversation stands after its latest call."""

    setup: Setup
    context: int | None  # that call's prompt and answer; unknown between a compaction and the next call
    cached: int
    lifetime: int
    expires_at: float | None
    floor: int | None  # the smallest prompt so far, which is about what a fresh start has
    call_id: str = ""


def position_of(thread: Thread, prices: Prices) -> CacheState | None:
    from turnmeter.engine.cache.chain import chain_of

    steps = [
        index for index, call in enumerate(thread.calls) if call.is_step and not call.flags & _UNMEASURED
    ]
    if not steps:
        return None
    # The latest write sets the lifetime, so nothing before it bears on the next call.
    first = next((index for index in reversed(steps) if thread.calls[index].cache_write), steps[-1])
    last = chain_of(replace(thread, calls=thread.calls[first : steps[-1] + 1]), prices)[-1]
    was_compacted = any(event.before_call > steps[-1] for event in thread.compactions)
    return CacheState(
        last.call.setup,
        None if was_compacted else last.prompt + last.call.output,
        last.cached,
        last.lifetime,
        last.time + last.lifetime if last.call.time else None,
        min(thread.calls[index].prompt for index in steps),
        last.call.id,
    )


def outlook(position: CacheState | None, prices: Prices, now: float) -> dict[str, Any]:
    """The next call's prompt is priced, not its answer. Whatever is unknown is None."""
    figures = dict.fromkeys(("context", "warm_usd", "cold_usd", "is_cached", "cache_seconds_left", "hint"))
    if position is None or position.context is None:
        return figures
    figures |= {"context": position.context, "is_cached": bool(position.cached)}
    if position.cached and position.expires_at is not None:
        figures["cache_seconds_left"] = min(max(0, position.expires_at - now), position.lifetime)
    quotes, context = _Quotes(position, prices, now), position.context
    if not prices.rates(position.setup, now, context).missing:
        figures["warm_usd"] = dollars(quotes.call(context, position.cached))
        figures["cold_usd"] = dollars(quotes.call(context, 0))
        if position.floor:
            figures["hint"] = _hint(quotes, context, position.floor, figures["cache_seconds_left"] == 0)
    return figures


class _Quotes:
    def __init__(self, position: CacheState, prices: Prices, now: float) -> None:
        self.position, self.prices, self.now = position, prices, now
        self.rules = cache_rules(prices.aliased(position.setup), now)

    def call(self, prompt: int, cached: int, output: int = 0) -> Money:
        read = written = long = 0
        if self.position.cached:
            cache, lifetime = Cache(), self.position.lifetime
            cache.write(self.rules, self.now, 0, [("before", min(cached, prompt), lifetime)])
            read = cache.read(self.rules, self.now, ["before"])
            written, long = cache.write(self.rules, self.now, read, [("after", prompt, lifetime)])
        call = Call(self.now, self.position.setup, prompt - read - written, written, read, output, long)
        return self.prices.of(call).cost(call)

    def growing(self, cached: int, prompts: Iterable[int]) -> Money:
        sizes = list(prompts)
        return sum(map(self.call, sizes, [cached, *sizes]))


def _hint(quotes: _Quotes, context: int, floor: int, is_cold: bool) -> dict[str, Any] | None:
    """Either way out is charged as a replay charges it: for the rewrite, and for what is read again."""
    from turnmeter.engine.cache.compactions import CompactionStats

    typical = CompactionStats()
    reread = [typical.reread_tokens * n // typical.reread_calls for n in range(typical.reread_calls + 1)]
    if is_cold:
        saving = quotes.call(context, 0) - quotes.growing(0, (floor + tokens for tokens in reread))
        return {"action": "restart", "saving_usd": dollars(saving)} if saving >= LEAST_SAVING else None
    sizes = [floor + typical.kept + tokens for tokens in reread]
    later = quotes.call(sizes[-1], sizes[-1])
    outlay = quotes.call(context, context, typical.summary) + quotes.growing(floor, sizes) - later
    each = quotes.call(context, context) - later
    calls = ceil(outlay / each) if each > 0 else None
    if calls is None or calls > REPAID_WITHIN_CALLS:
        return None
    return {"action": "compact", "repaid_in_calls": calls, "saving_per_call_usd": dollars(each)}
