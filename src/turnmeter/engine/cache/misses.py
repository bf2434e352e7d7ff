"""Finds each cache miss in a thread, prices it, and names its cause as far as the evidence goes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Final, TypeAlias

from msgspec import Struct

from turnmeter.engine.cache.causes import INFERRED, PROVEN, REASONS, REPORTED, SERVER_REASONS, UNKNOWN
from turnmeter.engine.cache.chain import Link, chain_of
from turnmeter.engine.cache.differences import Difference, describe, differences
from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Call, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.targets import server_of
from turnmeter.query.selection import Scope
from turnmeter.rules.caching.model import positions_of
from turnmeter.rules.models import plain_name
from turnmeter.rules.prices.rates import Rates
from turnmeter.rules.units import name_seconds

# A smaller shortfall is a reminder moved or a count rounded, not a miss.
_SMALLEST_MISS: Final = 256
_SMALLEST_SHARE: Final = 0.02
_SUREST_LIFETIME: Final = 600  # of caches that promise nothing
_PATTERN: Final = 3
_TOOL_NOTICES: Final = ("deferred_tools_delta", "agent_listing_delta")

Verdict: TypeAlias = tuple[str, str, str]
"""A key of REASONS, the kind of evidence, and what was seen."""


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
    unpriced: bool = False

    @property
    def cause(self) -> str:
        return REASONS[self.reason].cause

    @property
    def avoidable(self) -> bool:
        return REASONS[self.reason].avoidable and (self.evidence != INFERRED or self.cause == "not_cached")


def miss_of(thread: Thread, link: Link, verdict: Verdict, tokens: int, rates: Rates) -> Miss:
    call = link.call
    cost = max(0, cost_past_read(call, tokens, rates) - tokens * rates.cache_read)
    where = thread.session, thread.id, link.index, call.time, call.setup.model
    return Miss(*where, *verdict, tokens, cost, bool(rates.missing))


def cost_past_read(call: Call, tokens: int, rates: Rates) -> Money:
    """What a call paid for so many tokens, starting where its read ended."""
    long, written = min(tokens, call.long_write), min(tokens, call.cache_write)
    return long * rates.long_write + (written - long) * rates.cache_write + (tokens - written) * rates.input


def is_switch(old: Setup, new: Setup) -> bool:
    """Each model, at each speed, has a cache of its own."""
    return (plain_name(old.model), old.speed) != (plain_name(new.model), new.speed)


def diagnose(
    thread: Thread, scope: Scope, links: Sequence[Link] | None = None, ask_server: bool = True
) -> list[Miss]:
    links = chain_of(thread, scope.prices) if links is None else links
    detective, misses = _Detective(thread, links, ask_server), []
    for step, link in enumerate(links):
        call = link.call
        shortfall = link.reusable - call.cache_read
        unmarked = (
            min(links[step - 1].prompt, link.prompt) - link.reusable if step and not link.compacted else 0
        )
        if shortfall < _SMALLEST_MISS > unmarked and link.cached:
            continue
        if not (scope.selection.bills(call) and link.shows_cache):
            continue
        noise = max(_SMALLEST_MISS + link.rules.granularity, _SMALLEST_SHARE * link.reusable)
        if (
            step
            and shortfall >= noise
            and link.reusable >= link.rules.minimum
            and links[step - 1].shows_cache
        ):
            misses.append(miss_of(thread, link, detective.verdict(step), shortfall, scope.prices.of(call)))
        elif link.rules.needs_markers and (found := detective.uncached(step, unmarked)):
            misses.append(miss_of(thread, link, *found, scope.prices.of(call)))
    return misses


class _Detective:
    """Takes the strongest evidence first: the server's word, then the requests, then the circumstances."""

    def __init__(self, thread: Thread, links: Sequence[Link], ask_server: bool) -> None:
        self.thread, self.links, self.ask_server = thread, links, ask_server

    @cached_property
    def differences(self) -> dict[int, Difference]:
        return differences(self.thread, self.links)

    @cached_property
    def arrivals(self) -> dict[int, list[Block]]:
        arrivals: dict[int, list[Block]] = {}
        for block in self.thread.blocks:
            arrivals.setdefault(block.enters, []).append(block)
        return arrivals

    def verdict(self, step: int) -> Verdict:
        before, link = self.links[step - 1], self.links[step]
        own = self._proven(step, before, link) or self._inferred(step, before, link)
        reported = SERVER_REASONS.get(link.call.miss_reason) if self.ask_server else None
        if not reported:
            return own
        agrees = REASONS[own[0]].cause == REASONS[reported].cause
        return (own[0], REPORTED, own[2]) if agrees else (reported, REPORTED, link.call.miss_reason)

    def _proven(self, step: int, before: Link, link: Link) -> Verdict | None:
        old, new = before.call.setup, link.call.setup
        if is_switch(old, new):
            return (
                "model",
                PROVEN,
                f"{old.model} {old.speed}".strip() + f" to {new.model} {new.speed}".rstrip(),
            )
        difference = self.differences.get(step)
        if difference and difference.part != "messages":
            return _edit(difference), PROVEN, _first_of(difference)
        if before.call.request and link.call.request:
            earlier, later = before.call.request.parameters, link.call.request.parameters
            for name in link.rules.breakers:
                if earlier.get(name) != later.get(name):
                    return "routing_key" if name == "prompt_cache_key" else "setting", PROVEN, name
        if difference and (link.alive or link.call.request):
            return _edit(difference), PROVEN if link.call.request else INFERRED, _first_of(difference)
        return None

    def _inferred(self, step: int, before: Link, link: Link) -> Verdict:
        call = link.call
        if link.gap and not (link.alive and (link.rules.promises_hits or link.gap < _SUREST_LIFETIME)):
            was_long = any(
                earlier.lifetime > before.lifetime for earlier in self.links[max(0, step - 200) : step]
            )
            dropped = was_long and link.gap <= link.rules.lifetimes[-1]
            detail = f"idle for {link.gap / 60:.0f} min; the lifetime was {name_seconds(before.lifetime)}"
            detail += "" if link.rules.promises_hits else " at best"
            return "lifetime_dropped" if dropped else "idle", INFERRED, detail
        added = [
            block
            for index in range(before.index + 1, link.index + 1)
            for block in self.arrivals.get(index, ())
        ]
        reason, detail = self._circumstance(before, link, added) if not call.request else ("", "")
        if not reason and link.rules.lookback and _positions(link, added) >= link.rules.lookback:
            reason, detail = "lookback", f"{len(added)} blocks were added at once"
        if (
            not reason
            and call.flags & Flag.NEW_PROMPT
            and not link.rules.keeps_thinking
            and self._thought(link)
        ):
            reason, detail = "thinking_dropped", "this model drops thinking at each new prompt"
        if not reason and call.flags & Flag.NEW_PROMPT and link.rules.promises_hits and not call.request:
            reason, detail = self._at_prompt(link)
        if reason:
            return reason, INFERRED, detail
        return (
            "unexplained",
            UNKNOWN,
            "the request only grew" if call.request else f"{call.cache_read:,} tokens read",
        )

    def _circumstance(self, before: Link, link: Link, added: list[Block]) -> tuple[str, str]:
        """A log shows what happened around a miss, not the requests themselves."""
        old, new, call = before.call.setup, link.call.setup, link.call
        restarted = (
            call.flags & Flag.RESUMED
            or old.version != new.version
            or before.call.flags & ~call.flags & Flag.COPY
        )
        fell_to_prefix = 2 * call.cache_read < link.reusable or call.cache_read <= self.links[0].prompt
        if old.effort != new.effort and old.effort and new.effort:
            return "setting", f"effort {old.effort} to {new.effort}"
        for block in added if fell_to_prefix and not restarted else ():
            if block.kind is Kind.INSTRUCTIONS and server_of(block.tool) and not block.via:
                return "server_notes", f"right after {describe(block)}"
            if block.kind is Kind.TOOL_DEFINITION or (block.via or block.target) in _TOOL_NOTICES:
                return "tools", f"right after {describe(block)}"
        if restarted:
            if 0 < call.cache_read <= self.links[0].call.cache_read and link.rules.promises_hits:
                return (
                    "resumed_system",
                    "the client was started again, and only what all sessions share was read",
                )
            changed = next((block for block in added if "instructions" in (block.via, block.target)), None)
            return (
                ("instructions", describe(changed))
                if changed
                else ("resumed", "the client was started again")
            )
        if link.prompt < before.prompt * (1 - _SMALLEST_SHARE):
            thinking = call.flags & Flag.NEW_PROMPT and not link.rules.keeps_thinking and self._thought(link)
            return (
                "thinking_dropped" if thinking else "pruned",
                f"the context shrank by {before.prompt - link.prompt:,}",
            )
        return "", ""

    def _at_prompt(self, link: Link) -> tuple[str, str]:
        """This cache does not lose a live entry by chance, and a client rebuilds its request at a prompt."""
        if read := link.call.cache_read:
            return "history_at_prompt", f"the first {read:,} tokens were still read"
        if self._prompts_that_lost_all >= _PATTERN:
            return (
                "prefix_at_prompts",
                f"nothing was read at {self._prompts_that_lost_all} prompts of this thread",
            )
        return "", ""

    @cached_property
    def _prompts_that_lost_all(self) -> int:
        return sum(
            x.alive and bool(x.call.flags & Flag.NEW_PROMPT) and not x.call.cache_read for x in self.links
        )

    def _thought(self, link: Link) -> bool:
        """Whether the turn that has just ended held any thinking."""
        for index in range(link.index, 0, -1):
            if any(block.kind is Kind.THINKING for block in self.arrivals.get(index, ())):
                return True
            if self.thread.calls[index - 1].flags & Flag.NEW_PROMPT:
                break
        return False

    def uncached(self, step: int, unmarked: int) -> tuple[Verdict, int] | None:
        """A prompt that was never offered to the cache, with the tokens that it sent again."""
        link, before = self.links[step], self.links[step - 1]
        request, minimum = link.call.request, link.rules.minimum
        evidence = PROVEN if request else INFERRED
        if request and request.markers and not link.cached:
            return ("below_minimum", evidence, f"this model caches from {minimum:,} tokens on"), unmarked
        would_be_alive = (link.gap or 0) <= link.rules.lifetimes[-1]
        if not step or before.prompt < minimum or not would_be_alive or not before.shows_cache:
            return None
        if not before.cached and unmarked and link.call.cache_read < unmarked:
            return ("no_marker", evidence, "nothing was read or written"), unmarked - link.call.cache_read
        if link.cached == before.cached and unmarked >= _SMALLEST_MISS:
            return ("history_unmarked", evidence, f"reads stay at {link.cached:,} tokens"), unmarked
        return None


def _edit(difference: Difference) -> str:
    first, gone = difference.first, difference.gone
    if first.kind is Kind.TOOL_DEFINITION:
        old, new = (
            {x.fingerprint for x in side if x.kind is first.kind} for side in (gone, difference.inserted)
        )
        return (
            "tool_order" if old == new else "tool_clock" if first.traits & Trait.CLOCK and gone else "tools"
        )
    if first.kind is Kind.SYSTEM:
        if first.traits & Trait.BILLING_HEADER:
            return "nonce"
        return "clock" if first.traits & Trait.CLOCK else "system"
    lost = gone[0].kind if gone else first.kind
    if lost is Kind.IMAGE:
        return "images_trimmed"
    if difference.at_end and lost is not Kind.THINKING:
        return "temporary_text"
    by_kind = {
        Kind.TOOL_RESULT: "pruned",
        Kind.THINKING: "thinking_dropped",
        Kind.INSTRUCTIONS: "instructions",
    }
    return by_kind.get(lost, "history")


def _first_of(difference: Difference) -> str:
    block = difference.gone[0] if difference.gone and difference.part == "messages" else difference.first
    return f"first difference: {describe(block)}"


def _positions(link: Link, added: list[Block]) -> int:
    """How far the last marker has moved on from the entry that it should find."""
    markers = link.call.request.markers if link.call.request else ()
    if len(markers) > 1 and markers[-1].blocks - markers[-2].blocks <= len(added) + (
        link.rules.lookback or 0
    ):
        added = added[: max(0, len(added) - (markers[-1].blocks - markers[-2].blocks))]
    return positions_of(link.rules, added)[-1]
