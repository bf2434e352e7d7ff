"""How one prompt differs from another: in its blocks, and in the parameters that a cache depends on."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from turnmeter.rules.caching.table import CacheRules


class Hunk(NamedTuple):
    """Blocks of the old prompt that go, and those of the new one in their place. Either may be none."""

    gone: slice
    inserted: slice


def hunks(old: list[int], new: list[int]) -> Iterator[Hunk]:
    """From the blocks' keys: one hunk before each block that stays, and one at the end."""
    old_from = new_from = 0
    for old_at, new_at in (*_matches(old, new), (len(old), len(new))):
        yield Hunk(slice(old_from, old_at), slice(new_from, new_at))
        old_from = old_at + 1
        new_from = new_at + 1


def changed_parameters(rules: CacheRules, old: Mapping[str, int], new: Mapping[str, int]) -> list[str]:
    """Those whose change loses the cache."""
    return [name for name in rules.breakers if old.get(name) != new.get(name)]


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
