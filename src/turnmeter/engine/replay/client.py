"""Replays what the client itself did to the context: adding to it, dropping blocks, and compacting."""

from math import inf
from typing import Final

from msgspec.structs import replace

from turnmeter.engine.replay.context import Context
from turnmeter.engine.replay.editing import with_evidence
from turnmeter.engine.replay.script import Step
from turnmeter.model.thread import Kind
from turnmeter.policy.decision import Item

_AS_FULL: Final = 0.95  # of the size at which the client compacted
_INCIDENTAL: Final = (Kind.THINKING, Kind.TOOL_CALL, Kind.TEXT, Kind.PROMPT, Kind.UNATTRIBUTED)


class ClientEdits:
    """Where the policy now does one of the client's jobs, the client's own edit is undone."""

    def __init__(self, context: Context, tracks_items: bool) -> None:
        self._context = context
        self._tracks_items = tracks_items
        self._managed: list[Kind] = []
        if context.policy.keep_images is not None:
            self._managed.append(Kind.IMAGE)
        if context.policy.clear_at:
            self._managed.append(Kind.TOOL_RESULT)
        # A compaction that the policy put off: the size that brings it about, and the size it leaves.
        self._compacts_at = inf
        self._compacts_to = 0

    def apply(self, step: Step) -> Step:
        """Brings the context to this step. Returns the step without the misses that no longer happen."""
        context = self._context
        if step.compaction:
            step = self._compact(step)
        elif step.growth < 0 or step.dropped or step.resized:
            step = self._edit(step)
        elif context.size > self._compacts_at:
            self._compacts_at = inf
            context.replace_history(self._compacts_to + step.growth)
        else:
            context.size += step.growth
        if self._tracks_items:
            context.add(step.entering)
        return step

    def with_its_miss(self, step: Step) -> Step:
        """Where the policy prunes images at every step as the client did, it misses as the client did."""
        policy = self._context.policy
        prunes_alike = policy.keep_images is not None and policy.prune_every == 1 and not policy.clear_at
        if prunes_alike and self._context.cache.intact is not None:
            return with_evidence(step, read_at_most=step.evidence.read)
        return step

    def _compact(self, step: Step) -> Step:
        context, first = self._context, self._context.script.steps[0]
        size_after = step.pricing.rated_size + first.growth - first.pricing.rated_size
        was_restarted, context.was_restarted = context.was_restarted, False
        has_room = context.has_set_aside and context.size < _AS_FULL * step.evidence.previous_size
        self._compacts_at = inf
        if has_room and step.compaction == "auto":
            self._compacts_at = step.evidence.previous_size
            self._compacts_to = size_after
        elif not (was_restarted and context.policy.compact_at):
            context.replace_history(size_after)
            return step
        return with_evidence(replace(step, compaction="", entering=()), read_at_most=None, warm=0)

    def _edit(self, step: Step) -> Step:
        context = self._context
        growth = step.growth + sum(item.tokens for item in step.dropped)
        for item in step.dropped:
            if item.block.kind not in self._managed:
                gone = context.items.pop(item.id, None) if self._tracks_items else item
                context.size -= gone.tokens if gone else 0
        if self._tracks_items:
            growth -= self._resize(step)
        if growth < 0 and step.evidence.previous_size:  # of a history that may be shorter here
            growth = round(growth * min(1, context.size / step.evidence.previous_size))
        context.size = max(1, context.size + growth)
        kinds = {item.block.kind for item in step.dropped}.difference(_INCIDENTAL)
        if kinds and kinds.issubset(self._managed):
            return with_evidence(step, read_at_most=None, read_short_by=0, changed="")
        return step

    def _resize(self, step: Step) -> int:
        """Scales the items that are still there. Returns the change as it ran."""
        context = self._context
        for item_id, before, after in step.resized:
            if item := context.items.get(item_id):
                tokens = item.tokens * after // before if before else after
                context.items[item_id] = Item(item_id, item.block, tokens)
                context.size += tokens - item.tokens
        return sum(resize.after - resize.before for resize in step.resized)
