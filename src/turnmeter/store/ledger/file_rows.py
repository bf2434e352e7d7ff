"""What the ledger remembers of each file that it has read."""

import os
from sqlite3 import Connection
from typing import Final, NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from turnmeter.ingest.discovery import Found, full_stamp
from turnmeter.ingest.formats import Source
from turnmeter.store.ledger.rows import read_row, read_rows, write_row

_END_BYTES: Final = 4096
_STALE: Final = " stale"


class FileRow(NamedTuple):
    id: int
    path: bytes  # empty if nothing of the file is stored
    source: str
    stamp: str
    size: int
    skipped: int
    problems: bytes
    version: int = 1  # of the reader
    ends: int = 0  # see `hash_of_ends`; 0 is unknown

    def is_untouched(self, found: Found) -> bool:
        return self.stamp.startswith(f"{found.stamp} ")

    def stale(self) -> "FileRow":
        """The same row, but such that the next sync reads the file again."""
        return self._replace(stamp=self.stamp.removesuffix(_STALE) + _STALE)


def file_id(path: str) -> int:
    return xxh3_64_intdigest(os.fsencode(path)) >> 1


def file_row(database: Connection, file: int) -> FileRow | None:
    is_known = database.execute("SELECT 1 FROM files WHERE id = ?", (file,)).fetchall()
    return FileRow(*read_row(database, "files", file)) if is_known else None


def file_rows(database: Connection) -> list[FileRow]:
    return [FileRow(*row) for row in read_rows(database, "files")]


def save_file_row(database: Connection, row: FileRow) -> None:
    write_row(database, "files", *row)


def hash_of_ends(found: Found, source: Source, size: int) -> int:
    """A hash of both ends of the file's first `size` bytes, and of its companions' stamps.

    Appending to the file leaves it as it is, while cutting or rewriting the file changes it.
    """
    companions = full_stamp(found._replace(stamp=""), source._replace(version=0))
    digest, length = xxh3_64(companions.encode(errors="replace")), min(size, _END_BYTES)
    try:
        with open(found.path, "rb", buffering=0) as file:
            digest.update(file.read(length))
            file.seek(size - length)
            digest.update(file.read(length))
    except OSError:
        return 0
    return digest.intdigest() >> 1
