"""Cuts a very tall or wide image into tiles, since shrinking it whole would make its text unreadable."""

from bisect import bisect_left
from math import ceil, sqrt
from typing import Any, Final, NamedTuple

from PIL import Image as Pillow

from turnmeter.agent.frames import Api, Frame, Framer
from turnmeter.rules.images import Size, rule_of
from turnmeter.rules.images.methods import within

_LONG_SHAPE: Final = 2.5  # long side over short side; a phone's screen is 2.2
_READABLE_SHARE: Final = 0.6  # of the scale that tiles would have
_SHORT_SIDE: Final = 1400  # px of a tile; enough for a page of text
_LONG_SIDE: Final = 2000  # px of a tile; Claude's limit once a request has many images
_OVERLAP: Final = 64  # px of a tile, so that a line of text on a cut is whole in one of them
_MOST_TILES: Final = 20
_TOKEN_SIDE: Final = 48  # px, where tokens do not follow size; Gemini's 768 px crops take 256 tokens


class Tiles(tuple[Frame, ...]):
    """The frames of one long image, from the top or the left. Neighbours overlap a little."""

    @property
    def tokens(self) -> int | None:
        counts = [frame.tokens for frame in self if frame.tokens is not None]
        return sum(counts) if counts else None

    def blocks(self, api: Api | None = None) -> list[dict[str, Any]]:
        """As parts of a message, by default for the API of the model's maker."""
        return [frame.block(api) for frame in self]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"this long image was cut into {len(self)} tiles, so it has no single '{name}': send .blocks(), "
            "loop over its frames, or pass tile=False to shrink it whole"
        )


class Tiling(NamedTuple):
    """How one long image is cut."""

    framer: Framer
    is_tall: bool
    scale: float
    box: Size  # the largest tile, once scaled

    def cut(self, picture: Pillow.Image, left: int = 0, top: int = 0) -> Tiles:
        """Tiles of equal length. `left` and `top` say where the picture lies in the original."""
        whole = picture.height if self.is_tall else picture.width
        longest = self.box[1 if self.is_tall else 0] / self.scale
        overlap = min(_OVERLAP / self.scale, longest / 4)
        count = min(_MOST_TILES, max(1, ceil((whole - overlap) / (longest - overlap))))
        stride = (whole - overlap) / count
        frames = []
        for number in range(count):
            start = round(number * stride)
            end = round((number + 1) * stride + overlap)
            box = (0, start, picture.width, end) if self.is_tall else (start, 0, end, picture.height)
            tile = picture.crop(box)
            scaled = ceil(tile.width * self.scale), ceil(tile.height * self.scale)
            region = left + box[0], top + box[1], left + box[2], top + box[3]
            frames.append(self.framer.fitted(tile, region, within(scaled, self.box)))
        return Tiles(frames)


def tiling_of(framer: Framer, size: Size, limit: Size | None = None) -> Tiling | None:
    """None for an image that is readable whole, and at low detail. Each tile fits within `limit`."""
    short, long = sorted(size)
    if long < short * _LONG_SHAPE or framer.detail == "low":
        return None
    is_tall = size[1] > size[0]
    square = min(short, _SHORT_SIDE)
    side = max(1, round(square * _seen_scale(framer, (square, square), limit)))
    scale = side / short
    if _seen_scale(framer, size, limit) >= scale * _READABLE_SHARE:
        return None

    def tile_of(length: int) -> Size:
        return (side, length) if is_tall else (length, side)

    def shrinks(length: int) -> bool:
        return _seen_scale(framer, tile_of(length), limit) < 1

    longest = side + bisect_left(range(side + 1, _LONG_SIDE + 1), True, key=shrinks)
    return Tiling(framer, is_tall, scale, tile_of(longest))


def _seen_scale(framer: Framer, size: Size, limit: Size | None) -> float:
    """The share of an image's resolution that reaches the model."""
    scale = max(framer.fit(size, limit)) / max(size)
    rule = rule_of(framer.setup, framer.detail, None, framer.own)
    if rule and rule.method in ("grid", "flat"):
        return min(scale, _TOKEN_SIDE * sqrt((rule.budget or rule.base) / (size[0] * size[1])))
    return scale
