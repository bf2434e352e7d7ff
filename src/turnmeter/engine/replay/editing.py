"""What the rewrites share: changing a script's blocks, and adding steps to it."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from turnmeter.engine.replay.script import Piece, Script, Step
from turnmeter.model.thread import Kind


def resized(script: Script, tokens_of: Callable[[Piece, Step], int]) -> Script:
    """The script with new sizes for its blocks, when they enter and when they leave."""
    changed: dict[int, Piece] = {}
    steps, prefix = [], script.prefix
    for number, step in enumerate(script.steps):
        growth = step.growth
        for piece in step.pieces:
            if (tokens := tokens_of(piece, step)) != piece.tokens:
                changed[piece.slot] = replace(piece, tokens=tokens)
                growth += tokens - piece.tokens
                if not number and piece.block.kind is Kind.TOOL_DEFINITION:
                    prefix += tokens - piece.tokens
        if growth != step.growth or (step.dropped and changed):
            dropped = tuple(changed.get(piece.slot, piece) for piece in step.dropped)
            growth += sum(piece.tokens for piece in step.dropped) - sum(piece.tokens for piece in dropped)
            pieces = tuple(changed.get(piece.slot, piece) for piece in step.pieces)
            step = replace(step, growth=growth, pieces=pieces, dropped=dropped)
        steps.append(step)
    floor = script.floor + (steps[0].growth - script.steps[0].growth if steps else 0)
    return with_steps(script, steps, prefix=max(0, prefix), floor=max(1, floor))


def with_steps(
    script: Script, steps: list[Step], prefix: int | None = None, floor: int | None = None
) -> Script:
    """Where the prefix changed in size, so does what other threads kept warm."""
    prefix = script.prefix if prefix is None else prefix
    if prefix != script.prefix:

        def moved(read: int) -> int:
            return max(0, read + prefix - script.prefix) if read else 0

        steps = [
            replace(step, warm=moved(step.warm), read_at_most=step.read_at_most and moved(step.read_at_most))
            if step.warm or step.read_at_most
            else step
            for step in steps
        ]
    return replace(script, steps=steps, prefix=prefix, floor=script.floor if floor is None else floor)


def made_up(like: Step, growth: int, output: int, **changes: Any) -> Step:
    """A call that did not happen, in the circumstances of one that did."""
    step = Step(
        like.time, like.setup, like.rules, like.rates, -1, growth, output, like.lifetime, like.caching
    )
    return replace(
        step, observed=like.observed, tail=like.tail, billed=like.billed, dated=like.dated, **changes
    )
