"""Turns an image into a frame: upright, no larger than the model sees it, and ready to send."""

import os
from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from math import ceil, floor, isfinite
from typing import Any, Final, Literal, TypeAlias

from msgspec import Struct
from PIL import Image as Pillow
from PIL import ImageOps

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.image_files import checked_size, picture_of, size_named
from turnmeter.model.thread import Image, Setup
from turnmeter.rules.images import Size, checked_rule, image_tokens, own_rules, seen_size
from turnmeter.rules.images.limits import limits_of
from turnmeter.rules.images.methods import within
from turnmeter.rules.models import maker_of
from turnmeter.settings import load_settings

Source: TypeAlias = Pillow.Image | bytes | str | os.PathLike[str]
Region: TypeAlias = tuple[float, float, float, float]  # left, top, right, bottom
Api: TypeAlias = Literal["anthropic", "responses", "chat", "gemini", "converse"]

MOST_PIXELS: Final = 80_000_000
_APIS: Final[dict[str, Api]] = {"anthropic": "anthropic", "openai": "responses", "google": "gemini"}
_JPEG_QUALITY: Final = 90


class Frame(Struct, frozen=True):
    """An image ready to send. It shows `region` of the screen or picture that it was taken from."""

    data: bytes
    media_type: str
    width: int
    height: int
    region: Region
    model: str
    detail: str
    tokens: int | None  # None for a model with no known rule

    def __repr__(self) -> str:
        return f"<Frame {self.width}×{self.height}, {self.tokens} tokens>"

    @property
    def base64(self) -> str:
        return b64encode(self.data).decode()

    @property
    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    def to_source(self, x: float, y: float) -> tuple[float, float]:
        """Where a pixel of this frame lies on the screen or in the original picture."""
        left, top, right, bottom = self.region
        return left + x * (right - left) / self.width, top + y * (bottom - top) / self.height

    def block(self, api: Api | None = None) -> dict[str, Any]:
        """The frame as a part of a message, by default for the API of the model's maker."""
        detail = self.detail or "auto"
        match api or api_of(self.model):
            case "anthropic":
                source = {"type": "base64", "media_type": self.media_type, "data": self.base64}
                return {"type": "image", "source": source}
            case "responses":
                return {"type": "input_image", "image_url": self.data_url, "detail": detail}
            case "chat":
                return {"type": "image_url", "image_url": {"url": self.data_url, "detail": detail}}
            case "gemini":
                level = {"media_resolution": {"level": f"MEDIA_RESOLUTION_{detail.upper()}"}}
                inline = {"inline_data": {"mime_type": self.media_type, "data": self.base64}}
                # Before Gemini 3, the level can only be set on the request.
                return inline if detail == "auto" or "gemini-2" in self.model else inline | level
            case "converse":
                return {
                    "image": {
                        "format": self.media_type.removeprefix("image/"),
                        "source": {"bytes": self.data},
                    }
                }
        raise TurnmeterError(f"'{api}' is not one of anthropic, responses, chat, gemini and converse")

    def blocks(self, api: Api | None = None) -> list[dict[str, Any]]:
        """Its block in a list, so that a frame and a long image's tiles are sent by the same code."""
        return [self.block(api)]


class Framer:
    """Fits and encodes images for one model."""

    def __init__(self, model: str, detail: str = "", platform: str = "") -> None:
        self.setup = Setup(model, platform=platform)
        self.detail = detail.lower()
        self.own = own_rules(load_settings())
        self.limits = limits_of(self.setup)
        if detail:
            checked_rule(self.setup, detail, self.own)

    def fit(self, size: Size, box: Size | None = None) -> Size:
        """The largest size of this shape within the box that the server leaves as it is. Never enlarges."""
        side = self.limits.side or max(size)
        size = within(within(size, box or size), (side, side))
        while (seen := seen_size(Image(*size, self.detail), self.setup, None, self.own)) != size:
            size = seen
        return size

    def tokens(self, size: Size) -> int | None:
        return image_tokens(Image(*size, self.detail), self.setup, None, self.own)

    def frame(self, picture: Pillow.Image, region: Region) -> Frame:
        """Encodes a picture as a PNG, or as a JPEG if that would be more bytes than the platform takes."""
        data, media_type = _encoded(picture, "PNG"), "image/png"
        if self.limits.image_bytes and ceil(len(data) / 3) * 4 > self.limits.image_bytes:
            data, media_type = _encoded(picture, "JPEG", quality=_JPEG_QUALITY), "image/jpeg"
        tokens = self.tokens(picture.size)
        return Frame(data, media_type, *picture.size, region, self.setup.model, self.detail, tokens)

    def fitted(self, picture: Pillow.Image, region: Region, box: Size | None = None) -> Frame:
        return self.frame(resized(picture, self.fit(picture.size, box)), region)


def api_of(model: str) -> Api:
    return _APIS.get(maker_of(model), "chat")


def text_block(text: str, api: Api) -> dict[str, Any]:
    kind = {"anthropic": "text", "chat": "text", "responses": "input_text"}.get(api)
    return {"type": kind, "text": text} if kind else {"text": text}


def resized(picture: Pillow.Image, size: Size) -> Pillow.Image:
    return picture.resize(size, Pillow.Resampling.LANCZOS)


def size_of(size: Size | str) -> Size:
    """A checked size, from (1280, 800) or "1280x800"."""
    if found := size_named(size) if isinstance(size, str) else checked_size(*map(round, size)):
        return found
    raise TurnmeterError(f"'{size}' is not a size such as 1280x800")


def opened(source: Source) -> Pillow.Image:
    """The decoded image, upright and in RGB, with white behind what is transparent."""
    try:
        if not isinstance(source, Pillow.Image):
            header = picture_of(source)
            if header.width * header.height > MOST_PIXELS:
                raise TurnmeterError(f"{header.name}: more than {MOST_PIXELS:,} pixels, too many to decode")
            with Pillow.open(BytesIO(source) if isinstance(source, bytes) else header.name) as file:
                return opened(file)
        picture = ImageOps.exif_transpose(source)
        if picture.mode.startswith("I;16"):  # converting would clip it to white
            picture = picture.point(lambda level: level / 257)
        if picture.has_transparency_data:
            white = Pillow.new("RGBA", picture.size, "white")
            picture = Pillow.alpha_composite(white, picture.convert("RGBA"))
        return picture.convert("RGB")
    except (OSError, SyntaxError, ValueError) as error:
        raise TurnmeterError(f"the image cannot be decoded: {error}") from None


def pixel_box(region: Sequence[float], size: Size) -> tuple[int, int, int, int]:
    """The whole pixels that cover a region, within an image."""
    if len(region) == 4 and all(map(isfinite, region)):
        left, top, right, bottom = (round(edge, 6) for edge in region)
        box = max(0, floor(left)), max(0, floor(top)), min(size[0], ceil(right)), min(size[1], ceil(bottom))
        if left < right and top < bottom and box[0] < box[2] and box[1] < box[3]:
            return box
    raise TurnmeterError("a region is [left, top, right, bottom], and must cover a part of the image")


def _encoded(picture: Pillow.Image, format: str, **options: int) -> bytes:
    data = BytesIO()
    picture.save(data, format, **options)
    return data.getvalue()
