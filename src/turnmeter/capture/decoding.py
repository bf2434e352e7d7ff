"""Undoes a content encoding chunk by chunk, so that a stream that was cut gives what arrived."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Final, TypeAlias

Decoder: TypeAlias = Callable[[bytes], Iterable[bytes]]

_STEP_BYTES: Final = 1024  # zlib expands a thousand times at most


def decoder_for(encoding: str) -> Decoder | None:
    """None where there is nothing to undo. `encoding` is the header, which may list several."""
    names = [name.strip() for name in reversed(encoding.lower().split(","))]
    decoders = [_DECODERS[name]() for name in names if name in _DECODERS]

    def decode(chunk: bytes, remaining: list[Decoder] = decoders) -> Iterator[bytes]:
        for at in range(0, len(chunk), _STEP_BYTES):
            for piece in remaining[0](chunk[at : at + _STEP_BYTES]):
                yield from decode(piece, remaining[1:]) if len(remaining) > 1 else (piece,)

    return decode if decoders else None


class _Zlib:
    """Gzip, in one member or several, and deflate, with zlib's header or without."""

    def __init__(self) -> None:
        self._member: zlib._Decompress | None = None
        self._held = b""

    def __call__(self, chunk: bytes) -> Iterator[bytes]:
        data, self._held = self._held + chunk, b""
        while data:
            if not self._member or self._member.eof:
                if len(data := data.lstrip(b"\0") if self._member else data) < 2:  # members may be padded
                    self._held = data
                    return
                has_header = data[:2] == b"\x1f\x8b" or (
                    data[0] & 15 == 8 and int.from_bytes(data[:2]) % 31 == 0
                )
                self._member = zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)
            yield self._member.decompress(data)
            data = self._member.unused_data


def _zstandard() -> Decoder:
    reader = import_module("zstandard").ZstdDecompressor().decompressobj(read_across_frames=True)
    return lambda chunk: (reader.decompress(chunk),)


def _brotli() -> Decoder:
    reader = import_module("brotli").Decompressor()

    def decode(chunk: bytes) -> Iterator[bytes]:
        while piece := reader.process(chunk, output_buffer_limit=1 << 20):
            yield piece
            chunk = b""

    return decode


_DECODERS: Final[dict[str, Callable[[], Decoder]]] = {
    "gzip": _Zlib,
    "x-gzip": _Zlib,
    "deflate": _Zlib,
    "zstd": _zstandard,
    "br": _brotli,
}
