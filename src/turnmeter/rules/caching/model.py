"""The one cache model. Diagnosis, replay, estimates and the runtime all ask it what a call reads and writes.

A prefix is known to it only by a key and a size, so a caller may describe a prompt block by block, or
just by where it last ended.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.rules.caching.table import CacheRules

Breakpoint: TypeAlias = tuple[Hashable, int, int]
"""A prefix's key, its tokens, and the lifetime asked for."""


class Cache:
    __slots__ = ("_entries",)

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[int, int, float]] = {}  # tokens, lifetime, expiry

    def read(self, rules: CacheRules, time: float, reachable: Iterable[Hashable]) -> int:
        """The size of the first live entry among the keys, longest first. Reading renews it."""
        for key in reachable:
            entry = self._entries.get(key)
            if entry and time <= entry[2]:
                tokens, lifetime, _ = entry
                self._entries[key] = tokens, lifetime, time + lifetime
                return tokens - tokens % rules.granularity
        return 0

    def write(
        self, rules: CacheRules, time: float, read: int, breakpoints: Iterable[Breakpoint]
    ) -> tuple[int, int]:
        """Stores each breakpoint. Returns the tokens billed as written, and those of them that last long."""
        end = long_end = read
        for key, tokens, lifetime in breakpoints:
            if tokens >= rules.minimum:
                self._entries[key] = tokens, lifetime, time + lifetime
                if tokens > end:
                    end = tokens
                    if lifetime > rules.lifetime:
                        long_end = tokens
        return (end - read, long_end - read) if rules.reports_writes else (0, 0)


def positions_of(rules: CacheRules, blocks: Iterable[Block]) -> list[int]:
    """For each count of blocks, from zero on, the number of the place at which they end."""
    positions, last_kind = [0], None
    for block in blocks:
        joins = (
            rules.joins_tool_runs
            and block.kind is last_kind
            and block.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)
        )
        inside_result = block.kind is Kind.IMAGE and bool(block.tool_call_id)
        positions.append(positions[-1] + (not (joins or inside_result or block.traits & Trait.CONTINUES)))
        last_kind = Kind.TOOL_RESULT if inside_result else block.kind
    return positions


def within_reach(rules: CacheRules, positions: Sequence[int], markers: Iterable[int]) -> list[int]:
    """The prefixes, as counts of blocks and longest first, in which a prompt's markers look for an entry."""
    counts: set[int] = set()
    for marker in markers:
        count = marker
        while count > 0 and (rules.lookback is None or positions[marker] - positions[count] < rules.lookback):
            counts.add(count)
            count -= 1
    return sorted(counts, reverse=True)


def hits_to_repay(write_rate: float, read_rate: float, input_rate: float) -> int | None:
    """How many later hits make writing a prefix cheaper than sending it uncached; None if none do."""
    if read_rate >= input_rate:
        return None
    return int(max(0, write_rate - input_rate) // (input_rate - read_rate)) + 1
