"""Turns content into blocks. This is the last place that sees text."""

import re
from binascii import a2b_base64
from contextlib import suppress
from io import BytesIO
from typing import Final, TypeVar

from msgspec import DecodeError, Raw, json
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.model.thread import PREAMBLE, Block, Image, Kind, Trait
from turnmeter.rules.tokens import measure

T = TypeVar("T")

_PREAMBLE: Final = frozenset(PREAMBLE)
_LIST_START: Final = ord("[")
_CLOCK: Final = re.compile(
    rb"\b20\d\d[-/]\d\d[-/]\d\d|\b\d\d?:\d\d(?::\d\d| ?[AaPp][Mm]\b| UTC)|\b1[6-9]\d{8}(?:\d{3})?\b"
    rb"|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* (?:\d\d?,? )?20\d\d"
)
_BILLING_HEADER: Final = b"x-anthropic-billing-header:"
_BASE64: Final = re.compile(rb"[A-Za-z0-9+/]{1000}")
_ANSWER_PAIRS: Final = 48  # the output count measures an answer, so its estimate need only be rough
_BASE64_MIN_BYTES: Final = 4000
_HEADER_CHARACTERS: Final = 1 << 13
_IMAGE_FORMATS: Final = ("PNG", "JPEG", "GIF", "WEBP")

_NOTHING: Final = b""  # adding it to a buffer copies that three times as fast as bytes() does
_encode: Final = json.Encoder().encode


def content_block(
    kind: Kind,
    enters: int,
    content: object,
    traits: int = 0,
    tool: str = "",
    target: str = "",
    tool_call_id: str = "",
) -> Block:
    """A block for any JSON value, or for `Raw` JSON that was never decoded."""
    text = _NOTHING + content if type(content) is Raw else _encode(content)
    size, changes, weight = measure(text, _ANSWER_PAIRS) if traits & Trait.GENERATED else measure(text)
    if size > _BASE64_MIN_BYTES and _BASE64.match(text, size // 2):
        traits |= Trait.BASE64
    if kind in _PREAMBLE:
        traits |= Trait.CLOCK if _CLOCK.search(text) else 0
        traits |= Trait.BILLING_HEADER if _BILLING_HEADER in text[:60] else 0
    return Block(kind, enters, size, changes, weight, fingerprint(text), traits, tool, target, tool_call_id)


def list_in(content: Raw, decoder: json.Decoder[list[T]]) -> list[T] | None:
    """The parts of a tool result; None if it is text, or a tool's own JSON, and is to be sized whole."""
    if content and memoryview(content)[0] == _LIST_START:
        with suppress(DecodeError, UnicodeError, RecursionError):
            return decoder.decode(content)
    return None


def image_block(
    enters: int, data: str, detail: str = "", tool: str = "", target: str = "", tool_call_id: str = ""
) -> Block:
    """A block for an image given as base64, a data URL or a link."""
    block = Block(Kind.IMAGE, enters, tool=tool, target=target, tool_call_id=tool_call_id)
    block.fingerprint = fingerprint(data.encode())
    block.image = Image(*_pixel_size(data), detail)
    return block


def _pixel_size(data: str) -> tuple[int, int]:
    from PIL import Image as Pillow  # slow to import, and most logs have no image

    start = data.find(",", 0, 100) + 1
    # Metadata may come before the size, and Pillow opens WebP only when it has the whole file.
    for end in (start + _HEADER_CHARACTERS, None):
        with suppress(ValueError, OSError, Pillow.DecompressionBombError):
            return Pillow.open(BytesIO(a2b_base64(data[start:end])), formats=_IMAGE_FORMATS).size
    return 0, 0


def call_key(identity: str, prompt: int) -> int:
    """A key for `Call.keys` and `Call.seeks`. An id that comes back with another prompt size is no match."""
    return fingerprint(identity.encode(), prompt)
