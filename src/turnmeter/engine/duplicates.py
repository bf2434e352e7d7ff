"""One call, many sightings: decides which thread is billed for a call that several show."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from turnmeter.model.thread import Call, Depth, Flag, Thread


def standings(threads: Mapping[int, Thread]) -> dict[int, tuple[object, ...]]:
    """Keys that sort the better sighting first. The order of reading plays no part in them."""
    ends: defaultdict[str, float] = defaultdict(float)  # a thread that grew shares its earlier self's place
    for thread in threads.values():
        ends[thread.id] = max(ends[thread.id], (thread.calls[-1].time or 0) if thread.calls else 0)
    return {
        number: (
            # A recorded attempt may be only part of a logged session, so it keeps its own calls.
            not (thread.depth is Depth.BODIES and thread.attempt),
            -thread.depth,
            thread.started or float("inf"),
            bool(thread.parent),
            ends[thread.id],  # where a copy kept the first line's time too, the original likely ended first
            thread.id,
            -len(thread.calls),
        )
        for number, thread in threads.items()
    }


def keys_of(thread: Thread) -> set[int]:
    keys: set[int] = set()
    for call in thread.calls:
        keys.update(call.keys, call.seeks)
    return keys


def settle(threads: list[Thread], keys: set[int]) -> set[int]:
    """Decides afresh which of the calls with these keys are copies. Returns the indexes of changed threads.

    The threads are all that have any of the keys, sorted by standing.
    """
    owners: dict[int, tuple[int, Call]] = {}
    changed: set[int] = set()
    for index, thread in enumerate(threads):
        offered = []  # only to later threads: within one, equal keys are different calls
        for call in thread.calls:
            if keys.isdisjoint(call.keys) and keys.isdisjoint(call.seeks):
                continue
            found = None
            for key in call.seeks:
                found = found or owners.get(key)
            # Only where every key it seeks is in question can a call be found to be no copy after all.
            if bool(found) != bool(call.flags & Flag.COPY) and (found or keys.issuperset(call.seeks)):
                call.flags ^= Flag.COPY
                changed.add(index)
            if found and _merge(threads[found[0]], found[1], thread, call):
                changed.add(found[0])
            if found or not call.flags & Flag.COPY:
                offered.append((call.keys, found or (index, call)))
        for own_keys, owner in reversed(offered):
            for key in own_keys:
                owners.setdefault(key, owner)
    return changed


def _merge(owner: Thread, original: Call, sighting: Thread, copy: Call) -> bool:
    """Gives the billed call what only its copy knows."""
    changed = False
    knows_better = not owner.attempt or (owner.attempt.success is None and sighting.attempt != owner.attempt)
    if sighting.attempt and knows_better:
        owner.attempt, changed = sighting.attempt, True
    if original.flags & Flag.OUTPUT_AT_LEAST and copy.output > original.output:
        original.output, changed = copy.output, True
        original.flags &= copy.flags | ~Flag.OUTPUT_AT_LEAST
    if copy.first_token and not original.first_token:
        original.start, original.first_token, original.end = copy.start, copy.first_token, copy.end
        changed = True
    return changed


class Sought(NamedTuple):
    """The keys and seeks of some calls, by which any other sighting of them is known."""

    keys: set[int]
    seeks: set[int]

    def matches(self, call: Call) -> bool:
        return not (self.keys.isdisjoint(call.seeks) and self.seeks.isdisjoint(call.keys))


def without(thread: Thread, calls: Sought) -> Thread:
    """The thread as if these calls had not been made. Blocks that they brought in lose their names."""
    gone = [calls.matches(call) for call in thread.calls]
    if not any(gone):
        return thread
    renumbered = list(accumulate((not flag for flag in gone), initial=0))
    blocks = []
    for block in thread.blocks:
        enters, leaves = renumbered[block.enters], None if block.leaves is None else renumbered[block.leaves]
        if enters != leaves and enters < renumbered[-1]:
            kept = replace(block, target="", via="", other_files=()) if gone[block.enters] else block
            blocks.append(replace(kept, enters=enters, leaves=leaves))
    return replace(
        thread,
        calls=[call for call, flag in zip(thread.calls, gone, strict=True) if not flag],
        blocks=blocks,
        compactions=[
            replace(event, before_call=renumbered[event.before_call]) for event in thread.compactions
        ],
    )
