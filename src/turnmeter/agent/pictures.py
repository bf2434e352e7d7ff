"""Cheaper ways to send a picture: cropped, trimmed, tiled, or at a low resolution first."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from math import ceil
from typing import Final, Generic, NamedTuple, TypeVar, overload

from PIL import Image as Pillow
from PIL import ImageChops

from turnmeter.agent.callbacks import Pending, finish, result_of
from turnmeter.agent.frames import Frame, Framer, Source, opened, pixel_box, size_of
from turnmeter.agent.tiles import Tiles, tiling_of
from turnmeter.rules.images import Size, details_of, rule_of

T = TypeVar("T")

_BLANK_TOLERANCE: Final = 12  # of 255: scanners and JPEG leave noise on a blank margin
_MARGIN: Final = 8
_CHEAP_TRIES: Final = ((512, "low"), (1024, "medium"))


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
    tile: bool = True,
    detail: str = "",
    platform: str = "",
) -> Frame | Tiles:
    """Crops to a region, trims blank margins, and fits what is left within `size`.

    An image too long to be read whole becomes several frames, unless `tile` is false; `blocks()` sends
    either kind. Trimming never costs tokens: a trimmed image keeps the scale that the whole would have had.
    """
    framer = Framer(model, detail, platform)
    picture = opened(image)
    left, top, right, bottom = pixel_box((0, 0, *picture.size) if crop is None else crop, picture.size)
    picture = picture.crop((left, top, right, bottom))
    limit = size_of(size) if size else None
    box = _content_box(picture) if trim else (0, 0, *picture.size)
    if tile and (tiling := tiling_of(framer, picture.size, limit)):
        tiles = tiling.cut(picture.crop(box), left + box[0], top + box[1])
        return tiles if len(tiles) > 1 else tiles[0]
    if trim:
        whole = framer.fit(picture.size, limit)
        scale = whole[0] / picture.width
        part = picture.crop(box)
        scaled = ceil(part.width * scale), ceil(part.height * scale)
        if (framer.tokens(framer.fit(part.size, scaled)) or 0) <= (framer.tokens(whole) or 0):
            return framer.fitted(part, (left + box[0], top + box[1], left + box[2], top + box[3]), scaled)
    return framer.fitted(picture, (left, top, right, bottom), limit)


class Answered(NamedTuple, Generic[T]):
    answer: T
    accepted: bool
    frames: list[Frame]  # all that were sent, in order


@overload
def low_resolution_first(  # type: ignore[overload-overlap]
    image: Source,
    model: str,
    ask: Callable[[Frame], Awaitable[T]],
    accept: Callable[[T], bool | Awaitable[bool]],
    *,
    sizes: Sequence[Size | str] = (),
) -> Pending[Answered[T]]: ...
@overload
def low_resolution_first(
    image: Source,
    model: str,
    ask: Callable[[Frame], T],
    accept: Callable[[T], Awaitable[bool]],
    *,
    sizes: Sequence[Size | str] = (),
) -> Pending[Answered[T]]: ...
@overload
def low_resolution_first(
    image: Source,
    model: str,
    ask: Callable[[Frame], T],
    accept: Callable[[T], bool],
    *,
    sizes: Sequence[Size | str] = (),
) -> Answered[T]: ...
def low_resolution_first(
    image: Source,
    model: str,
    ask: Callable[[Frame], T | Awaitable[T]],
    accept: Callable[[T], bool | Awaitable[bool]],
    *,
    sizes: Sequence[Size | str] = (),
) -> Answered[T] | Pending[Answered[T]]:
    """Asks with a cheap image, and with a more expensive one only while `accept` refuses the answer.

    The tries are `sizes`, or else 512 px, 1,024 px and all that the model sees. A try that would cost as
    much as a later one is left out. Await the result if `ask` or `accept` is async.
    """

    async def ask_until_accepted() -> Answered[T]:
        sent = []
        for frame in _ever_larger_frames(picture, model, sizes):
            sent.append(frame)
            answer = await result_of(ask(frame))
            if await result_of(accept(answer)):
                return Answered(answer, True, sent)
        return Answered(answer, False, sent)

    picture = opened(image)
    return finish(ask_until_accepted(), ask, accept)


def _ever_larger_frames(picture: Pillow.Image, model: str, sizes: Sequence[Size | str]) -> Iterator[Frame]:
    whole = Framer(model)
    rule = rule_of(whole.setup, "", None, whole.own)
    # Before Gemini 3 a level cannot be set on one image.
    levels = () if rule and rule.method == "flat" else details_of(whole.setup, whole.own)
    tries = [(whole, size_of(size)) for size in sizes] or [
        *((Framer(model, level) if level in levels else whole, (side, side)) for side, level in _CHEAP_TRIES),
        (whole, picture.size),
    ]
    fits = [(framer, framer.fit(picture.size, box)) for framer, box in tries]
    costs = [framer.tokens(size) or size[0] * size[1] for framer, size in fits]
    for at, (framer, box) in enumerate(tries):
        if all(costs[at] < later for later in costs[at + 1 :]):
            yield framer.fitted(picture, (0, 0, *picture.size), box)
