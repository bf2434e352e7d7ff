"""Decides which thread is billed for a call that several threads show. In the others it is a copy."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate, pairwise
from math import inf
from typing import Final, NamedTuple

from msgspec.structs import replace

from turnmeter.model.thread import Call, Depth, Flag, Thread

_USAGE_FIELDS: Final = (
    *("input", "cache_write", "cache_read", "output", "long_write", "reasoning"),
    *("meters", "recorded_cost"),
)
_USAGE_FLAGS: Final = (
    Flag.NO_USAGE | Flag.OUTPUT_AT_LEAST | Flag.CACHE_UNKNOWN | Flag.LIFETIME_UNKNOWN | Flag.SUMMED
)


class _Owner(NamedTuple):
    """A call that is billed, and the place of its thread among those being compared."""

    place: int
    call: Call


def priority(threads: Mapping[int, Thread]) -> dict[int, tuple[object, ...]]:
    """Sort keys that put first the thread that should be billed. The order of reading plays no part."""
    ends: defaultdict[str, float] = defaultdict(float)  # all readings of one thread share their end
    for thread in threads.values():
        if thread.calls:
            ends[thread.id] = max(ends[thread.id], thread.calls[-1].time or 0)
    return {number: _priority_of(thread, ends[thread.id]) for number, thread in threads.items()}


def _priority_of(thread: Thread, end: float) -> tuple[object, ...]:
    # A recorded attempt may be only part of a logged session, so it keeps its own calls.
    is_recorded_attempt = thread.depth is Depth.BODIES and thread.attempt
    first_call = thread.calls[0].time if thread.calls else None
    return (
        not is_recorded_attempt,
        -thread.depth,
        thread.started or inf,
        not thread.project,
        bool(thread.parent),
        end,  # where a copy kept the first line's time too, the original likely ended first
        0 if thread.started else -len(thread.calls),  # with no dates, the longer may have kept its start
        thread.id,
        # What is left are readings of one thread, of which the fullest comes first.
        first_call or inf,
        -len(thread.calls),
        sum(bool(call.flags & Flag.NO_USAGE) for call in thread.calls),
    )


def keys_of(thread: Thread) -> set[int]:
    keys: set[int] = set()
    for call in thread.calls:
        keys.update(call.keys, call.seeks)
    return keys


def deduplicate(threads: list[Thread], keys: set[int]) -> set[int]:
    """Decides afresh which of the calls with these keys are copies. Returns the places of changed threads.

    The threads are all that have any of the keys, sorted by priority.
    """
    owners: dict[int, _Owner] = {}
    changed: set[int] = set()
    for place, thread in enumerate(threads):
        offered = []  # only to later threads: within one, equal keys are different calls
        has_learnt = False
        for call in thread.calls:
            if keys.isdisjoint(call.keys) and keys.isdisjoint(call.seeks):
                continue
            owner = next(filter(None, map(owners.get, call.seeks)), None)
            if _reflag(call, bool(owner), keys):
                changed.add(place)
            if owner:
                original = threads[owner.place]
                if _complete_thread(original, thread) | _complete_call(owner.call, call):
                    changed.add(owner.place)
                has_learnt |= _learn_from(original, owner.call, thread, call)
            if owner or not call.flags & Flag.COPY:
                offered.append((call.keys, owner or _Owner(place, call)))
        if has_learnt:
            _carry_model_on(thread)
            changed.add(place)
        _offer(owners, offered)
    return changed


def _offer(owners: dict[int, _Owner], offered: list[tuple[tuple[int, ...], _Owner]]) -> None:
    """A key stays with an earlier thread. Within one thread, it goes to the last call that has it."""
    for keys, owner in reversed(offered):
        for key in keys:
            owners.setdefault(key, owner)


def _reflag(call: Call, has_owner: bool, keys: set[int]) -> bool:
    """Sets or clears the call's COPY flag, and says whether that changed it."""
    if has_owner == bool(call.flags & Flag.COPY):
        return False
    if not has_owner and not keys.issuperset(call.seeks):  # its owner may be among the threads not looked at
        return False
    call.flags ^= Flag.COPY
    return True


def _complete_thread(original: Thread, copy: Thread) -> bool:
    """Gives the billed thread the attempt, or the outcome, that only the other knows."""
    known = original.attempt
    if not copy.attempt or copy.attempt == known or (known and known.success is not None):
        return False
    original.attempt = copy.attempt
    return True


def _complete_call(original: Call, copy: Call) -> bool:
    """Gives the billed call what only its copy knows, and says whether there was any."""
    changed = _complete_usage(original, copy)
    if copy.setup.model and not original.setup.model:
        original.setup = replace(copy.setup, span=original.setup.span)
        changed = True
    if copy.first_token and not original.first_token:
        original.start = copy.start
        original.first_token = copy.first_token
        original.end = copy.end
        changed = True
    return changed


def _complete_usage(original: Call, copy: Call) -> bool:
    if copy.flags & Flag.NO_USAGE:
        return False
    if original.flags & Flag.NO_USAGE:  # it was seen only as it left
        _take_usage(original, copy)
        original.error = copy.error
        original.id = original.id or copy.id
        original.setup = replace(copy.setup, span=original.setup.span) if copy.setup.model else original.setup
    elif original.flags & copy.flags & Flag.SUMMED and copy.prompt > original.prompt:  # a later running total
        _take_usage(original, copy)
    elif original.flags & Flag.OUTPUT_AT_LEAST and copy.output > original.output:
        original.output = copy.output
        if not copy.flags & Flag.OUTPUT_AT_LEAST:
            original.flags &= ~Flag.OUTPUT_AT_LEAST
    else:
        return False
    return True


def _take_usage(original: Call, copy: Call) -> None:
    for field in _USAGE_FIELDS:
        setattr(original, field, getattr(copy, field))
    original.flags = original.flags & ~_USAGE_FLAGS | copy.flags & _USAGE_FLAGS


def _learn_from(original: Thread, billed: Call, thread: Thread, copy: Call) -> bool:
    """A log that lost its start may not name its model or project. It takes them from a fuller reading."""
    if thread.agent != original.agent or thread.depth is Depth.COUNTS:
        return False
    changed = False
    if original.project and not thread.project:
        thread.project = original.project
        changed = True
    if billed.setup.model and not copy.setup.model:
        copy.setup = billed.setup
        changed = True
    return changed


def _carry_model_on(thread: Thread) -> None:
    for before, call in pairwise(call for call in thread.calls if not call.purpose):
        if not call.setup.model:
            call.setup = before.setup


class CallSet(NamedTuple):
    """Some calls as their keys and seeks, by which they are recognised in any thread."""

    keys: set[int]
    seeks: set[int]

    def matches(self, call: Call) -> bool:
        return not (self.keys.isdisjoint(call.seeks) and self.seeks.isdisjoint(call.keys))


def without(thread: Thread, calls: CallSet) -> Thread:
    """The thread as if these calls had not been made. Blocks that they brought in lose their names."""
    gone = [calls.matches(call) for call in thread.calls]
    if not any(gone):
        return thread
    renumbered = list(accumulate((not flag for flag in gone), initial=0))
    blocks = []
    for block in thread.blocks:
        enters = renumbered[block.enters]
        leaves = None if block.leaves is None else renumbered[block.leaves]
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
