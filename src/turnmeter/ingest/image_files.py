"""Finds image files and reads their sizes from their headers. No pixel is decoded."""

import os
import re
import struct
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BytesIO
from typing import IO, Final, NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Problem
from turnmeter.rules.images import Size
from turnmeter.rules.units import name_frame

LONGEST_SIDE: Final = 10**6

_SIZE: Final = re.compile(r"\s*(\d{1,12})\s*[xX×*]\s*(\d{1,12})\s*(?:px)?\s*")
_SUFFIXES: Final = (".png", ".jpg", ".jpeg", ".jfif", ".gif", ".webp")
_OTHER_SUFFIXES: Final = (".heic", ".heif", ".avif", ".bmp", ".tif", ".tiff", ".svg")
_TAIL_BYTES: Final = 256
_ORIENTATION: Final = 0x0112
_SIDEWAYS: Final = (5, 6, 7, 8)


class Picture(NamedTuple):
    """An image's size when upright. For a size that was only typed, the rest is unknown."""

    name: str
    width: int
    height: int
    format: str = ""
    file_bytes: int = 0
    sideways: bool = False  # stored on its side, with a tag that says so
    cut_short: bool = False

    @property
    def base64_bytes(self) -> int:
        return -(-self.file_bytes // 3) * 4


def size_named(text: str) -> Size | None:
    """1920x1080 as numbers; None for any other text."""
    found = _SIZE.fullmatch(text)
    return checked_size(int(found[1]), int(found[2])) if found else None


def checked_size(width: int, height: int) -> Size:
    if not (1 <= width <= LONGEST_SIDE and 1 <= height <= LONGEST_SIDE):
        raise TurnmeterError(f"{width}×{height} is not an image size: each side is 1 to {LONGEST_SIDE:,} px")
    return width, height


def picture_of(image: str | os.PathLike[str] | bytes | Size) -> Picture:
    """From a size, a path or a file's content."""
    if isinstance(image, tuple):
        return Picture(name_frame(image), *checked_size(*image))
    if isinstance(image, str) and (size := size_named(image)):
        return picture_of(size)
    name = "the image" if isinstance(image, bytes) else os.path.expanduser(image)
    try:
        return _read(name, BytesIO(image)) if isinstance(image, bytes) else _read_file(name)
    except TurnmeterError as error:
        raise TurnmeterError(f"{name}: {error}") from None


def find_pictures(names: Iterable[str], problems: list[Problem]) -> Iterator[Picture]:
    """What was named must be readable. In a folder, a bad image becomes a problem and the rest go on."""
    for name in names:
        if not os.path.isdir(name):
            yield picture_of(name)
            continue
        for folder, folders, files in os.walk(
            name, onerror=lambda error: problems.append(Problem(error.filename, 0, str(error.strerror)))
        ):
            folders[:] = sorted(x for x in folders if not x.startswith("."))
            for file in sorted(files):
                if file.lower().endswith(_SUFFIXES + _OTHER_SUFFIXES) and not file.startswith("."):
                    path = os.path.join(folder, file)
                    try:
                        yield _read_file(path)
                    except TurnmeterError as error:
                        problems.append(Problem(path, 0, str(error)))


def _read_file(path: str) -> Picture:
    if not os.path.isfile(path):
        raise TurnmeterError("not a file, nor a size such as 1920x1080")
    try:
        with open(path, "rb") as file:
            return _read(path, file)
    except OSError as error:
        raise TurnmeterError(error.strerror) from None


def _read(name: str, file: IO[bytes]) -> Picture:
    head = file.read(32)
    length = file.seek(0, os.SEEK_END)
    file.seek(max(0, length - _TAIL_BYTES))
    tail = file.read()
    file.seek(0)
    sideways = False
    try:
        # Pillow would read a whole WebP file, and refuse to size a very large GIF.
        if head.startswith(b"RIFF") and head[8:12] == b"WEBP":
            kind, size, whole = "WEBP", _webp_size(head), int.from_bytes(head[4:8], "little") + 8 <= length
        elif head.startswith((b"GIF87a", b"GIF89a")):
            kind, size, whole = "GIF", struct.unpack_from("<HH", head, 6), b"\0;" in tail
        elif head.startswith(b"\x89PNG"):
            kind, whole = "PNG", b"IEND" in tail
            size, sideways = _pillow_header(kind, file)
        elif head.startswith(b"\xff\xd8\xff"):
            kind, whole = "JPEG", b"\xff\xd9" in tail
            size, sideways = _pillow_header(kind, file)
        elif head.startswith(b"%PDF"):
            raise TurnmeterError("a PDF, which `turnmeter image` prices and turnmeter.pdf_pages renders")
        else:
            raise TurnmeterError("not a PNG, JPEG, GIF or WebP image" if head else "the file is empty")
    except (SyntaxError, ValueError, OSError, EOFError, struct.error):
        raise TurnmeterError("damaged: its header gives no size") from None
    width, height = checked_size(*size)
    return Picture(
        name, *((height, width) if sideways else (width, height)), kind, length, sideways, not whole
    )


def _pillow_header(kind: str, file: IO[bytes]) -> tuple[Size, bool]:
    """The plugins are used directly, as `Image.open` refuses a huge image and `getexif` decodes a PNG."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    with warnings.catch_warnings(action="ignore"):  # about damaged metadata
        image = PngImagePlugin.PngImageFile(file) if kind == "PNG" else JpegImagePlugin.JpegImageFile(file)
        tags = Image.Exif()
        with suppress(SyntaxError, ValueError, struct.error):
            tags.load(image.info.get("exif", b""))
        return image.size, tags.get(_ORIENTATION) in _SIDEWAYS


def _webp_size(head: bytes) -> Size:
    """RFC 9649 has three layouts: lossy, lossless and extended."""
    match head[12:16]:
        case b"VP8 " if head[23:26] == b"\x9d\x01\x2a":
            width, height = struct.unpack_from("<HH", head, 26)
            return width & 0x3FFF, height & 0x3FFF
        case b"VP8L" if head[20:21] == b"\x2f":
            (bits,) = struct.unpack_from("<I", head, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X" if len(head) >= 30:
            return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    raise ValueError
