"""What the rewrites share: changing a script's items, and adding steps to it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from turnmeter.engine.replay.script import Evidence, Script, Step
from turnmeter.model.thread import Kind
from turnmeter.policy.decision import Edit, Item, tokens_saved


def edited(script: Script, decide: Callable[[Step], Sequence[Edit]]) -> Script:
    """The script with each step's entering items edited. They leave at their new sizes too."""
    changed: dict[int, Item] = {}
    steps: list[Step] = []
    prefix, floor = script.prefix, script.floor
    for step in script.steps:
        edits = decide(step)
        if not steps:
            prefix -= tokens_saved(edit for edit in edits if edit.item.block.kind is Kind.TOOL_DEFINITION)
            floor -= tokens_saved(edits)
        if edits or (changed and (step.dropped or step.resized)):
            changed.update({edit.item.id: Item(edit.item.id, edit.item.block, edit.tokens) for edit in edits})
            step = _with_items(step, changed)
        steps.append(step)
    return with_steps(script, steps, prefix=max(0, prefix), floor=max(1, floor))


def _with_items(step: Step, changed: dict[int, Item]) -> Step:
    entering = tuple([changed.get(item.id, item) for item in step.entering])
    dropped = tuple([changed.get(item.id, item) for item in step.dropped])
    growth = step.growth + tokens_of(entering) - tokens_of(step.entering)
    growth += tokens_of(step.dropped) - tokens_of(dropped)
    return replace(step, growth=growth, entering=entering, dropped=dropped)


def tokens_of(items: Iterable[Item]) -> int:
    return sum([item.tokens for item in items])


def with_steps(
    script: Script, steps: list[Step], prefix: int | None = None, floor: int | None = None
) -> Script:
    """Where the prefix changed in size, so does what other threads kept warm."""
    prefix = script.prefix if prefix is None else prefix
    if prefix != script.prefix:
        steps = [_with_prefix_moved(step, prefix - script.prefix) for step in steps]
    return replace(script, steps=steps, prefix=prefix, floor=script.floor if floor is None else floor)


def _with_prefix_moved(step: Step, change: int) -> Step:
    warm, at_most = step.evidence.warm, step.evidence.read_at_most
    if not warm and not at_most:
        return step
    return with_evidence(
        step,
        warm=warm and max(0, warm + change),
        read_at_most=at_most and max(0, at_most + change),
        previous_size=step.evidence.previous_size + change,
    )


def with_evidence(step: Step, **changes: Any) -> Step:
    return replace(step, evidence=replace(step.evidence, **changes))


def made_up(like: Step, growth: int, output: int, entering: tuple[Item, ...] = ()) -> Step:
    """A call that did not happen, in the circumstances of one that did."""
    evidence = Evidence(like.evidence.is_shown)
    return Step(like.time, like.pricing, like.caching, evidence, growth, output, entering)
