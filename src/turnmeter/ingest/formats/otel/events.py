"""What the readers of agents' events share."""

from typing import Annotated, Final, TypeAlias

from msgspec import Meta

from turnmeter.model.thread import Block, Kind

Amount: TypeAlias = Annotated[float, Meta(ge=0, le=10**9)]

# Of source code and prose as JSON, by `rules.tokens.measure`.
_CHANGES_PER_BYTE: Final = 0.85
_WEIGHT_PER_BYTE: Final = 1.3


def sized_block(
    kind: Kind, enters: int, size: int, traits: int = 0, tool: str = "", call_id: str = ""
) -> Block:
    """A block of which an event gives only the length."""
    changes, weight = round(size * _CHANGES_PER_BYTE), round(size * _WEIGHT_PER_BYTE)
    return Block(kind, enters, size, changes, weight, traits=traits, tool=tool, tool_call_id=call_id)
