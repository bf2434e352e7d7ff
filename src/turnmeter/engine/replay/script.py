"""A thread as work to be done again: what each step added to the context, whatever it was billed."""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Final, NamedTuple

from msgspec import Struct

from turnmeter.engine.cache.chain import Link, chain_of
from turnmeter.engine.cache.differences import differences
from turnmeter.engine.cache.misses import diagnose, is_switch
from turnmeter.engine.sizing import PREFIX_KINDS, Layout, lay_out
from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Depth, Flag, Kind, Setup, Thread
from turnmeter.query.selection import Scope
from turnmeter.rules.caching.table import CacheRules
from turnmeter.rules.prices.rates import Rates

# Smaller departures from the model are the model's own error, and stay in the replay's error.
_TOLERATED_TOKENS: Final = 64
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
    caching: str = "all"  # or prefix, none or unknown
    observed: bool = True  # it ran with a cache, so its counts tell what could be read
    tail: int = 0  # left after the last marker
    billed: bool = True
    dated: bool = True
    new_prompt: bool = False
    compacted: bool = False
    summed: bool = False  # its prompt adds up several passes, and is larger than the context
    # What the provider's counts showed that the cache model could not have known.
    read: int = 0
    read_at_most: int | None = None  # the client changed its prompt there
    read_short_by: int = 0
    warm: int = 0  # kept in the cache by other threads
    expired: bool = False
    broke: str = ""  # the first part that changed: model, settings, tools, system or messages
    pieces: tuple[Piece, ...] = ()
    dropped: tuple[Piece, ...] = ()  # by the client
    detour: "tuple[Step, ...]" = ()  # a subagent's steps, before this one
    fee: Money = 0


class Neighbours(NamedTuple):
    """Seconds before a thread's start since another sent its prefix; None if none is known to have."""

    same: float | None = None  # proven by the requests
    but_for_a_clock: float | None = None
    alike: float | None = None  # the same agent, project and model, whose prefix a log does not show


_ALONE: Final = Neighbours()


class Script(Struct):
    steps: list[Step]
    prefix: int  # the tools and system prompt
    floor: int  # the smallest context that a fresh start has
    is_main: bool = True
    neighbours: Neighbours = _ALONE


class Recording:
    """A thread and its script. Sizing the blocks is the slow part, and some policies need none."""

    def __init__(self, thread: Thread, scope: Scope, sized: bool, neighbours: Neighbours = _ALONE) -> None:
        self.links = links = chain_of(thread, scope.prices)
        rates_of = scope.prices.of
        # Side calls and fees are the same under every policy.
        self.fixed: Money = sum(
            sum(fee for _, fee in rates_of(call).fees_of(call)) if call.is_step else rates_of(call).cost(call)
            for call in thread.calls
            if (call.meters or call.purpose or not call.prompt) and scope.selection.bills(call)
        )
        self.peak = max((link.prompt for link in links), default=0)
        self._thread, self._scope, self._sized, self._neighbours = thread, scope, sized, neighbours

    @cached_property
    def billed(self) -> Money:
        calls = filter(self._scope.selection.bills, self._thread.calls)
        return sum([self._scope.prices.of(call).cost(call) for call in calls])

    @cached_property
    def script(self) -> Script:
        thread, links = self._thread, self.links
        steps = list(_steps(links, self._scope, _preamble_of(thread)))
        floor = prefix = min((link.prompt for link in links if link.compacted or link is links[0]), default=0)
        if self._sized or thread.depth is Depth.BODIES:
            self._add_changes(steps)
        if self._sized and steps:
            layout = lay_out(thread, self._scope.prices.image_rules)
            _add_pieces(steps, layout)
            leading = zip(layout.stretches[0].slots, layout.stretches[0].tokens, strict=True)
            prefix = sum(tokens for slot, tokens in leading if layout.blocks[slot].kind in PREFIX_KINDS)
        marked = (link.cached for link, step in zip(links, steps, strict=True) if step.caching == "prefix")
        return Script(steps, next(marked, prefix), floor, not thread.subagent, self._neighbours)

    def _add_changes(self, steps: list[Step]) -> None:
        for number, difference in differences(self._thread, self.links).items():
            _note_change(steps[number], difference.part)
        numbers = {link.index: number for number, link in enumerate(self.links)}
        for miss in diagnose(self._thread, self._scope, self.links):
            if miss.cause in ("tools_changed", "system_changed", "settings_changed") and miss.avoidable:
                _note_change(steps[numbers[miss.call]], miss.cause.removesuffix("_changed"))


def _preamble_of(thread: Thread) -> int:
    """How many blocks of the first request are tools and system prompt."""
    leading = takewhile(lambda block: block.kind in PREFIX_KINDS, thread.blocks)
    return sum(block.enters == 0 for block in leading) if thread.depth is Depth.BODIES else 0


def _steps(links: list[Link], scope: Scope, preamble: int) -> Iterator[Step]:
    rates_of, bills, before = scope.prices.of, scope.selection.bills, None
    for link in links:
        call, rules, prompt = link.call, link.rules, link.prompt
        growth = prompt - (before.prompt if before else 0)
        step = Step(link.time, call.setup, rules, rates_of(call), prompt, growth, call.output, link.lifetime)
        if call.flags & Flag.CACHE_UNKNOWN or not link.cached:
            step.caching, step.observed = "unknown" if call.flags & Flag.CACHE_UNKNOWN else "none", False
        elif call.request:
            markers = call.request.markers if rules.needs_markers else ()
            step.caching = "prefix" if markers and markers[-1].blocks <= preamble else "all"
        elif before and link.cached == links[0].cached and call.input > before.call.input + _TOLERATED_TOKENS:
            step.caching = "prefix"
        step.tail, step.read = prompt - link.cached, call.cache_read
        step.billed, step.dated, step.compacted = bills(call), call.time is not None, link.compacted
        step.new_prompt, step.summed = call.flags & Flag.NEW_PROMPT != 0, call.flags & Flag.SUMMED != 0
        expected = link.reusable - link.reusable % rules.granularity if link.alive else 0
        if abs(call.cache_read - expected) > _TOLERATED_TOKENS or not link.alive:
            _note_surprise(step, link, expected)
        if before and call.setup is not before.call.setup and is_switch(before.call.setup, call.setup):
            _note_change(step, "model")
        yield step
        before = link


def _note_surprise(step: Step, link: Link, expected: int) -> None:
    read = link.call.cache_read
    step.expired = not link.alive and link.reusable > read
    if not expected or link.compacted:
        step.warm = read
        if link.call.miss_reason.endswith("_changed"):
            step.read_at_most = read
    elif 2 * read > expected:
        step.read_short_by = expected - read
    else:
        step.read_at_most = step.warm = read


def _note_change(step: Step, part: str) -> None:
    """An entry that had expired would have been of no use either, however long it lived."""
    if step.broke != "model":
        step.broke = part
    if step.expired and (part, step.caching) != ("messages", "prefix"):
        step.read_at_most = step.warm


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
