"""Dropping old images, in batches so that the cache is not lost at every step."""

from collections.abc import Container, Iterable
from typing import Final

from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.settings import Policy

PLACEHOLDER: Final = "[Image removed.]"


def is_pruning_due(images_since: int, policy: Policy) -> bool:
    """`images_since` counts from the image that brought the last pruning about, that one included."""
    return policy.keep_images is not None and images_since > policy.prune_every


def prune_images(items: Iterable[Item], keep: int, unread: Container[int]) -> list[Edit]:
    """All images but the last `keep`. `unread` are the ids that the model has yet to see."""
    images = [item for item in items if item.block.image]
    return [Edit(item, 0) for item in images[: max(0, len(images) - keep)] if item.id not in unread]
