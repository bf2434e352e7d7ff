"""Cheaper ways to send a picture: cropped, trimmed, or at a low resolution first."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Final, Generic, NamedTuple, TypeVar

from PIL import Image as Pillow
from PIL import ImageChops

from turnmeter.agent.frames import Frame, Framer, Source, opened, pixel_box, size_of
from turnmeter.rules.images import Size, details_of, rule_of

T = TypeVar("T")

_BLANK_TOLERANCE: Final = 12  # of 255: scanners and JPEG leave noise on a blank margin
_MARGIN: Final = 8
_LADDER: Final = ((512, "low"), (1024, "medium"))


def _content_box(picture: Pillow.Image) -> tuple[int, int, int, int]:
    """All that differs from the corner's colour, with a small margin; one pixel of a blank image."""
    blank = Pillow.new("RGB", picture.size, picture.getpixel((0, 0)))
    marks = ImageChops.difference(picture, blank).point(lambda level: 255 * (level > _BLANK_TOLERANCE))
    left, top, right, bottom = marks.getbbox() or (0, 0, 1, 1)
    return pixel_box((left - _MARGIN, top - _MARGIN, right + _MARGIN, bottom + _MARGIN), picture.size)


def prepare_image(
    image: Source,
    model: str,
    *,
    size: Size | str | None = None,
    crop: Sequence[float] | None = None,
    trim: bool = False,
    detail: str = "",
    platform: str = "",
) -> Frame:
    """Crops to a region, trims blank margins, and fits what is left within `size`.

    Trimming never costs tokens: a trimmed image keeps the scale that the whole would have had.
    """
    framer, picture = Framer(model, detail, platform), opened(image)
    left, top, right, bottom = pixel_box((0, 0, *picture.size) if crop is None else crop, picture.size)
    picture = picture.crop((left, top, right, bottom))
    limit = size_of(size) if size else None
    if trim:
        whole, box = framer.fit(picture.size, limit), _content_box(picture)
        scale, part = whole[0] / picture.width, picture.crop(box)
        scaled = ceil(part.width * scale), ceil(part.height * scale)
        if (framer.tokens(framer.fit(part.size, scaled)) or 0) <= (framer.tokens(whole) or 0):
            return framer.fitted(part, (left + box[0], top + box[1], left + box[2], top + box[3]), scaled)
    return framer.fitted(picture, (left, top, right, bottom), limit)


class Answered(NamedTuple, Generic[T]):
    answer: T
    accepted: bool
    frames: list[Frame]  # all that were sent, in order


def low_resolution_first(
    image: Source,
    model: str,
    ask: Callable[[Frame], T],
    accept: Callable[[T], bool],
    *,
    sizes: Sequence[Size | str] = (),
) -> Answered[T]:
    """Asks with a cheap image, and with a dearer one only while `accept` refuses the answer.

    The tries are `sizes`, or else 512 px, 1,024 px and all that the model sees. A try that would cost as
    much as a later one is left out.
    """
    picture, whole = opened(image), Framer(model)
    rule = rule_of(whole.setup, "", None, whole.own)
    # Before Gemini 3 a level cannot be set on one image.
    levels = () if rule and rule.method == "flat" else details_of(whole.setup, whole.own)
    tries = [(whole, size_of(size)) for size in sizes] or [
        *((Framer(model, level) if level in levels else whole, (side, side)) for side, level in _LADDER),
        (whole, picture.size),
    ]
    fits = [(framer, framer.fit(picture.size, box)) for framer, box in tries]
    costs = [framer.tokens(size) or size[0] * size[1] for framer, size in fits]
    frames = []
    for at, (framer, box) in enumerate(tries):
        if all(costs[at] < later for later in costs[at + 1 :]):
            frames.append(framer.fitted(picture, (0, 0, *picture.size), box))
            answer = ask(frames[-1])
            if accept(answer):
                return Answered(answer, True, frames)
    return Answered(answer, False, frames)
