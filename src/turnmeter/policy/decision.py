"""What every lever takes and gives: the items of a context, and edits to them.

A lever is a pure function that sees no text. Replay applies its edits to sizes, `Transcript` to its
history, and the plugin to a coding agent's, so what is priced is what is enforced.
"""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from turnmeter.model.thread import Block


class Item(Struct, gc=False):
    """A block of the context with its present size. `block.enters` numbers the call that first sent it."""

    id: int  # the caller's own, to find the content again
    block: Block
    tokens: int


class Edit(Struct, gc=False):
    """An item that is to be made smaller."""

    item: Item
    tokens: int  # what stands in its place: a pointer, a placeholder or a shorter text

    @property
    def saved(self) -> int:
        return self.item.tokens - self.tokens


class Moment(NamedTuple):
    """The context and its cache just before a call. Only the ratio of the two rates matters."""

    size: int
    prefix: int  # the tools and system prompt, which stay cached whatever is done to the history
    is_cold: bool  # the history will be written to the cache again in any case
    read_rate: float
    write_rate: float
    calls_since_trim: int  # or since the thread began


def tokens_saved(edits: Iterable[Edit]) -> int:
    return sum([edit.item.tokens - edit.tokens for edit in edits])
