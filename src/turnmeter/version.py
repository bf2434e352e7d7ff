"""Identifies the running code, so that nothing computed by other code is reused."""

import os
from collections.abc import Iterator
from functools import cache

from xxhash import xxh3_64_hexdigest


@cache
def code_stamp() -> str:
    """A hash of the source files' sizes and times. A version number would miss an edited checkout."""
    return xxh3_64_hexdigest(os.fsencode("".join(sorted(_file_stamps(os.path.dirname(__file__))))))


def _file_stamps(folder: str) -> Iterator[str]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            status = entry.stat()
            yield f"{entry.path} {status.st_size} {status.st_mtime_ns}"
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _file_stamps(entry.path)
