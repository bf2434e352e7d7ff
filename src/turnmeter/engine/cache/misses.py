"""Finds each cache miss in a thread, and prices it."""

from collections.abc import Sequence

from msgspec import Struct

from turnmeter.engine.cache.causes import INFERRED, REASONS
from turnmeter.engine.cache.chain import Link, chain_of
from turnmeter.engine.cache.diagnosis import SMALLEST_MISS, SMALLEST_SHARE, Diagnosis, Verdict
from turnmeter.engine.cache.fixes import Fix, fix_for
from turnmeter.model.cost import Money
from turnmeter.model.thread import Call, Thread
from turnmeter.query.selection import Scope
from turnmeter.rules.prices.rates import Rates


class Miss(Struct, gc=False):
    session: str
    thread: str
    call: int
    time: float | None
    model: str
    reason: str
    evidence: str
    detail: str
    tokens: int
    cost: Money  # over what a hit would have cost
    unpriced: bool
    fix: Fix

    @property
    def cause(self) -> str:
        return REASONS[self.reason].cause

    @property
    def avoidable(self) -> bool:
        """Whether a stable prompt would surely have hit. Most inferences are too weak to say so."""
        is_sure = (
            self.evidence != INFERRED or self.cause == "not_cached" or self.reason == "prefix_at_prompts"
        )
        return REASONS[self.reason].avoidable and is_sure


def miss_of(thread: Thread, link: Link, verdict: Verdict, tokens: int, rates: Rates) -> Miss:
    call = link.call
    cost = max(0, cost_past_read(call, tokens, rates) - tokens * rates.cache_read)
    where = thread.session, thread.id, link.index, call.time, call.setup.model
    return Miss(*where, *verdict, tokens, cost, bool(rates.missing), fix_for(verdict[0], thread, link))


def cost_past_read(call: Call, tokens: int, rates: Rates) -> Money:
    """What a call paid for so many tokens, starting where its read ended."""
    long = min(tokens, call.long_write)
    written = min(tokens, call.cache_write)
    return long * rates.long_write + (written - long) * rates.cache_write + (tokens - written) * rates.input


def diagnose(
    thread: Thread, scope: Scope, links: Sequence[Link] | None = None, ask_server: bool = True
) -> list[Miss]:
    links = chain_of(thread, scope.prices) if links is None else links
    diagnosis = Diagnosis(thread, links, ask_server)
    misses = []
    for step, link in enumerate(links):
        shortfall = link.reusable - link.call.cache_read
        repeated = min(links[step - 1].prompt, link.prompt) if step and not link.compacted else 0
        unmarked = repeated - link.reusable  # sent again, but never offered to the cache
        is_hit = link.cached and max(shortfall, unmarked) < SMALLEST_MISS
        if is_hit or not (scope.selection.bills(link.call) and link.shows_cache):
            continue
        if step and links[step - 1].shows_cache and _is_miss(link, shortfall):
            misses.append(
                miss_of(thread, link, diagnosis.verdict(step), shortfall, scope.prices.of(link.call))
            )
        elif link.rules.needs_markers and (found := diagnosis.uncached(step, unmarked)):
            misses.append(miss_of(thread, link, *found, scope.prices.of(link.call)))
    return misses


def _is_miss(link: Link, shortfall: int) -> bool:
    noise = max(SMALLEST_MISS + link.rules.granularity, SMALLEST_SHARE * link.reusable)
    return shortfall >= noise and link.reusable >= link.rules.minimum
