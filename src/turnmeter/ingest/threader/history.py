"""Follows a prompt from call to call, and keeps every block it ever held in one consistent order."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from copy import copy

from msgspec import Struct

from turnmeter.ingest.threader.lineage import key_of
from turnmeter.model.thread import Block


class _Place(Struct):
    """Linked backwards, so that a block is inserted before another in constant time."""

    block: Block
    before: "_Place | None"


class BlockSequence:
    """Every block that a prompt has held, in one order, with the calls at which each entered and left."""

    def __init__(self) -> None:
        self._last: _Place | None = None
        self._places: list[_Place] = []  # of the blocks in the latest prompt
        self._keys: list[int] = []

    def __len__(self) -> int:
        return len(self._keys)

    def blocks(self) -> list[Block]:
        blocks, place = [], self._last
        while place:
            blocks.append(place.block)
            place = place.before
        return blocks[::-1]

    def extend(self, blocks: list[Block], call: int) -> list[Block]:
        """Appends copies of the blocks, and returns those."""
        places = [self._insert(block, call, None) for block in blocks]
        self._places += places
        self._keys += map(key_of, blocks)
        return [place.block for place in places]

    def become(self, blocks: list[Block], call: int) -> list[Block]:
        """Makes these the prompt from `call` on, and returns the blocks that enter."""
        keys = list(map(key_of, blocks))
        if keys[: len(self)] == self._keys:
            return self.extend(blocks[len(self) :], call)
        places, entered, old_from, new_from = [], [], 0, 0
        for old, new in (*_matches(self._keys, keys), (len(self), len(keys))):
            survivor = self._places[old] if old < len(self) else None
            for place in self._places[old_from:old]:
                place.block.leaves = call
            for block in blocks[new_from:new]:
                places.append(self._insert(block, call, survivor))
                entered.append(places[-1].block)
            if survivor:
                places.append(survivor)
            old_from, new_from = old + 1, new + 1
        self._places, self._keys = places, keys
        return entered

    def _insert(self, block: Block, call: int, follower: _Place | None) -> _Place:
        place = _Place(copy(block), follower.before if follower else self._last)
        place.block.enters = call
        if follower:
            follower.before = place
        else:
            self._last = place
        return place


def _matches(old: list[int], new: list[int]) -> Iterator[tuple[int, int]]:
    """The places of the blocks that stay. A patience diff, as difflib is quadratic when edits are many."""
    start = 0
    while start < min(len(old), len(new)) and old[start] == new[start]:
        yield start, start
        start += 1
    i = j = start
    for anchor_i, anchor_j in (*_anchors(old, new, start), (len(old), len(new))):
        room = min(anchor_i - i, anchor_j - j)
        ahead = next((n for n in range(room) if old[i + n] != new[j + n]), room)
        room -= ahead
        behind = next((n for n in range(room) if old[anchor_i - n - 1] != new[anchor_j - n - 1]), room)
        yield from ((i + n, j + n) for n in range(ahead))
        yield from ((anchor_i - n, anchor_j - n) for n in range(behind, 0, -1))
        if anchor_i < len(old):
            yield anchor_i, anchor_j
        i, j = anchor_i + 1, anchor_j + 1


def _anchors(old: list[int], new: list[int], start: int) -> list[tuple[int, int]]:
    """The longest run, in the same order in both, of blocks that each holds once."""
    in_old, in_new = Counter(old[start:]), Counter(new[start:])
    places = {key: i for i, key in enumerate(old[start:], start) if in_old[key] == 1 == in_new[key]}
    pairs = [(places[key], j) for j, key in enumerate(new[start:], start) if key in places]
    ends: list[int] = []
    lengths = []
    for i, _ in pairs:
        lengths.append(bisect_left(ends, i))
        ends[lengths[-1] : lengths[-1] + 1] = [i]
    anchors: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - len(anchors) - 1:
            anchors.append(pair)
    return anchors[::-1]
