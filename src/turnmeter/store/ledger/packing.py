"""Threads as the bytes that the ledger stores."""

import struct
from collections.abc import Collection
from typing import Final, NamedTuple

from msgspec import msgpack
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from turnmeter.engine.duplicates import keys_of
from turnmeter.engine.tallies import tallies_of
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Block, Call, Thread, share_setups

encode: Final = msgpack.Encoder().encode
decode_head: Final = msgpack.Decoder(Thread).decode
decode_tallies: Final = msgpack.Decoder(list[Tally]).decode
decode_calls: Final = msgpack.Decoder(list[Call]).decode
decode_blocks: Final = msgpack.Decoder(list[Block]).decode


class Packed(NamedTuple):
    """A thread's parts, encoded separately so that a command decodes only those it needs."""

    head: bytes
    tallies: bytes
    keys: bytes
    calls: bytes
    blocks: bytes

    @property
    def digest(self) -> int:
        """Changes whenever the calls or the blocks do."""
        return xxh3_64_intdigest(self.blocks, xxh3_64_intdigest(self.calls)) >> 1


def pack(thread: Thread) -> Packed:
    head = replace(thread, calls=[], blocks=[])
    keys = pack_keys(keys_of(thread))
    return Packed(
        encode(head), encode(tallies_of(thread.calls)), keys, encode(thread.calls), encode(thread.blocks)
    )


def unpack(head: bytes, calls: bytes, blocks: bytes | None = None) -> Thread:
    thread = decode_head(head)
    thread.calls = share_setups(decode_calls(calls))
    if blocks:
        thread.blocks = decode_blocks(blocks)
    return thread


def pack_keys(keys: Collection[int]) -> bytes:
    return struct.pack(f"<{len(keys)}Q", *keys)


def unpack_keys(keys: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(keys) // 8}Q", keys)
