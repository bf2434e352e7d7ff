"""Keeps the results of analyses, one file for each batch of threads. Deleting them costs only time."""

import os
import pickle
import time
from contextlib import suppress
from datetime import tzinfo
from functools import partial
from types import FunctionType
from typing import Any, Final

from msgspec import msgpack
from xxhash import xxh3_64_digest, xxh3_128_hexdigest

from turnmeter.query.memo import Memo
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import home, private_folder, write_atomically
from turnmeter.version import code_stamp

FOLDER: Final = "cache"
MAX_BYTES: Final = 1 << 30
MAX_IDLE_SECONDS: Final = 14 * 86400
_PRUNE_EVERY_SECONDS: Final = 600
_CHECKSUM_BYTES: Final = 8


def _identity(value: object) -> object:
    """What stands in a key for a value that MessagePack cannot encode."""
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, FunctionType) and "<" not in value.__qualname__:  # not a lambda or a closure
        return value.__module__, value.__qualname__
    if isinstance(value, Prices):
        return value.stamp
    if isinstance(value, Memo):
        return None
    if isinstance(value, tzinfo):
        return repr(value)
    raise NotImplementedError(f"a cached analysis cannot depend on {value!r}")


_encode: Final = msgpack.Encoder(enc_hook=_identity, order="deterministic").encode


def key_of(*inputs: object) -> str:
    return xxh3_128_hexdigest(_encode(inputs))


def surroundings() -> object:
    """What any result may depend on beside its arguments: the code, and the machine's time zone."""
    zone = os.environ.get("TZ"), time.tzname, time.timezone, os.path.realpath("/etc/localtime")
    return code_stamp(), zone


def pack(result: object) -> bytes:
    return pickle.dumps(result, pickle.HIGHEST_PROTOCOL)


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)


class ResultCache:
    """A folder that only its owner can enter. A full or read-only disk, or a damaged file, is a miss."""

    def __init__(self) -> None:
        self._folder = home() / FOLDER

    def has(self, key: str) -> bool:
        return os.path.exists(f"{self._folder}/{key}")

    def get(self, key: str) -> bytes | None:
        with suppress(OSError), open(f"{self._folder}/{key}", "rb") as file:
            checksum = file.read(_CHECKSUM_BYTES)
            packed = file.read()
            if checksum == _checksum(key, packed):
                with suppress(OSError):
                    os.utime(file.name)
                return packed
        return None

    def put(self, key: str, packed: bytes) -> None:
        with suppress(OSError):
            write_atomically(private_folder(FOLDER) / key, _checksum(key, packed) + packed, durable=False)

    def prune(self) -> None:
        """Now and then, deletes results that have long been unused, and the oldest beyond the size limit."""
        marker, now = self._folder / ".pruned", time.time()
        with suppress(OSError):
            if marker.exists() and now - marker.stat().st_mtime < _PRUNE_EVERY_SECONDS:
                return
            marker.touch()
            files = [(entry.stat(), entry.path) for entry in os.scandir(self._folder)]
            size = 0
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                size += status.st_size
                if size > MAX_BYTES or now - status.st_mtime > MAX_IDLE_SECONDS:
                    os.unlink(path)


def _checksum(key: str, packed: bytes) -> bytes:
    return xxh3_64_digest(packed, seed=int(key[:16], 16))
