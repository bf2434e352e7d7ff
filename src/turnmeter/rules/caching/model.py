"""The one cache model. Diagnosis, replay, estimates and the runtime all ask it what a call reads and writes.

A prefix is known to it only by a key and a size, so a caller may describe a prompt block by block, or
just by where it last ended.
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import accumulate
from typing import TypeAlias

from turnmeter.model.thread import PREAMBLE, Block, Call, Kind, Marker, Request, Trait
from turnmeter.rules.caching.table import CacheRules
from turnmeter.rules.tokens import apportion, tokenizer_of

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


class BodyCache:
    """The cache as seen by requests whose blocks are known. It learns prefixes' sizes from the prompts."""

    def __init__(self) -> None:
        self._cache = Cache()
        self._sizes: dict[int, int] = {}

    def send(
        self, rules: CacheRules, time: float, call: Call, blocks: Sequence[Block]
    ) -> tuple[int, int, int]:
        """The tokens read, written, and written to last long. Of the call's usage only its sum is used."""
        request = call.request or Request()
        keys = _prefix_keys(rules, call, blocks)
        markers = [marker for marker in request.markers if marker.blocks <= len(blocks)]
        if not rules.needs_markers and not request.parameters.get("explicit"):
            markers.append(Marker(len(blocks), request.parameters.get("ttl", rules.lifetime)))
        reachable = within_reach(rules, positions_of(rules, blocks), [marker.blocks for marker in markers])
        if not rules.reports_writes:  # such a cache stores every prefix, not only the marked ones
            markers = [Marker(count, rules.lifetime) for count in reversed(reachable)]
        read = self._cache.read(rules, time, [keys[count] for count in reachable])
        sizes = self._sizes_of(rules, keys, blocks, call)
        ends = [(keys[marker.blocks], sizes[marker.blocks], marker.lifetime) for marker in markers]
        self._sizes.update((key, tokens) for key, tokens, _ in ends)
        return (read, *self._cache.write(rules, time, read, ends))

    def _sizes_of(self, rules: CacheRules, keys: list[int], blocks: Sequence[Block], call: Call) -> list[int]:
        """Past the longest prefix of known size, the measured rest is split by estimate."""
        known = max((count for count, key in enumerate(keys) if key in self._sizes), default=0)
        start = min(call.prompt, self._sizes.get(keys[known], 0))
        estimate = tokenizer_of(call.setup.model).estimate
        estimates = [estimate(block) for block in blocks]
        preamble = sum(block.kind in PREAMBLE for block in blocks)
        hidden = 0
        if known <= preamble < len(blocks) and blocks[0].kind is Kind.TOOL_DEFINITION:
            hidden = min(rules.tool_instructions, call.prompt - start)
        sizes = apportion(start, estimates[:known]) + apportion(
            call.prompt - start - hidden, estimates[known:]
        )
        if hidden:
            sizes[preamble] += hidden
        return [
            self._sizes.get(key, size) for key, size in zip(keys, accumulate(sizes, initial=0), strict=True)
        ]


def _prefix_keys(rules: CacheRules, call: Call, blocks: Sequence[Block]) -> list[int]:
    """For each count of blocks, a key over the model, those blocks, and the parameters they depend on."""
    parameters = call.request.parameters if call.request else {}
    depends = {
        part: tuple(parameters.get(name) for name, lost in rules.breakers.items() if lost in parts)
        for part, parts in ((Kind.TOOL_DEFINITION, ("tools",)), (Kind.SYSTEM, ("tools", "system")))
    }
    everything = tuple(parameters.get(name) for name in rules.breakers)
    keys = [hash((call.setup.model, call.setup.platform))]
    for block in blocks:
        keys.append(hash((keys[-1], block.fingerprint, depends.get(block.kind, everything))))
    return keys
