"""Finds the pushed threads that may show the same calls, without reading any call."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

import numpy as np
import pyarrow as pa

_KEYS_AT_A_TIME: Final = 1 << 16


def families(keys: pa.ChunkedArray, counted: np.ndarray) -> list[list[int]]:
    """Groups of counted rows. Rows that share a key are in one group; a few others may be, too."""
    leaders: dict[int, int] = {}

    def leader_of(row: int) -> int:
        while leaders.setdefault(row, row) != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for one, other in _pairs(keys, counted):
        leaders[leader_of(one)] = leader_of(other)
    members = defaultdict(list)
    for row in leaders:
        members[leader_of(row)].append(row)
    return [family for family in members.values() if len(family) > 1]


def _pairs(keys: pa.ChunkedArray, counted: np.ndarray) -> Iterator[tuple[int, int]]:
    """A key's last bits give way to its row's number, so one sort puts its holders side by side."""
    row_bits = (1 << len(keys).bit_length()) - 1
    tagged = np.empty(sum(len(chunk.values) for chunk in keys.chunks), np.int64)
    start = filled = 0
    for chunk in keys.chunks:
        rows = np.arange(start, start + len(chunk))
        lengths = chunk.value_lengths().to_numpy()
        own = (chunk.flatten().to_numpy() & ~row_bits | rows.repeat(lengths))[counted[rows].repeat(lengths)]
        tagged[filled : filled + len(own)] = own
        start, filled = start + len(chunk), filled + len(own)
    tagged = tagged[:filled]
    tagged.sort()
    for at in range(0, filled, _KEYS_AT_A_TIME):
        run = tagged[at : at + _KEYS_AT_A_TIME + 1]
        equal = np.flatnonzero((run[1:] ^ run[:-1]) <= row_bits)
        yield from set(
            zip((run[equal] & row_bits).tolist(), (run[equal + 1] & row_bits).tolist(), strict=True)
        )
