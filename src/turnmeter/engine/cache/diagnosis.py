"""Names the cause of a cache miss, as far as the evidence goes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Final, TypeAlias

from turnmeter.engine.cache.causes import INFERRED, PROVEN, REASONS, REPORTED, SERVER_REASONS, UNKNOWN
from turnmeter.engine.cache.chain import Link
from turnmeter.engine.cache.differences import Difference, describe, differences
from turnmeter.model.thread import Block, Flag, Kind, Setup, Thread, Trait
from turnmeter.providers.targets import server_of
from turnmeter.rules.caching.diff import changed_parameters
from turnmeter.rules.caching.model import positions_of
from turnmeter.rules.models import plain_name
from turnmeter.rules.units import name_seconds

# A smaller shortfall is a reminder moved or a count rounded, not a miss.
SMALLEST_MISS: Final = 256
SMALLEST_SHARE: Final = 0.02
_SUREST_LIFETIME: Final = 600  # of caches that promise nothing
_PROMPTS_FOR_A_PATTERN: Final = 3
_RECENT_CALLS: Final = 200
_TOOL_NOTICES: Final = ("deferred_tools_delta", "agent_listing_delta")

Verdict: TypeAlias = tuple[str, str, str]
"""A key of REASONS, the kind of evidence, and what was seen."""


def is_switch(old: Setup, new: Setup) -> bool:
    """Each model, at each speed, has a cache of its own."""
    return (plain_name(old.model), old.speed) != (plain_name(new.model), new.speed)


class Diagnosis:
    """The causes of one thread's misses: by the server's word, else the requests, else the circumstances."""

    def __init__(self, thread: Thread, links: Sequence[Link], ask_server: bool) -> None:
        self.thread = thread
        self.links = links
        self.ask_server = ask_server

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
            for name in changed_parameters(
                link.rules, before.call.request.parameters, link.call.request.parameters
            ):
                return "routing_key" if name == "prompt_cache_key" else "setting", PROVEN, name
        if difference and (link.alive or link.call.request):
            return _edit(difference), PROVEN if link.call.request else INFERRED, _first_of(difference)
        return None

    def _inferred(self, step: int, before: Link, link: Link) -> Verdict:
        call = link.call
        is_sure = link.alive and (link.rules.promises_hits or (link.gap or 0) < _SUREST_LIFETIME)
        if link.gap and not is_sure:
            return self._expiry(step, link.gap)
        indexes = range(before.index + 1, link.index + 1)
        added = [block for index in indexes for block in self.arrivals.get(index, ())]
        reason, detail = ("", "") if call.request else self._circumstance(before, link, added)
        if reason:
            return reason, INFERRED, detail
        if link.rules.lookback and _positions(link, added) >= link.rules.lookback:
            return "lookback", INFERRED, f"{len(added)} blocks were added at once"
        if self._dropped_thinking(link):
            return "thinking_dropped", INFERRED, "this model drops thinking at each new prompt"
        if call.request:
            return "unexplained", UNKNOWN, "the request only grew"
        return self._at_prompt(link) or ("unexplained", UNKNOWN, f"{call.cache_read:,} tokens read")

    def _expiry(self, step: int, gap: float) -> Verdict:
        lifetime, rules = self.links[step - 1].lifetime, self.links[step].rules
        recent = self.links[max(0, step - _RECENT_CALLS) : step]
        dropped = gap <= rules.lifetimes[-1] and any(earlier.lifetime > lifetime for earlier in recent)
        detail = f"idle for {gap / 60:.0f} min; the lifetime was {name_seconds(lifetime)}"
        detail += "" if rules.promises_hits else " at best"
        return "lifetime_dropped" if dropped else "idle", INFERRED, detail

    def _circumstance(self, before: Link, link: Link, added: list[Block]) -> tuple[str, str]:
        """A log shows what happened around a miss, not the requests themselves."""
        old, new, call = before.call.setup, link.call.setup, link.call
        is_first_after_copies = before.call.flags & Flag.COPY and not call.flags & Flag.COPY
        restarted = call.flags & Flag.RESUMED or old.version != new.version or is_first_after_copies
        fell_to_prefix = 2 * call.cache_read < link.reusable or call.cache_read <= self.links[0].prompt
        if old.effort != new.effort and old.effort and new.effort:
            return "setting", f"effort {old.effort} to {new.effort}"
        for block in added if fell_to_prefix and not restarted else ():
            if block.kind is Kind.INSTRUCTIONS and server_of(block.tool) and not block.via:
                return "server_notes", f"right after {describe(block)}"
            if block.kind is Kind.TOOL_DEFINITION or (block.via or block.target) in _TOOL_NOTICES:
                return "tools", f"right after {describe(block)}"
        if restarted:
            return self._after_restart(link, added)
        if link.prompt < before.prompt * (1 - SMALLEST_SHARE):
            reason = "thinking_dropped" if self._dropped_thinking(link) else "pruned"
            return reason, f"the context shrank by {before.prompt - link.prompt:,}"
        return "", ""

    def _after_restart(self, link: Link, added: list[Block]) -> tuple[str, str]:
        if link.rules.promises_hits and 0 < link.call.cache_read <= self.links[0].call.cache_read:
            return "resumed_system", "the client was started again, and only what all sessions share was read"
        changed = next((block for block in added if "instructions" in (block.via, block.target)), None)
        return ("instructions", describe(changed)) if changed else ("resumed", "the client was started again")

    def _at_prompt(self, link: Link) -> Verdict | None:
        """A client rebuilds its request at a prompt, and a cache that promises hits loses none by chance."""
        if not (link.call.flags & Flag.NEW_PROMPT and link.rules.promises_hits):
            return None
        if read := link.call.cache_read:
            return "history_at_prompt", INFERRED, f"the first {read:,} tokens were still read"
        if (prompts := self._prompts_that_lost_all) >= _PROMPTS_FOR_A_PATTERN:
            return "prefix_at_prompts", INFERRED, f"nothing was read at {prompts} prompts of this thread"
        return None

    @cached_property
    def _prompts_that_lost_all(self) -> int:
        return sum(
            x.alive and bool(x.call.flags & Flag.NEW_PROMPT) and not x.call.cache_read for x in self.links
        )

    def _dropped_thinking(self, link: Link) -> bool:
        """Whether a turn with thinking has just ended, on a model that does not keep it."""
        if link.rules.keeps_thinking or not link.call.flags & Flag.NEW_PROMPT:
            return False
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
        if link.cached == before.cached and unmarked >= SMALLEST_MISS:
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
