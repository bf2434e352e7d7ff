"""Finds the misses between threads: what their first calls could have shared."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import takewhile
from typing import Final, NamedTuple

from turnmeter.engine.cache.causes import INFERRED, PROVEN
from turnmeter.engine.cache.chain import Link
from turnmeter.engine.cache.misses import Miss, miss_of
from turnmeter.model.thread import PREAMBLE, Depth, Flag, Kind, Thread, Trait
from turnmeter.query.selection import Scope
from turnmeter.rules.prices.rates import Rates
from turnmeter.rules.tokens import tokenizer_of

_AT_ONCE_SECONDS: Final = 2.0
_CLOCK_TOKENS: Final = 8  # prefixes whose sizes differ by more differ in more than a date
_SURE_SHARE: Final = 0.25  # a prefix's size is an estimate, so a smaller shortfall proves nothing


class Opening(NamedTuple):
    """A thread's first call. The thread has no calls or blocks here."""

    thread: Thread
    link: Link
    rates: Rates
    family: tuple[object, ...]  # equal for threads that start with the same tools and system prompt
    prefix: int  # estimated tokens of those; 0 where the source does not show them
    last_sent: float
    is_alone: bool
    has_clock: bool
    timeless: tuple[tuple[Kind, int | None], ...]  # the prefix's fingerprints, but for blocks with a clock


def opening_of(thread: Thread, links: list[Link], scope: Scope) -> Opening | None:
    if not links or not scope.selection.bills(links[0].call) or not links[0].shows_cache:
        return None
    call = links[0].call
    leading = takewhile(lambda block: block.kind in PREAMBLE, thread.blocks)
    prefix = [block for block in leading if block.enters <= links[0].index] if call.request else []
    identity = tuple(block.fingerprint for block in prefix) or (thread.session, thread.subagent or thread.id)
    tokens = min(call.prompt, round(sum(map(tokenizer_of(call.setup.model).estimate, prefix))))
    return Opening(
        Thread(thread.id, thread.agent, thread.session, thread.depth, None, thread.project, thread.subagent),
        links[0],
        scope.prices.of(call),
        (call.setup.model, call.setup.platform, identity),
        tokens,
        links[-1].time,
        is_alone=len(links) == 1 and (thread.depth is Depth.LOG or bool(call.request)),
        has_clock=any(block.traits & Trait.CLOCK for block in prefix),
        timeless=tuple((x.kind, None if x.traits & Trait.CLOCK else x.fingerprint) for x in prefix),
    )


def with_predecessors(openings: Iterable[Opening]) -> Iterator[tuple[Opening, Opening | None, bool]]:
    """Each opening, the one of its family that was sent last before it, and whether a later one read."""
    families: defaultdict[tuple[object, ...], list[Opening]] = defaultdict(list)
    for opening in openings:
        families[opening.family].append(opening)
    for family in families.values():
        family.sort(key=lambda opening: (opening.link.time, not opening.link.call.cache_write))
        last_reader = max((at for at, x in enumerate(family) if x.link.call.cache_read), default=-1)
        latest = None
        for at, opening in enumerate(family):
            yield opening, latest, at < last_reader
            latest = opening if not latest or opening.last_sent >= latest.last_sent else latest


def seconds_since_sent(openings: list[Opening], family_of: Callable[[Opening], Hashable]) -> dict[str, float]:
    """For each thread, how long ago its family was at work. Threads that start together do not count."""
    firsts: dict[Hashable, Link] = {}
    last_sent: dict[Hashable, float] = {}
    gaps = {}
    for opening in sorted(openings, key=lambda opening: opening.link.time):
        family = family_of(opening)
        link = opening.link
        if family not in firsts or link.time - last_sent[family] > link.rules.lifetimes[-1]:
            firsts[family] = link
        elif not (link.call.time and _began_together(firsts[family], link)):
            gaps[opening.thread.id] = max(0, link.time - last_sent[family])
        last_sent[family] = max(opening.last_sent, last_sent.get(family, 0))
    return gaps


def _clock_misses(openings: list[Opening]) -> Iterator[tuple[int, Miss]]:
    """Threads that would have shared their prefix, had each not put its own time in it. By `id(opening)`."""
    latest: dict[tuple[object, ...], Opening] = {}
    seen: set[tuple[object, ...]] = set()
    for opening in sorted((x for x in openings if x.has_clock), key=lambda x: x.link.time):
        link = opening.link
        key = link.call.setup.model, link.call.setup.platform, opening.timeless
        earlier = latest.get(key)
        latest[key] = opening
        lost = opening.prefix - link.call.cache_read
        is_new = opening.family not in seen
        seen.add(opening.family)
        if (
            earlier
            and is_new
            and abs(earlier.prefix - opening.prefix) <= _CLOCK_TOKENS
            and link.time - earlier.last_sent <= link.lifetime
            and opening.prefix >= link.rules.minimum
            and lost > _SURE_SHARE * opening.prefix
        ):
            kind = Kind.SYSTEM if (Kind.SYSTEM, None) in opening.timeless else Kind.TOOL_DEFINITION
            detail = f"each conversation has its own {kind}, which holds a clock"
            verdict = "clock" if kind is Kind.SYSTEM else "tool_clock", PROVEN, detail
            yield id(opening), miss_of(opening.thread, link, verdict, lost, opening.rates)


def misses_between(openings: Iterable[Opening]) -> Iterator[Miss]:
    openings = list(openings)
    clocked = dict(_clock_misses(openings))
    yield from clocked.values()
    for opening, earlier, was_read in with_predecessors(openings):
        if id(opening) in clocked:
            continue
        thread, link, rates = opening.thread, opening.link, opening.rates
        call = link.call
        evidence = PROVEN if call.request else INFERRED
        is_together = earlier and call.time and _began_together(earlier.link, link)
        if earlier and is_together and call.cache_write and earlier.link.call.cache_write:
            shared = min(opening.prefix or call.prompt, earlier.link.cached, link.cached) - call.cache_read
            if shared >= link.rules.minimum:
                verdict = "parallel_start", evidence, "it was sent before a sibling's answer began"
                yield miss_of(thread, link, verdict, shared, rates)
                continue
        is_recent = earlier and not is_together and link.time - earlier.last_sent <= link.rules.lifetime
        unmarked = call.request and not call.request.markers and link.rules.needs_markers and not link.cached
        if is_recent and unmarked and opening.prefix >= max(1, link.rules.minimum):
            verdict = "no_marker", PROVEN, "another thread had just sent the same tools and system prompt"
            yield miss_of(thread, link, verdict, opening.prefix, rates)
        elif opening.is_alone and call.cache_write and not was_read and not call.flags & Flag.SUMMED:
            detail = "its prefix holds a clock" if opening.has_clock else "the thread had no second call"
            miss = miss_of(thread, link, ("never_read", INFERRED, detail), call.cache_write, rates)
            miss.cost = max(0, miss.cost - call.cache_write * (rates.input - rates.cache_read))  # the premium
            yield miss


def _began_together(earlier: Link, link: Link) -> bool:
    answer_began = earlier.call.first_token or (earlier.call.time if earlier.call.start else None)
    return link.time < (answer_began or earlier.time + _AT_ONCE_SECONDS)
