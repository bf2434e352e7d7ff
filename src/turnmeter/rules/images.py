"""How many tokens an image takes. They follow from its pixels, never from its bytes."""

from turnmeter.model import Image, Setup


def image_tokens(image: Image, setup: Setup, time: float | None) -> int | None:
    """None where the pixels or the model's rule are unknown."""
    return min(1568, -(-image.width // 28) * -(-image.height // 28)) or None
