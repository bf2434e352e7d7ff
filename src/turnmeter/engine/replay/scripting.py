"""Turns a thread into a script."""

from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Final

from turnmeter.engine.cache.chain import Link, chain_of
from turnmeter.engine.cache.diagnosis import is_switch
from turnmeter.engine.cache.differences import differences
from turnmeter.engine.cache.misses import diagnose
from turnmeter.engine.replay.editing import tokens_of
from turnmeter.engine.replay.script import ALONE, Caching, Evidence, Neighbours, Pricing, Resize, Script, Step
from turnmeter.engine.sizing import PREFIX_KINDS, Layout, lay_out
from turnmeter.model.cost import Money
from turnmeter.model.thread import Depth, Flag, Kind, Thread
from turnmeter.policy.decision import Item
from turnmeter.query.selection import Scope

# Smaller departures from the model are the model's own error, and stay in the replay's error.
_TOLERATED_TOKENS: Final = 64


class ScriptedThread:
    """A thread and its script. Sizing the blocks is the slow part, and some policies need none."""

    def __init__(self, thread: Thread, scope: Scope, sized: bool, neighbours: Neighbours = ALONE) -> None:
        self.links = chain_of(thread, scope.prices)
        self.peak = max((link.prompt for link in self.links), default=0)
        self._thread = thread
        self._scope = scope
        self._sized = sized
        self._neighbours = neighbours

    @cached_property
    def billed(self) -> Money:
        calls = filter(self._scope.selection.bills, self._thread.calls)
        return sum([self._scope.prices.of(call).cost(call) for call in calls])

    @cached_property
    def fixed(self) -> Money:
        """Side calls and fees, which are the same under every policy."""
        cost = 0
        for call in self._thread.calls:
            if (call.meters or call.purpose or not call.prompt) and self._scope.selection.bills(call):
                rates = self._scope.prices.of(call)
                is_replayed = not call.purpose and call.prompt
                cost += sum(fee for _, fee in rates.fees_of(call)) if is_replayed else rates.cost(call)
        return cost

    @cached_property
    def script(self) -> Script:
        thread, links = self._thread, self.links
        steps = list(_steps(thread, links, self._scope))
        floor = min((link.prompt for link in links if link.compacted or link is links[0]), default=0)
        script = Script(steps, floor, floor, not thread.subagent, self._neighbours)
        if self._sized or thread.depth is Depth.BODIES:
            self._add_changes(steps)
        if self._sized and steps:
            _add_items(script, lay_out(thread, self._scope.prices.image_rules))
            script.called_tools = frozenset(thread.called_tools())
        marked = (
            link.cached for link, step in zip(links, steps, strict=True) if step.caching.mode == "prefix"
        )
        script.prefix = next(marked, script.prefix)
        return script

    def _add_changes(self, steps: list[Step]) -> None:
        for number, difference in differences(self._thread, self.links).items():
            _note_change(steps[number], difference.part)
        numbers = {link.index: number for number, link in enumerate(self.links)}
        for miss in diagnose(self._thread, self._scope, self.links):
            if miss.cause in ("tools_changed", "system_changed", "settings_changed") and miss.avoidable:
                _note_change(steps[numbers[miss.call]], miss.cause.removesuffix("_changed"))


def _steps(thread: Thread, links: list[Link], scope: Scope) -> Iterator[Step]:
    preamble = _preamble_of(thread)
    before = None
    for link in links:
        call = link.call
        mode = _caching_mode(link, before, links[0], preamble)
        evidence = _evidence_of(link, mode, before.prompt if before else 0)
        step = Step(
            link.time,
            Pricing(
                call.setup, scope.prices.of(call), link.prompt, scope.selection.bills(call), bool(call.time)
            ),
            Caching(link.rules, link.lifetime, mode, link.prompt - link.cached),
            evidence,
            growth=link.prompt - evidence.previous_size,
            output=call.output,
            compaction=_trigger_before(thread, link) if link.compacted else "",
            new_prompt=call.flags & Flag.NEW_PROMPT != 0,
            is_summed=call.flags & Flag.SUMMED != 0,
        )
        if before and call.setup is not before.call.setup and is_switch(before.call.setup, call.setup):
            _note_change(step, "model")
        yield step
        before = link


def _trigger_before(thread: Thread, link: Link) -> str:
    """A compaction that is not known to be the person's is taken to be the client's."""
    latest = [event for event in thread.compactions if event.before_call <= link.index][-1]
    return "manual" if latest.trigger == "manual" else "auto"


def _preamble_of(thread: Thread) -> int:
    """How many blocks of the first request are tools and system prompt."""
    leading = takewhile(lambda block: block.kind in PREFIX_KINDS, thread.blocks)
    return sum(block.enters == 0 for block in leading) if thread.depth is Depth.BODIES else 0


def _caching_mode(link: Link, before: Link | None, first: Link, preamble: int) -> str:
    call = link.call
    if call.flags & Flag.CACHE_UNKNOWN:
        return "unknown"
    if not link.cached:
        return "none"
    if call.request:
        markers = call.request.markers if link.rules.needs_markers else ()
        return "prefix" if markers and markers[-1].blocks <= preamble else "all"
    is_stuck = before and link.cached == first.cached and call.input > before.call.input + _TOLERATED_TOKENS
    return "prefix" if is_stuck else "all"


def _evidence_of(link: Link, mode: str, previous_size: int) -> Evidence:
    read = link.call.cache_read
    evidence = Evidence(mode in ("all", "prefix"), previous_size, read)
    expected = link.reusable - link.reusable % link.rules.granularity if link.alive else 0
    if link.alive and abs(read - expected) <= _TOLERATED_TOKENS:
        return evidence
    evidence.expired = not link.alive and link.reusable > read
    if not expected or link.compacted:
        evidence.warm = read
        if link.call.miss_reason.endswith("_changed"):
            evidence.read_at_most = read
    elif 2 * read > expected:
        evidence.read_short_by = expected - read
    else:
        evidence.read_at_most = evidence.warm = read
    return evidence


def _note_change(step: Step, part: str) -> None:
    """An entry that had expired would have been of no use either, however long it lived."""
    evidence = step.evidence
    if evidence.changed != "model":
        evidence.changed = part
    if evidence.expired and (part, step.caching.mode) != ("messages", "prefix"):
        evidence.read_at_most = evidence.warm


def _add_items(script: Script, layout: Layout) -> None:
    live: dict[int, Item] = {}
    steps = iter(script.steps)
    for stretch in layout.stretches:
        known = 0
        for _, count in stretch.steps:
            step = next(steps)
            sizes = dict(zip(stretch.slots[known:count], stretch.tokens[known:count], strict=True))
            if not known:
                _note_edits(step, live, sizes)
            step.entering = tuple(
                [
                    Item(slot, layout.blocks[slot], tokens)
                    for slot, tokens in sizes.items()
                    if slot not in live
                ]
            )
            live.update([(item.id, item) for item in step.entering])
            known = count
    _measure_prefix(script)


def _note_edits(step: Step, live: dict[int, Item], sizes: dict[int, int]) -> None:
    """Notes what the client dropped or resized. `sizes` is the whole of the new prompt."""
    step.dropped = tuple(live.pop(slot) for slot in list(live) if slot not in sizes)
    step.resized = tuple(
        Resize(x.id, x.tokens, sizes[x.id]) for x in live.values() if x.tokens != sizes[x.id]
    )
    for resize in step.resized:
        live[resize.id] = Item(resize.id, live[resize.id].block, resize.after)


def _measure_prefix(script: Script) -> None:
    """What a log leaves out of its first prompt holds messages too. Misses show how much of it they spare."""
    opening = script.steps[0].entering
    script.prefix = tokens_of(item for item in opening if item.block.kind in PREFIX_KINDS)
    unseen = tokens_of(item for item in opening if item.block.kind in (Kind.BASE, Kind.HISTORY))
    if unseen:
        most = script.prefix or unseen
        spared = [step.evidence.warm for step in script.steps if 0 < step.evidence.warm <= most]
        marked = max(spared, default=script.prefix)
        script.prefix = script.prefix or marked
        script.unmarked_prefix = script.prefix - marked
