"""Follows a prompt from call to call, and keeps every block it ever held in one consistent order."""

from copy import copy

from msgspec import Struct

from turnmeter.ingest.threader.lineage import key_of
from turnmeter.model.thread import Block
from turnmeter.rules.caching.diff import hunks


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
        places: list[_Place] = []
        entered = []
        for gone, inserted in hunks(self._keys, keys):
            survivor = self._places[gone.stop] if gone.stop < len(self) else None
            for place in self._places[gone]:
                place.block.leaves = call
            for block in blocks[inserted]:
                places.append(self._insert(block, call, survivor))
                entered.append(places[-1].block)
            if survivor:
                places.append(survivor)
        self._places = places
        self._keys = keys
        return entered

    def _insert(self, block: Block, call: int, follower: _Place | None) -> _Place:
        place = _Place(copy(block), follower.before if follower else self._last)
        place.block.enters = call
        if follower:
            follower.before = place
        else:
            self._last = place
        return place
