"""Where each prompt first differs from the one before, wherever blocks show it."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnmeter.engine.cache.chain import Link
from turnmeter.model.thread import Block, Kind, Thread, Trait


class Difference(NamedTuple):
    gone: list[Block]  # in prompt order
    inserted: list[Block]  # before the end of the earlier prompt, or in place of what went
    first: Block
    at_end: bool  # only the earlier prompt's last words went

    @property
    def part(self) -> str:
        return {Kind.TOOL_DEFINITION: "tools", Kind.SYSTEM: "system"}.get(self.first.kind, "messages")


def differences(thread: Thread, links: Sequence[Link]) -> dict[int, Difference]:
    """By position in `links`. A prompt that only grew at its end has no entry."""
    blocks = thread.blocks
    if not any(block.leaves is not None for block in blocks) and all(_in_order(blocks)):
        return {}
    indexes = [link.index for link in links]
    changes: dict[int, list[tuple[Block, bool]]] = {}
    earliest = len(links)  # the first step at which a block that stands later was in the prompt
    ends: set[int] = set()
    for block in reversed(blocks):
        enters = bisect_left(indexes, block.enters)
        leaves = len(links) if block.leaves is None else bisect_left(indexes, block.leaves)
        if enters >= leaves or (
            block.traits & Trait.BILLING_HEADER and not links[enters].call.setup.platform
        ):
            continue
        if earliest < enters:
            changes.setdefault(enters, []).append((block, False))
        if leaves < len(links):
            changes.setdefault(leaves, []).append((block, True))
            if enters == leaves - 1 < earliest:
                ends.add(leaves)
        earliest = min(earliest, enters)
    found = {}
    for step, changed in changes.items():
        if not links[step].compacted:
            changed.reverse()
            gone, inserted = ([block for block, left in changed if left is side] for side in (True, False))
            found[step] = Difference(gone, inserted, changed[0][0], step in ends and len(gone) <= 2)
    return found


def _in_order(blocks: list[Block]) -> Iterator[bool]:
    return map(lambda before, after: before.enters <= after.enters, blocks, blocks[1:])


def describe(block: Block) -> str:
    name = " ".join(filter(None, (block.kind, block.tool, block.target)))
    return f"{name}, which holds a clock" if block.traits & Trait.CLOCK else name
