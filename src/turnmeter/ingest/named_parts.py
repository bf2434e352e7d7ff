"""Splits text that a client injects into named parts, so that each skill or file has a cost of its own."""

from collections.abc import Iterable
from typing import NamedTuple

from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.blocks import content_block


class NamedPart(NamedTuple):
    text: str
    target: str
    tool: str = ""
    traits: int = 0


def split_blocks(kind: Kind, via: str, whole: str, parts: Iterable[NamedPart]) -> list[Block]:
    """A block for each part, after one for the rest of the whole. Parts come in the order of the text."""
    blocks, rest, position = [], [], 0
    for part in parts:
        start = whole.find(part.text, position)
        if start < 0:  # it was not sent as it was logged, so all that follows stays unnamed
            break
        rest.append(whole[position:start])
        position = start + len(part.text)
        blocks.append(content_block(kind, 0, part.text, part.traits, part.tool, part.target))
    if unnamed := "".join([*rest, whole[position:]]).strip():
        blocks.insert(0, content_block(kind, 0, unnamed, target=via))
    for block in blocks:
        block.via = via
    for block in blocks[1:]:
        block.traits |= Trait.CONTINUES
    return blocks
