"""What a conversation's next call will cost, and whether a shorter context has become the cheaper way on."""

from collections.abc import Iterable
from math import ceil
from typing import Final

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


def cache_state_of(thread: Thread, prices: Prices) -> CacheState | None:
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


class RestartHint(Struct, tag_field="action", tag="restart"):
    saving_usd: float


class CompactHint(Struct, tag_field="action", tag="compact"):
    repaid_in_calls: int
    saving_per_call_usd: float


class Outlook(Struct):
    """The next call's prompt, priced without its answer. Whatever is unknown is None."""

    context: int | None = None
    warm_usd: float | None = None
    cold_usd: float | None = None
    is_cached: bool | None = None
    cache_seconds_left: float | None = None
    hint: RestartHint | CompactHint | None = None


def outlook(state: CacheState | None, prices: Prices, now: float) -> Outlook:
    if state is None or state.context is None:
        return Outlook()
    context = state.context
    figures = Outlook(context, is_cached=bool(state.cached))
    if state.cached and state.expires_at is not None:
        figures.cache_seconds_left = min(max(0, state.expires_at - now), state.lifetime)
    if not prices.rates(state.setup, now, context).missing:
        quotes = _Quotes(state, prices, now)
        figures.warm_usd = dollars(quotes.call(context, state.cached))
        figures.cold_usd = dollars(quotes.call(context, 0))
        if state.floor:
            figures.hint = _hint(quotes, context, state.floor, is_cold=figures.cache_seconds_left == 0)
    return figures


class _Quotes:
    """Prices calls that might follow."""

    def __init__(self, state: CacheState, prices: Prices, now: float) -> None:
        self.state = state
        self.prices = prices
        self.now = now
        self.rules = cache_rules(prices.aliased(state.setup), now)

    def call(self, prompt: int, cached: int, output: int = 0) -> Money:
        read = written = long = 0
        if self.state.cached:
            cache, lifetime = Cache(), self.state.lifetime
            cache.write(self.rules, self.now, 0, [("before", min(cached, prompt), lifetime)])
            read = cache.read(self.rules, self.now, ["before"])
            written, long = cache.write(self.rules, self.now, read, [("after", prompt, lifetime)])
        call = Call(self.now, self.state.setup, prompt - read - written, written, read, output, long)
        return self.prices.of(call).cost(call)

    def growing(self, cached: int, prompts: Iterable[int]) -> Money:
        sizes = list(prompts)
        return sum(map(self.call, sizes, [cached, *sizes]))


def _hint(quotes: _Quotes, context: int, floor: int, is_cold: bool) -> RestartHint | CompactHint | None:
    """Either way out is charged as a replay charges it: for the rewrite, and for what is read again."""
    from turnmeter.engine.cache.compactions import CompactionStats

    typical = CompactionStats()
    reread = [typical.reread_tokens * n // typical.reread_calls for n in range(typical.reread_calls + 1)]
    if is_cold:
        saving = quotes.call(context, 0) - quotes.growing(0, (floor + tokens for tokens in reread))
        return RestartHint(dollars(saving)) if saving >= LEAST_SAVING else None
    sizes = [floor + typical.kept + tokens for tokens in reread]
    later = quotes.call(sizes[-1], sizes[-1])
    outlay = quotes.call(context, context, typical.summary) + quotes.growing(floor, sizes) - later
    each = quotes.call(context, context) - later
    calls = ceil(outlay / each) if each > 0 else None
    if calls is None or calls > REPAID_WITHIN_CALLS:
        return None
    return CompactHint(calls, dollars(each))
