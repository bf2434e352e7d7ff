"""One call, many sightings: decides which thread is billed for a call that several show."""

from collections.abc import Set
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from turnmeter.model import Call, Depth, Flag, Thread


def standing(thread: Thread) -> tuple[object, ...]:
    """Sorts the better sighting first. It depends only on the thread, so the order of reading is moot."""
    # Where a copy kept the first line's time too, the original is likelier to have ended first.
    ended = thread.calls[-1].time if thread.calls else None
    # A recorded attempt may be only part of a logged session, so it keeps its own calls.
    is_recorded_attempt = thread.depth is Depth.BODIES and thread.attempt is not None
    return (
        not is_recorded_attempt,
        -thread.depth,
        thread.started or float("inf"),
        bool(thread.parent),
        ended or 0,
        thread.id,
    )


def keys_of(thread: Thread) -> set[int]:
    keys: set[int] = set()
    for call in thread.calls:
        keys.update(call.keys, call.seeks)
    return keys


def settle(threads: list[Thread], keys: Set[int]) -> set[int]:
    """Decides afresh which of the calls with these keys are copies. Returns the indexes of changed threads.

    The threads are all that have any of the keys, sorted by standing.
    """
    owners: dict[int, tuple[int, Call]] = {}
    changed: set[int] = set()
    for index, thread in enumerate(threads):
        offered = {}
        for call in thread.calls:
            if keys.isdisjoint(call.keys) and keys.isdisjoint(call.seeks):
                continue
            found = next(filter(None, map(owners.get, call.seeks)), None)
            # Only where every key it seeks is in question can a call be found to be no copy after all.
            if bool(found) != bool(call.flags & Flag.COPY) and (found or keys >= set(call.seeks)):
                call.flags ^= Flag.COPY
                changed.add(index)
            if found and _merge(threads[found[0]], found[1], thread, call):
                changed.add(found[0])
            if found or not call.flags & Flag.COPY:
                offered.update(dict.fromkeys(call.keys, found or (index, call)))
        for key in offered.keys() - owners.keys():
            owners[key] = offered[key]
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
            target = "" if gone[block.enters] else block.target
            blocks.append(replace(block, enters=enters, leaves=leaves, target=target))
    return replace(
        thread,
        calls=[call for call, flag in zip(thread.calls, gone, strict=True) if not flag],
        blocks=blocks,
        compactions=[
            replace(event, before_call=renumbered[event.before_call]) for event in thread.compactions
        ],
    )
