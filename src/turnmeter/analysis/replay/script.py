"""A thread as work to be done again: what each step added to the context, whatever it was billed."""

from collections.abc import Iterator
from functools import cached_property
from typing import Final

from msgspec import Struct

from turnmeter.analysis.chain import Link, chain_of
from turnmeter.analysis.differences import differences
from turnmeter.analysis.misses import diagnose
from turnmeter.analysis.selection import Scope
from turnmeter.analysis.sizing import Layout, lay_out
from turnmeter.model import Block, Flag, Kind, Money, Setup, Thread
from turnmeter.rules.caching import CacheRules
from turnmeter.rules.rates import Rates

# Smaller departures from the model are the model's own error, and stay in the replay's error.
_TOLERATED_TOKENS: Final = 64
_PREFIX: Final = (Kind.BASE, Kind.SYSTEM, Kind.TOOL_DEFINITION)
_TRACKED: Final = (Kind.TOOL_RESULT, Kind.IMAGE, Kind.TOOL_DEFINITION, Kind.INSTRUCTIONS)


class Piece(Struct, gc=False):
    """A block that some policy may change."""

    slot: int
    block: Block
    tokens: int


class Step(Struct, gc=False):
    time: float
    setup: Setup
    rules: CacheRules
    rates: Rates  # at `prompt`
    prompt: int  # as it ran
    growth: int  # negative when the client shortened the context
    output: int
    lifetime: int
    caching: str  # none, prefix or all
    tail: int = 0  # left after the last marker
    billed: bool = True
    dated: bool = True
    new_prompt: bool = False
    compacted: bool = False
    # What the provider's counts showed that the cache model could not have known.
    read_at_most: int | None = None  # the client changed its prompt there
    read_short_by: int = 0
    warm: int = 0  # kept in the cache by other threads
    expired: bool = False
    broke: str = ""  # the first part that changed: tools, system or messages
    pieces: tuple[Piece, ...] = ()
    dropped: tuple[Piece, ...] = ()  # by the client
    detour: "tuple[Step, ...]" = ()  # a subagent's steps, before this one
    fee: Money = 0


class Script(Struct):
    steps: list[Step]
    prefix: int  # the tools and system prompt
    floor: int  # the smallest context that a fresh start has
    is_main: bool = True
    prefix_sent_ago: float | None = None  # by another thread


class Recording:
    """A thread's script in two depths. Sizing the blocks is the slow part, and most policies need none."""

    def __init__(self, thread: Thread, scope: Scope, prefix_sent_ago: float | None = None) -> None:
        self.thread, self.scope, self.prefix_sent_ago = thread, scope, prefix_sent_ago
        self.links = chain_of(thread, scope.prices)
        billed = [(call, scope.prices.of(call)) for call in thread.calls if scope.selection.bills(call)]
        self.billed: Money = sum([rates.cost(call) for call, rates in billed])
        # Side calls and fees are the same under every policy.
        self.fixed: Money = sum(
            rates.cost(call)
            if call.purpose or not call.prompt
            else sum(fee for _, fee in rates.fees_of(call))
            for call, rates in billed
            if call.meters or not call.is_step
        )
        self.peak = max((link.prompt for link in self.links), default=0)

    @cached_property
    def coarse(self) -> Script:
        floor = min(
            (link.prompt for link in self.links if link.compacted or link is self.links[0]), default=0
        )
        steps = list(self._steps())
        marked = next(
            (link.cached for link, x in zip(self.links, steps, strict=True) if x.caching == "prefix"), 0
        )
        return Script(steps, marked or floor, floor, not self.thread.subagent, self.prefix_sent_ago)

    @cached_property
    def fine(self) -> Script:
        script = self.coarse
        layout = lay_out(self.thread, self.scope.prices.image_rules)
        _add_pieces(script.steps, layout)
        self._add_changes(script.steps)
        first = layout.stretches[0] if layout.stretches else None
        leading = zip(first.slots, first.tokens, strict=True) if first else ()
        prefix = sum(tokens for slot, tokens in leading if layout.blocks[slot].kind in _PREFIX)
        is_marked = any(step.caching == "prefix" for step in script.steps)
        return Script(
            script.steps,
            script.prefix if is_marked else prefix,
            script.floor,
            script.is_main,
            self.prefix_sent_ago,
        )

    def _add_changes(self, steps: list[Step]) -> None:
        for number, difference in differences(self.thread, self.links).items():
            steps[number].broke = difference.part
        numbers = {link.index: number for number, link in enumerate(self.links)}
        for miss in diagnose(self.thread, self.scope, self.links):
            if miss.cause in ("tools_changed", "system_changed") and miss.avoidable:
                steps[numbers[miss.call]].broke = miss.cause.removesuffix("_changed")

    def _steps(self) -> Iterator[Step]:
        prices, bills, before = self.scope.prices, self.scope.selection.bills, None
        for link in self.links:
            call, rules = link.call, link.rules
            growth = link.prompt - (before.prompt if before else 0)
            step = Step(
                link.time,
                call.setup,
                rules,
                prices.of(call),
                link.prompt,
                growth,
                call.output,
                link.lifetime,
                "all",
            )
            if not link.cached or not link.shows_cache:
                step.caching = "none"
            elif (
                before and link.cached == before.cached and call.input > before.call.input + _TOLERATED_TOKENS
            ):
                step.caching = "prefix" if link.cached == self.links[0].cached else "all"
            step.tail = link.prompt - link.cached
            step.billed, step.dated, step.compacted = bills(call), call.time is not None, link.compacted
            step.new_prompt = bool(call.flags & Flag.NEW_PROMPT)
            expected = link.reusable - link.reusable % rules.granularity if link.alive else 0
            if abs(call.cache_read - expected) > _TOLERATED_TOKENS or not link.alive:
                _note_surprise(step, link, expected)
            yield step
            before = link


def _note_surprise(step: Step, link: Link, expected: int) -> None:
    read = link.call.cache_read
    step.expired = not link.alive and link.reusable > read
    if not expected or link.compacted:
        step.warm = read
        if link.call.miss_reason.endswith("_changed"):  # no lifetime would have helped
            step.read_at_most = read
    elif 2 * read > expected:
        step.read_short_by = expected - read
    else:
        step.read_at_most = step.warm = read


def _add_pieces(steps: list[Step], layout: Layout) -> None:
    live: dict[int, Piece] = {}
    remaining = iter(steps)
    for stretch in layout.stretches:
        known = 0
        for _, count in stretch.steps:
            step = next(remaining)
            if not known:
                kept = set(stretch.slots[:count])
                step.dropped = tuple(live.pop(slot) for slot in list(live) if slot not in kept)
            added = [
                Piece(slot, block, tokens)
                for slot, tokens in zip(stretch.slots[known:count], stretch.tokens[known:count], strict=True)
                if (block := layout.blocks[slot]).kind in _TRACKED and slot not in live
            ]
            live.update((piece.slot, piece) for piece in added)
            step.pieces, known = tuple(added), count
