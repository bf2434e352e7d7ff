"""A thread's calls as one chain through the cache: what each could have read, beside what it did."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.model.thread import Call, Flag, Thread
from turnmeter.rules.caching.model import Cache
from turnmeter.rules.caching.table import CacheRules, cache_rules
from turnmeter.rules.prices.lookup import Prices

_LONGEST_WAIT: Final = 600  # a start further before its answer than this belongs to an earlier try
_UNMEASURED: Final = Flag.CACHE_UNKNOWN | Flag.SUMMED


class Link(Struct, gc=False):
    """One call of the chain."""

    index: int  # in the thread's calls
    call: Call
    rules: CacheRules
    time: float  # when it was sent, from which lifetimes run; undated calls follow one another at once
    gap: float | None
    prompt: int
    cached: int  # the tokens it left in the cache
    lifetime: int
    reusable: int  # what the call before left, as far as this prompt reaches
    alive: bool  # the cache model expects that entry to be there still
    compacted: bool

    @property
    def shows_cache(self) -> bool:
        return not self.call.flags & _UNMEASURED


def chain_of(thread: Thread, prices: Prices) -> list[Link]:
    compactions = [event.before_call for event in reversed(thread.compactions)]
    links: list[Link] = []
    cache = Cache()
    last = setup = None
    rules = CacheRules()
    lifetime = 0
    time = next((x.time for x in thread.calls if x.time), 0.0)
    for index, call in enumerate(thread.calls):
        prompt = call.input + call.cache_write + call.cache_read
        if call.purpose or not prompt:
            continue
        if call.setup != setup:
            setup = call.setup
            earlier = rules
            rules = _rules_of(call, thread, prices)
            lifetime = lifetime if rules.lifetimes == earlier.lifetimes and last else rules.lifetime
        if call.cache_write:
            lifetime = rules.lifetimes[-1] if 2 * call.long_write > call.cache_write else rules.lifetime
        gap = None
        if call.time:
            time = call.start if call.start and 0 <= call.time - call.start < _LONGEST_WAIT else call.time
            gap = max(0, time - last.time) if last and last.call.time else None
        compacted = False
        while compactions and compactions[-1] <= index:
            compacted = bool(compactions.pop()) and last is not None
        cached = call.cache_read + call.cache_write if rules.reports_writes else prompt
        alive = bool(cache.read(rules, time if gap is not None or not last else last.time, (len(links),)))
        reusable = min(last.cached, prompt) if last and not compacted else 0
        last = Link(index, call, rules, time, gap, prompt, cached, lifetime, reusable, alive, compacted)
        links.append(last)
        cache.write(rules, time, 0, ((len(links), cached, lifetime),))
    return links


def _rules_of(call: Call, thread: Thread, prices: Prices) -> CacheRules:
    """Some clients and gateways leave out the writes that a provider reports."""
    rules = cache_rules(prices.aliased(call.setup), call.time)
    is_explicit = call.request and call.request.parameters.get("explicit")
    always_writes = rules.reports_writes and not rules.needs_markers and not is_explicit
    if always_writes and not any(other.cache_write for other in thread.calls):
        return replace(rules, reports_writes=False)
    return rules
