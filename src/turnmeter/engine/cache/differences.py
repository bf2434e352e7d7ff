"""Where each prompt first differs from the one before, as its blocks' entering and leaving record it."""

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
            if leaves == enters + 1 and enters < earliest:  # it stood last, and for one call only
                ends.add(leaves)
        earliest = min(earliest, enters)
    return {
        step: _difference(changed[::-1], step in ends)
        for step, changed in changes.items()
        if not links[step].compacted
    }


def _difference(changed: list[tuple[Block, bool]], reaches_end: bool) -> Difference:
    """From the blocks that changed, in prompt order, each with whether it left."""
    gone = [block for block, has_left in changed if has_left]
    inserted = [block for block, has_left in changed if not has_left]
    first, _ = changed[0]
    return Difference(gone, inserted, first, reaches_end and len(gone) <= 2)


def _in_order(blocks: list[Block]) -> Iterator[bool]:
    return map(lambda before, after: before.enters <= after.enters, blocks, blocks[1:])


def describe(block: Block) -> str:
    name = " ".join(filter(None, (block.kind, block.tool, block.target)))
    return f"{name}, which holds a clock" if block.traits & Trait.CLOCK else name
