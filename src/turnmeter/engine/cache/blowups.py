"""Patterns that make a bill large even when the cache hits."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Final, NamedTuple

from turnmeter.engine.cache.chain import Link
from turnmeter.engine.cache.compactions import Measured
from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Flag, Kind, Thread, Trait
from turnmeter.query.selection import Scope
from turnmeter.rules.images import image_tokens
from turnmeter.rules.tokens import tokenizer_of

PATTERNS: Final = {
    "small_steps": "small actions in a huge context",
    "polling": "polling: calls that only wait",
    "compaction_loop": "compact, read again, compact",
    "subagent_swarm": "many or nested subagents",
    "base64_as_text": "base64 sent as text",
    "images_kept": "screenshots never dropped",
    "stale_output": "large tool results carried for long",
    "sent_twice": "a request sent and billed twice",
    "late_keep_alive": "keep-alive calls that come too late",
}

_HUGE_CONTEXT: Final = 150_000
_HUGE_SHARE: Final = 0.6  # of the window
_SMALL_OUTPUT: Final = 200
_MANY_CALLS: Final = 20
_SOME: Final = 3
_QUICK_COMPACTION_CALLS: Final = 40
_STILL_FULL: Final = 0.8
_MANY_IMAGES: Final = 10
_LARGE_RESULT_BYTES: Final = 30_000
_LONG_CARRY_CALLS: Final = 100
_PING_TOKENS: Final = 50
_SWARM: Final = 20


class Blowup(NamedTuple):
    pattern: str
    session: str
    times: int
    cost: Money  # of the calls or blocks involved, which is not all waste


class Subagent(NamedTuple):
    session: str
    thread: str
    parent: str
    cost: Money


def blowups_of(
    thread: Thread, links: Sequence[Link], compactions: list[Measured], scope: Scope
) -> Iterator[Blowup]:
    billed = [link for link in links if scope.selection.bills(link.call)]
    if not billed:
        return
    prices, setup = scope.prices, billed[-1].call.setup
    huge = min(
        _HUGE_CONTEXT * 2, _HUGE_SHARE * (setup.window or prices.of(billed[-1].call).window or 250_000)
    )
    notable = [
        x
        for x in thread.blocks
        if x.traits & (Trait.POLLING | Trait.BASE64) or x.image or x.size > _LARGE_RESULT_BYTES
    ]
    polls = {block.enters for block in notable if block.traits & Trait.POLLING}
    calls = {
        "small_steps": (
            [x for x in billed if x.prompt > huge and x.call.output < _SMALL_OUTPUT],
            _MANY_CALLS,
        ),
        "polling": ([x for x in billed if x.index in polls] if polls else [], _SOME),
        "sent_twice": ([x for x in billed if x.call.flags & Flag.SENT_TWICE], 1),
        "late_keep_alive": ([x for before, x in pairwise(billed) if not x.alive and _is_ping(before, x)], 2),
        "compaction_loop": (_looping(billed, compactions), 1),
    }
    for pattern, (found, least) in calls.items():
        if len(found) >= least:
            yield Blowup(
                pattern, thread.session, len(found), sum(prices.of(x.call).cost(x.call) for x in found)
            )
    if notable:
        yield from _carried(thread, billed, notable, scope)


def _is_ping(before: Link, link: Link) -> bool:
    """Whether a call added next to nothing, and still wrote to the cache."""
    growth = link.prompt - before.prompt
    is_tiny = link.call.output <= _PING_TOKENS and 0 <= growth <= _PING_TOKENS
    return is_tiny and link.call.cache_write > _PING_TOKENS


def _looping(links: list[Link], compactions: list[Measured]) -> list[Link]:
    sizes_after = {event.after for event in compactions}  # a trim is not among them
    compacted = (
        [link for link in links if link.compacted and link.prompt in sizes_after] if compactions else []
    )
    soon = {
        after.index
        for before, after in pairwise(compacted)
        if after.index - before.index < _QUICK_COMPACTION_CALLS
    }
    full = {event.after for event in compactions if event.before and event.after > _STILL_FULL * event.before}
    return [link for link in compacted if link.index in soon or link.prompt in full]


def _carried(thread: Thread, links: list[Link], notable: list[Block], scope: Scope) -> Iterator[Blowup]:
    """Estimates: a block's tokens at each carrying call's average rate."""
    indexes = [link.index for link in links]
    call = links[-1].call

    def span(block: Block) -> tuple[int, int]:
        after = len(links) if block.leaves is None else bisect_left(indexes, block.leaves)
        return bisect_left(indexes, block.enters), after

    images = [block for block in notable if block.image and block.leaves is None]
    large = [x for x in notable if x.kind is Kind.TOOL_RESULT and x.size > _LARGE_RESULT_BYTES]
    found = {
        "base64_as_text": [block for block in notable if block.traits & Trait.BASE64],
        "images_kept": images if len(images) >= _MANY_IMAGES else [],
        "stale_output": [block for block in large if len(range(*span(block))) >= _LONG_CARRY_CALLS],
    }
    if not any(found.values()):
        return
    rates = list(
        accumulate((scope.prices.of(x.call).prompt_cost(x.call) / x.prompt for x in links), initial=0.0)
    )
    estimate = tokenizer_of(call.setup.model).estimate
    own = scope.prices.image_rules
    for pattern, blocks in found.items():
        cost = 0.0
        for block in blocks:
            first, after = span(block)
            image = block.image
            tokens = (image_tokens(image, call.setup, call.time, own) or 0) if image else estimate(block)
            cost += tokens * (rates[after] - rates[first])
        if blocks:
            yield Blowup(pattern, thread.session, len(blocks), round(cost))


def swarms(subagents: Sequence[Subagent]) -> Iterator[Blowup]:
    threads = {subagent.thread for subagent in subagents}
    by_session = defaultdict[str, list[Subagent]](list)
    for subagent in subagents:
        by_session[subagent.session].append(subagent)
    for session, own in by_session.items():
        if len(own) >= _SWARM or any(subagent.parent in threads for subagent in own):
            yield Blowup("subagent_swarm", session, len(own), sum(subagent.cost for subagent in own))
