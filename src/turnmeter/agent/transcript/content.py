"""Turns what the caller gives into parts of a message, with each image inside the model's limits."""

from base64 import b64decode
from collections.abc import Iterator
from copy import copy
from math import ceil
from typing import Any, Final

from msgspec import Struct, to_builtins
from PIL import Image as Pillow

from turnmeter.agent.frames import MOST_PIXELS, Frame, Framer, opened, text_block
from turnmeter.agent.tiles import Tiles, tiling_of
from turnmeter.agent.transcript.api import Api
from turnmeter.agent.transcript.history import History, Part
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Image
from turnmeter.providers.blocks import image_block
from turnmeter.providers.wire import Json
from turnmeter.rules.images import Size, image_tokens, seen_size
from turnmeter.rules.images.methods import within
from turnmeter.rules.units import name_frame

_TEXTS: Final = ("text", "input_text")
_IMAGES: Final = ("image", "input_image")
_FILES: Final = ("document", "input_file")
# Data can have a `type` too, so a block is known by one of these fields beside it.
_BLOCKS: Final[dict[str, dict[str, type]]] = {
    "text": {"text": str},
    "input_text": {"text": str},
    "image": {"source": dict},
    "input_image": {"image_url": str, "file_id": str},
    "document": {"source": dict},
    "input_file": {"file_data": str, "file_url": str, "file_id": str},
    "search_result": {"content": list},
    "tool_reference": {"tool_name": str},
    "container_upload": {"file_id": str},
    "browser_state": {"tabs": list},
}
_MARKERS: Final = ("cache_control", "prompt_cache_breakpoint")
_PATCH: Final = 32  # pixels, of OpenAI's limit on patches


class Content:
    """Makes the parts of one transcript's prompts and results."""

    def __init__(self, api: Api, history: History) -> None:
        self._api = api
        self._history = history
        self._framer = Framer(api.setup.model, api.policy.detail or "", api.setup.platform)
        self.limits = self._framer.limits

    def text(self, text: str) -> Part:
        text = text.encode(errors="replace").decode()  # a lone surrogate cannot be sent
        return Part(text_block(text, self._api.spelling), self._history.estimate(text))

    def parts(self, given: Any, uses_coordinates: bool = False) -> list[Part]:
        """Text, an image, a content block or a list of these. Any other value is sent as JSON."""
        items = given if isinstance(given, list | tuple) and any(map(_is_block, given)) else [given]
        return [part for item in items for part in self._parts(item, uses_coordinates)]

    def stored_parts(self, content: list[Json], uses_coordinates: bool) -> list[Part]:
        """The content of a stored message. A kind of block that is not known here stays as it is."""
        parts: list[Part] = []
        for block in content:
            if _is_block(block):
                parts += self.parts(block, uses_coordinates)
            else:
                parts.append(Part(block, self._history.estimate(block)))
        return parts

    def broken_limits(self, other_bytes: int) -> list[str]:
        images = self._history.images()
        documents = sum(part.block.get("type") in _FILES for part in self._history.parts())
        side = max((max(part.image.width, part.image.height) for part in images if part.image), default=0)
        total = sum(part.image_bytes for part in self._history.parts()) + other_bytes
        return list(self.limits.broken_by(len(images), side, 0, total, documents))

    def _parts(self, item: Any, uses_coordinates: bool) -> Iterator[Part]:
        if isinstance(item, Frame | Tiles):
            yield from (
                self._image(block, uses_coordinates=True) for block in item.blocks(self._api.spelling)
            )
        elif isinstance(item, Pillow.Image | bytes):
            picture = opened(item)
            frame = self._framer.frame(picture, (0, 0, *picture.size))
            yield from self._images(frame.block(self._api.spelling), uses_coordinates)
        elif not _is_block(item):
            if (text := item if isinstance(item, str) else _as_json(item)).strip():
                yield self.text(text)
        else:
            block = {key: value for key, value in to_builtins(item).items() if key not in _MARKERS}
            if block["type"] in _IMAGES:
                yield from self._images(block, uses_coordinates)
            elif block["type"] in _FILES:
                yield Part(block, image_bytes=len(_data_of(block)))
            elif block["type"] not in _TEXTS:
                yield Part(block, self._history.estimate(block))
            else:
                yield from self._parts(block["text"], uses_coordinates)

    def _images(self, block: Json, uses_coordinates: bool) -> list[Part]:
        """One image, or its tiles if it is too long to be read whole."""
        data = _data_of(block)
        shape = image_block(0, data).image
        if uses_coordinates or not (shape and shape.width):
            return [self._image(block, uses_coordinates)]
        framer = copy(self._framer)
        framer.detail = framer.detail or block.get("detail") or ""
        tiling = tiling_of(framer, (shape.width, shape.height), self._api.policy.frame)
        blocks = tiling.cut(_decoded(data)).blocks(self._api.spelling) if tiling else [block]
        return [self._image(one, uses_coordinates) for one in blocks]

    def _image(self, block: Json, uses_coordinates: bool) -> Part:
        """With `uses_coordinates`, the model points at this image, so shrinking it would move clicks."""
        framer = self._framer
        data = _data_of(block)
        if self._api.policy.detail:
            block = block | {"detail": self._api.policy.detail}
        shape = image_block(0, data).image or Image()
        size = shape.width, shape.height
        if not data:  # a link or a file's id
            return Part(block, image=shape)
        if not shape.width or shape.width * shape.height > MOST_PIXELS:
            raise TurnmeterError("an image is damaged, too large to decode, or not PNG, JPEG, GIF or WebP")
        wanted = self._wanted(size, block.get("detail", ""), uses_coordinates)
        if wanted != size and uses_coordinates:
            raise TurnmeterError(
                f"a screenshot of {name_frame(size)} must shrink to {name_frame(wanted)}, which would make "
                "clicks miss; capture it through transcript.screen(...)"
            )
        if wanted != size or any(self.limits.broken([size], [len(data)])):
            picture = _decoded(data)
            frame = framer.fitted(picture, (0, 0, *picture.size), (max(wanted), max(wanted)))
            kept = {"detail": block["detail"]} if "detail" in block else {}
            block = frame.block(self._api.spelling) | kept
            size = frame.width, frame.height
        image = Image(*size, block.get("detail", ""))
        encoded = len(_data_of(block))
        for reason in self.limits.broken([size], [encoded]):
            raise TurnmeterError(f"the provider would refuse {reason}")
        return Part(block, 0, image, image_tokens(image, framer.setup, None, framer.own) or 0, encoded)

    def _wanted(self, size: Size, detail: str, uses_coordinates: bool) -> Size:
        """The policy's size. Beyond that, an image shrinks only where its own size could be refused."""
        framer = self._framer
        limits = self.limits
        size = within(size, self._api.policy.frame or size)
        seen = seen_size(Image(*size, detail), framer.setup, None, framer.own)
        patches = ceil(seen[0] / _PATCH) * ceil(seen[1] / _PATCH)
        if limits.patches and patches > limits.patches:
            raise TurnmeterError(
                f"an image of {name_frame(size)} is beyond {limits.patches:,} patches; shrink it"
            )
        is_needlessly_large = limits.many_side and max(size) > limits.many_side >= max(seen)
        return (
            framer.fit(size)
            if uses_coordinates or is_needlessly_large or any(limits.broken([size]))
            else size
        )


def _is_block(item: object) -> bool:
    if isinstance(item, dict):
        fields = _BLOCKS.get(str(item.get("type")), {})
        return any(isinstance(item.get(name), kind) for name, kind in fields.items())
    return isinstance(item, Frame | Tiles | Pillow.Image | bytes)


def _data_of(block: Json) -> str:
    """Base64 or a data URL; empty for a link."""
    url = block.get("image_url") or block.get("file_data") or ""
    return str(url if url.startswith("data:") else block.get("source", {}).get("data", ""))


def _decoded(data: str) -> Pillow.Image:
    return opened(b64decode(data.rpartition(",")[2]))


def _as_json(value: object) -> str:
    from pydantic_core import to_json

    def plain(unknown: object) -> object:
        return to_builtins(unknown) if isinstance(unknown, Struct) else str(unknown)

    return to_json(value, fallback=plain).decode()
