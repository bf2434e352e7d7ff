"""A compressed or UTF-16 file as a stream of plain bytes."""

import codecs
import io
from collections.abc import Callable, Generator, Iterator
from functools import partial
from importlib import import_module
from typing import IO, Any, Final

from turnmeter.errors import TurnmeterError

MAX_EXPANSION: Final = 1000  # logs compress about tenfold, and traffic with its repeats a few hundredfold
ALWAYS_UNPACKED_BYTES: Final = 16 << 20

_PIECE_BYTES: Final = 1 << 16
_ZSTANDARD_PIECE_BYTES: Final = 1 << 10  # its output cannot be limited, and may be 30,000 times its input
_CODECS: Final = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstandard",
    b"\xfd7zXZ": "lzma",
    b"BZh": "bz2",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",  # what Windows PowerShell redirects into
    codecs.BOM_UTF16_BE: "utf-16",
}


def codec_of(head: bytes) -> str:
    """Empty for a plain file."""
    return next((name for magic, name in _CODECS.items() if head.startswith(magic)), "")


def unpacked(path: str, codec: str, damaged: Callable[[], None]) -> IO[bytes]:
    """The stream ends where the file is cut short or damaged, and `damaged` is then called."""
    return io.BufferedReader(_Stream(_within_limits(path, codec, damaged)), _PIECE_BYTES)


def _within_limits(path: str, codec: str, damaged: Callable[[], None]) -> Generator[bytes, None, None]:
    size = 0
    with open(path, "rb") as file:
        try:
            for piece in _pieces(file, codec):
                if (size := size + len(piece)) > ALWAYS_UNPACKED_BYTES + file.tell() * MAX_EXPANSION:
                    raise TurnmeterError(f"it expands more than {MAX_EXPANSION} times; decompress it first")
                yield piece
        except (TurnmeterError, ImportError):
            raise
        except Exception:  # each library has errors of its own
            damaged()


def _pieces(file: IO[bytes], codec: str) -> Iterator[bytes]:
    if codec.startswith("utf"):
        return map(
            str.encode, codecs.iterdecode(iter(partial(file.read, _PIECE_BYTES), b""), codec, "replace")
        )
    if codec == "zstandard":
        return _zstandard_pieces(file)
    return iter(partial(import_module(codec).open(file).read1, _PIECE_BYTES), b"")


def _zstandard_pieces(file: IO[bytes]) -> Iterator[bytes]:
    """Frame by frame, since the library's own reader takes a frame that is cut short for a whole one."""
    from zstandard import ZstdDecompressor

    decompressor, data = ZstdDecompressor(), b""
    while data := data or file.read(_ZSTANDARD_PIECE_BYTES):
        frame = decompressor.decompressobj()
        yield frame.decompress(data)
        while not frame.eof:
            if not (data := file.read(_ZSTANDARD_PIECE_BYTES)):
                raise EOFError
            yield frame.decompress(data)
        data = frame.unused_data


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Generator[bytes, None, None]) -> None:
        self._pieces = pieces
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._piece.readinto(buffer)):
            self._piece = io.BytesIO(next(filter(None, self._pieces), b""))
            size = self._piece.readinto(buffer)
        return size

    def close(self) -> None:
        self._pieces.close()
        super().close()
