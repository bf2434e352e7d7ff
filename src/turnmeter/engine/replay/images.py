"""Replays smaller images, zooms, and dropping old images."""

from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Final

from msgspec.structs import replace

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.context import Context, StepHook
from turnmeter.engine.replay.editing import edited, made_up, with_steps
from turnmeter.engine.replay.script import Script, Step
from turnmeter.model.thread import Block, Image, Kind
from turnmeter.policy import pruning
from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.settings import Policy
from turnmeter.rules.images import image_tokens
from turnmeter.rules.images.limits import limits_of
from turnmeter.rules.images.methods import within
from turnmeter.rules.prices.lookup import Prices

_ZOOM_CALL_TOKENS: Final = 80


def fitted(image: Image, policy: Policy) -> Image:
    size = image.width, image.height
    return Image(*within(size, policy.frame or size), policy.detail or image.detail)


def _tokens(image: Image, step: Step, prices: Prices) -> int:
    """Zero where the model's rule is unknown."""
    return image_tokens(image, step.pricing.setup, step.date, prices.image_rules) or 0


def _new_images(step: Step) -> int:
    return sum(1 for item in step.entering if item.block.image)


def resize_images(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    def edits(step: Step) -> Iterator[Edit]:
        for item in step.entering:
            if (image := item.block.image) and image.width:
                before = _tokens(image, step, prices)
                after = _tokens(fitted(image, policy), step, prices)
                if before and after:
                    yield Edit(item, max(1, item.tokens + after - before))

    return edited(script, lambda step: list(edits(step)))


def add_zooms(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    """A zoom is one more call, and a crop that is sent at its own size."""
    image = Image(*(policy.zoom or (0, 0)), policy.detail or "")
    crop = Block(Kind.IMAGE, 0, tool="zoom", image=image)
    steps: list[Step] = []
    zooms_owed = 0.0
    for step in script.steps:
        if _new_images(step):
            zooms_owed += policy.zoom_share
        if zooms_owed < 1:
            steps.append(step)
            continue
        zooms_owed -= 1
        steps.append(replace(step, output=_ZOOM_CALL_TOKENS))
        item = Item(-len(steps), crop, _tokens(image, step, prices))
        steps.append(made_up(step, item.tokens + _ZOOM_CALL_TOKENS, step.output, (item,)))
    return with_steps(script, steps)


def prune_images(context: Context) -> StepHook:
    policy = context.policy
    keep = policy.keep_images or 0
    images = context.view(attrgetter("image"))
    images_since = 0

    def hook(step: Step) -> None:
        nonlocal images_since
        images_since += _new_images(step)
        # Where the server must do it, its trigger is the number of results that it holds.
        by_server = step.caching.rules.refuses_edits
        if pruning.is_pruning_due(images_since - keep + 1 if by_server else images_since, policy):
            images_since = keep if by_server else 1
            context.give_up(pruning.prune_images(images(), keep, context.unread(step)), step)

    return hook


def mind_limits(context: Context) -> StepHook:
    """Counts the calls that a provider would reject for their images."""
    broken_limits = limit_checker(context)

    def hook(step: Step) -> None:
        if step.pricing.is_billed and _new_images(step):
            context.bill.rejected_calls += any(broken_limits(step))

    return hook


def limit_checker(context: Context) -> Callable[[Step], Iterator[str]]:
    """A function that says which of the provider's limits the images in the context break."""
    items = context.view(attrgetter("image"))

    def broken_limits(step: Step) -> Iterator[str]:
        images = (item.block.image for item in items())
        sent = [fitted(image, context.policy) for image in images if image and image.width]
        return limits_of(step.pricing.setup).broken([(image.width, image.height) for image in sent])

    return broken_limits
