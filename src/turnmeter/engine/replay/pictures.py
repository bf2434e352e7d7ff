"""Smaller images, zooms, and dropping old images."""

from collections.abc import Callable
from typing import Final

from msgspec.structs import replace

from turnmeter.engine.replay.context import Assumptions, Context
from turnmeter.engine.replay.editing import made_up, resized, with_steps
from turnmeter.engine.replay.script import Piece, Script, Step
from turnmeter.model.thread import Block, Image, Kind
from turnmeter.policy.settings import Policy
from turnmeter.rules.images import image_tokens
from turnmeter.rules.images.limits import limits_of
from turnmeter.rules.images.methods import within
from turnmeter.rules.prices.lookup import Prices

_ZOOM_CALL_TOKENS: Final = 80


def fitted(image: Image, policy: Policy) -> Image:
    size = image.width, image.height
    return Image(*within(size, policy.frame or size), policy.detail or image.detail)


def resize_images(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    def tokens_of(piece: Piece, step: Step) -> int:
        image = piece.block.image
        if not image or not image.width:
            return piece.tokens
        time = step.time if step.dated else None
        before, after = (
            image_tokens(x, step.setup, time, prices.image_rules) for x in (image, fitted(image, policy))
        )
        return max(1, piece.tokens + after - before) if before and after else piece.tokens

    return resized(script, tokens_of)


def add_zooms(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    """A zoom is one more call, and a crop that is sent at its own size."""
    crop = Block(Kind.IMAGE, 0, tool="zoom", image=Image(*(policy.zoom or (0, 0)), policy.detail or ""))
    steps, owed = [], 0.0
    for step in script.steps:
        owed += policy.zoom_share * any(piece.block.image for piece in step.pieces)
        if owed < 1 or not crop.image:
            steps.append(step)
            continue
        owed -= 1
        tokens = (
            image_tokens(crop.image, step.setup, step.time if step.dated else None, prices.image_rules) or 0
        )
        steps.append(replace(step, output=_ZOOM_CALL_TOKENS))
        steps.append(
            made_up(step, tokens + _ZOOM_CALL_TOKENS, step.output, pieces=(Piece(-len(steps), crop, tokens),))
        )
    return with_steps(script, steps)


def prune_images(context: Context) -> Callable[[Step], None]:
    keep, every, seen = context.policy.keep_images or 0, context.policy.prune_every, 0

    def act(step: Step) -> None:
        nonlocal seen
        seen += sum(1 for piece in step.pieces if piece.block.image)
        # Where the server must do it, its trigger is the number of results that it holds.
        if (seen >= keep + every) if step.rules.refuses_edits else (seen > every):
            seen = keep if step.rules.refuses_edits else 1
            images = [piece for piece in context.pieces.values() if piece.block.image]
            old = context.removable(images[: max(0, len(images) - keep)], step)
            context.bill.tokens_lost += step.billed * context.remove(old)

    return act


def mind_limits(context: Context) -> Callable[[Step], None]:
    """Counts the calls that a provider would reject for their images."""

    def act(step: Step) -> None:
        if step.billed and any(piece.block.image for piece in step.pieces):
            images = [x.block.image for x in context.pieces.values() if x.block.image and x.block.image.width]
            sizes = (fitted(image, context.policy) for image in images)
            longest = max((max(size.width, size.height) for size in sizes), default=0)
            most = limits_of(step.setup).most_images(longest)
            context.bill.rejected_calls += most is not None and len(images) > most

    return act
