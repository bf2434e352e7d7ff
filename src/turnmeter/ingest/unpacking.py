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

_READ_BYTES: Final = 1 << 16
_ZSTANDARD_READ_BYTES: Final = 1 << 10  # its output cannot be limited, and may be 30,000 times its input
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
    return io.BufferedReader(_Stream(_within_limits(path, codec, damaged)), _READ_BYTES)


def _within_limits(path: str, codec: str, damaged: Callable[[], None]) -> Generator[bytes, None, None]:
    size = 0
    with open(path, "rb") as file:
        try:
            for chunk in _chunks(file, codec):
                if (size := size + len(chunk)) > ALWAYS_UNPACKED_BYTES + file.tell() * MAX_EXPANSION:
                    raise TurnmeterError(f"it expands more than {MAX_EXPANSION} times; decompress it first")
                yield chunk
        except (TurnmeterError, ImportError):
            raise
        except Exception:  # each library has errors of its own
            damaged()


def _chunks(file: IO[bytes], codec: str) -> Iterator[bytes]:
    if codec.startswith("utf"):
        return map(
            str.encode, codecs.iterdecode(iter(partial(file.read, _READ_BYTES), b""), codec, "replace")
        )
    if codec == "zstandard":
        return _zstandard_chunks(file)
    return iter(partial(import_module(codec).open(file).read1, _READ_BYTES), b"")


def _zstandard_chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Frame by frame, since the library's own reader takes a frame that is cut short for a whole one."""
    from zstandard import ZstdDecompressor

    decompressor, data = ZstdDecompressor(), b""
    while data := data or file.read(_ZSTANDARD_READ_BYTES):
        frame = decompressor.decompressobj()
        yield frame.decompress(data)
        while not frame.eof:
            if not (data := file.read(_ZSTANDARD_READ_BYTES)):
                raise EOFError
            yield frame.decompress(data)
        data = frame.unused_data


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Generator[bytes, None, None]) -> None:
        self._chunks = chunks
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self._chunk.readinto(buffer)):
            self._chunk = io.BytesIO(next(filter(None, self._chunks), b""))
            size = self._chunk.readinto(buffer)
        return size

    def close(self) -> None:
        self._chunks.close()
        super().close()
