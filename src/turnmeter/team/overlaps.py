"""Finds the pushed threads that show the same calls, without reading any call."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def families(keys: pa.ChunkedArray, counted: np.ndarray) -> list[tuple[list[int], np.ndarray]]:
    """Groups of counted rows that are linked by keys, each with the keys that its rows share."""
    lengths = pc.list_value_length(keys).to_numpy()
    ordered = np.empty(lengths[counted].sum(), np.int64)
    chunks, start, filled = [], 0, 0
    for chunk in keys.chunks:
        wanted = np.repeat(counted[start : start + len(chunk)], lengths[start : start + len(chunk)])
        values = chunk.flatten().to_numpy()[wanted]
        ordered[filled : filled + len(values)] = values
        chunks.append((start, chunk, wanted))
        start, filled = start + len(chunk), filled + len(values)
    ordered.sort()
    repeated = pa.array(ordered[1:][ordered[1:] == ordered[:-1]])
    del ordered
    if not len(repeated):
        return []
    hits = pc.is_in(pc.list_flatten(keys), repeated).to_numpy() & np.concatenate([x for *_, x in chunks])
    rows = np.searchsorted(np.cumsum(lengths), np.flatnonzero(hits), side="right")
    return _linked(rows, pc.list_flatten(keys).filter(pa.array(hits)).to_numpy(), len(keys))


def _linked(rows: np.ndarray, keys: np.ndarray, count: int) -> list[tuple[list[int], np.ndarray]]:
    order = np.argsort(keys, kind="stable")
    holders, same = rows[order], np.diff(keys[order]) == 0
    leaders = {row: row for row in np.unique(rows).tolist()}

    def leader_of(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]
            row = leaders[row]
        return row

    for pair in np.unique(holders[:-1][same] * count + holders[1:][same]).tolist():
        leaders[leader_of(pair // count)] = leader_of(pair % count)
    members = defaultdict(list)
    for row in leaders:
        members[leader_of(row)].append(row)
    return [
        (family, np.concatenate([keys[slice(*np.searchsorted(rows, (row, row + 1)))] for row in family]))
        for family in members.values()
    ]
