"""Gives every block a size in tokens, such that each prompt's blocks add up to its measured size.

Usage measures how much the context grew between two calls. Estimates only split that growth among the
few blocks added between them.
"""

from bisect import bisect_left
from typing import Final, NamedTuple

from turnmeter.model.thread import PREAMBLE, Block, Call, Flag, Kind, Thread, Trait
from turnmeter.rules.images import Rule, image_tokens
from turnmeter.rules.tokens import Tokenizer, apportion, tokenizer_of

_TOLERANCE: Final = 1.6  # an estimate is rarely off by more than this factor, plus some framing
_BEYOND_ANY_TEXT: Final = 3  # growth of this many times the estimate is content that the log does not show
_FRAMING_TOKENS: Final = 120
_EMPTY_BYTES: Final = 4  # "", [] or null
_THINKING: Final = Kind.THINKING  # looking a member up is slow enough to show
PREFIX_KINDS: Final = (Kind.BASE, *PREAMBLE)


class Stretch(NamedTuple):
    """A run of steps during which the context only grew at its end."""

    slots: list[int]  # indexes into Layout.blocks, in prompt order
    tokens: list[int]
    steps: list[tuple[int, int]]  # a call's index, and how many of the slots its prompt holds


class Layout(NamedTuple):
    blocks: list[Block]  # the thread's, then those that stand for what its source does not show
    stretches: list[Stretch]
    rescaled: int  # steps at which the context shrank for no logged reason


def lay_out(thread: Thread, image_rules: tuple[Rule, ...] = ()) -> Layout:
    return _Sizer(thread, image_rules).run()


class _Sizer:
    def __init__(self, thread: Thread, image_rules: tuple[Rule, ...]) -> None:
        self.thread = thread
        self.image_rules = image_rules
        self.blocks = list(thread.blocks)
        self.places: list[float] = list(range(len(self.blocks)))  # sorts blocks into prompt order
        self.stretch = Stretch([], [], [])
        self.stretches = [self.stretch]
        self.size = 0
        self.rescaled = 0

    def run(self) -> Layout:
        calls = self.thread.calls
        steps = [index for index, call in enumerate(calls) if call.is_step]
        arrivals: list[list[int]] = [[] for _ in range(len(steps) + 1)]
        departures = {bisect_left(steps, event.before_call) for event in self.thread.compactions}
        for slot, block in enumerate(self.blocks):
            step = bisect_left(steps, block.enters)
            if block.leaves is not None:
                departures.add(last := bisect_left(steps, block.leaves))
                if last <= step:
                    continue
            arrivals[step].append(slot)
        previous = None
        for step, index in enumerate(steps):
            if step in departures and previous:
                self._remove_departed(index)
            self._grow(index, arrivals[step], previous)
            self.stretch.steps.append((index, len(self.stretch.slots)))
            previous = calls[index]
        return Layout(self.blocks, [stretch for stretch in self.stretches if stretch.steps], self.rescaled)

    def _restart(self, entries: list[tuple[int, int]]) -> None:
        self.stretch = Stretch([slot for slot, _ in entries], [tokens for _, tokens in entries], [])
        self.stretches.append(self.stretch)
        self.size = sum(self.stretch.tokens)

    def _entries(self) -> list[tuple[int, int]]:
        return list(zip(self.stretch.slots, self.stretch.tokens, strict=True))

    def _remove_departed(self, index: int) -> None:
        blocks = self.blocks
        self._restart(
            [x for x in self._entries() if (leaves := blocks[x[0]].leaves) is None or leaves > index]
        )

    def _grow(self, index: int, slots: list[int], previous: Call | None) -> None:
        call = self.thread.calls[index]
        tokenizer = tokenizer_of(call.setup.model)
        growth = _Growth([self.blocks[slot] for slot in slots], call, previous, tokenizer, self.image_rules)
        room = call.prompt - self.size
        if previous and (room < growth.least or previous.setup is not call.setup):
            self._make_room(call, growth, tokenizer is not tokenizer_of(previous.setup.model))
            room = call.prompt - self.size
        tokens, excess = growth.split(room, base_is_hidden=not previous and not call.request)
        if excess:
            slots, tokens = self._with_stand_in(index, slots, tokens, excess, is_base=not previous)
        live = self.stretch.slots
        if slots and live and self.places[slots[0]] < self.places[live[-1]]:
            merged = self._entries() + list(zip(slots, tokens, strict=True))
            self._restart(sorted(merged, key=lambda entry: self.places[entry[0]]))
        else:
            live += slots
            self.stretch.tokens.extend(tokens)
        self.size = call.prompt

    def _with_stand_in(
        self, index: int, slots: list[int], tokens: list[int], excess: int, is_base: bool
    ) -> tuple[list[int], list[int]]:
        slot = len(self.blocks)
        if is_base:
            self.blocks.append(Block(Kind.BASE, index))
            self.places.append(-1)
            return [slot, *slots], [excess, *tokens]
        # It stands behind the last block that came with it, and leaves when that one does.
        neighbour = next(reversed(slots or self.stretch.slots), None)
        leaves = None if neighbour is None else self.blocks[neighbour].leaves
        if leaves is None:
            leaves = next((x.before_call for x in self.thread.compactions if x.before_call > index), None)
        self.blocks.append(Block(Kind.UNATTRIBUTED, index, leaves=leaves))
        self.places.append(-1 if neighbour is None else self.places[neighbour])
        return [*slots, slot], [*tokens, excess]

    def _make_room(self, call: Call, growth: "_Growth", new_tokenizer: bool) -> None:
        """Shrinks what was there before: thinking first, since models drop it, then all the history."""
        wanted = min(round(growth.visible), call.prompt // 2)
        if new_tokenizer and self.size:
            self._resize(self.stretch.slots, call.prompt - wanted - self.size)
            return
        room = call.prompt - self.size
        if room < 0 or (room < growth.least and call.flags & Flag.NEW_PROMPT):
            thinking = [slot for slot in self.stretch.slots if self.blocks[slot].kind is Kind.THINKING]
            self._resize(thinking, room - wanted)
        if call.prompt < self.size:
            self.rescaled += 1
            history = [slot for slot in self.stretch.slots if self.blocks[slot].kind not in PREFIX_KINDS]
            self._resize(history, call.prompt - self.size - wanted)
        if call.prompt < self.size:
            self._resize(self.stretch.slots, call.prompt - self.size - wanted)

    def _resize(self, slots: list[int], change: int) -> None:
        if slots:
            tokens = dict(self._entries())
            sizes = [tokens[slot] for slot in slots]
            tokens.update(zip(slots, apportion(max(0, sum(sizes) + change), sizes), strict=True))
            emptied = {slot for slot in slots if not tokens[slot]}
            self._restart([entry for entry in tokens.items() if entry[0] not in emptied])


class _Growth:
    """The blocks that one step adds, sorted by how well their sizes are known."""

    __slots__ = ("estimated", "has_image", "least", "measured", "sizes", "thinking", "unseen", "visible")

    def __init__(
        self,
        blocks: list[Block],
        call: Call,
        previous: Call | None,
        tokenizer: Tokenizer,
        own: tuple[Rule, ...],
    ) -> None:
        self.sizes = sizes = [tokenizer.estimate(block) for block in blocks]
        self.measured: list[int] = []  # by the pixel rule, or by the previous call's output count
        self.estimated: list[int] = []
        self.thinking: list[int] = []
        self.unseen: list[int] = []
        answer = []
        counted = previous is not None and not previous.flags & Flag.OUTPUT_AT_LEAST and previous.output > 0
        for position, block in enumerate(blocks):
            if block.image and (tokens := image_tokens(block.image, call.setup, call.time, own)):
                sizes[position] = tokens
                self.measured.append(position)
            elif block.kind is _THINKING:
                hidden = previous and not counted and block.size <= _EMPTY_BYTES
                (self.unseen if hidden else self.thinking).append(position)
            elif not block.size:
                self.unseen.append(position)
            elif counted and block.traits & Trait.GENERATED:
                answer.append(position)
            else:
                self.estimated.append(position)
        self.has_image = bool(self.measured)
        if previous and counted:
            self._measure_answer(answer, previous)
        self.visible = sum(sizes) - sum([sizes[position] for position in self.thinking])
        self.least = max(0, self.visible / _TOLERANCE - _FRAMING_TOKENS)

    def _measure_answer(self, answer: list[int], previous: Call) -> None:
        sizes = self.sizes
        estimate = sum([sizes[position] for position in answer])
        if previous.reasoning or not self.thinking:
            visible: float = max(0, previous.output - (previous.reasoning or 0))
        else:
            visible = min(estimate, previous.output)
        for position in self.thinking:
            sizes[position] = (previous.output - visible) / len(self.thinking)
        if estimate / _TOLERANCE - _FRAMING_TOKENS <= visible <= estimate * _TOLERANCE + _FRAMING_TOKENS:
            for position in answer:
                sizes[position] *= visible / estimate
            self.measured += answer
        else:  # not that call's answer after all
            self.estimated += answer

    def split(self, room: int, base_is_hidden: bool) -> tuple[list[int], int]:
        """Each block's tokens, and the part of the room that none of them explains."""
        sizes = self.sizes
        estimate = sum([sizes[position] for position in self.estimated])
        spare = room - sum(sizes)
        if spare < estimate / _TOLERANCE - estimate and self.thinking:  # this model did not keep it
            spare += self._cut_thinking(-spare)
        if spare > 0 and self.unseen:
            for position in self.unseen:
                sizes[position] += spare / len(self.unseen)
        elif (
            spare > (0 if base_is_hidden else estimate * (_BEYOND_ANY_TEXT - 1) + _FRAMING_TOKENS)
            or not sizes
        ):
            return apportion(room - int(spare), sizes), int(spare)
        elif estimate and spare > (0 if self.has_image else estimate / _TOLERANCE) - estimate:
            for position in self.estimated:
                sizes[position] *= 1 + spare / estimate
        return apportion(room, sizes), 0

    def _cut_thinking(self, wanted: float) -> float:
        thinking = sum([self.sizes[position] for position in self.thinking])
        cut = min(thinking, wanted)
        for position in self.thinking if cut else ():
            self.sizes[position] *= 1 - cut / thinking
        return cut
