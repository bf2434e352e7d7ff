"""The pushed format, which docs/teams.md describes. A push is one file that never changes; a row is a thread.

    DEST/v1/key=<the team key's id>/pusher=<label>/<time>-<hash of the file>.turnmeter.parquet

Columns are named after the model's fields. One may be added; any other change needs a new version.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final

import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_hexdigest

from turnmeter.engine.tallies import tallies_of
from turnmeter.errors import TurnmeterError
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Flag, Record, Thread
from turnmeter.store.team import SUFFIX, objects
from turnmeter.store.team.columns import to_arrow

FORMAT_VERSION: Final = 1

_FORMAT: Final = b"turnmeter.format"
_KEY: Final = b"turnmeter.key"
_CHECKED: Final = b"turnmeter.targets_checked"


class Summary(Record):
    """The columns beside a thread's own, from which a reader settles copies and reports."""

    row_id: int
    withdrawn: bool  # this row holds nothing, and cancels the one with its row_id
    digest: int  # equal for equal threads, whoever pushed them
    tallies: list[Tally] = []
    keys: list[int] = []  # of the calls that are not copies


def summary_of(thread: Thread, digest: int) -> Summary:
    row_id = int.from_bytes(os.urandom(8)) >> 1
    return Summary(row_id, False, digest, tallies_of(thread.calls), list(billed_keys(thread)))


def billed_keys(thread: Thread) -> set[int]:
    return {key for call in thread.calls if not call.flags & Flag.COPY for key in call.keys + call.seeks}


def batch_of(rows: Sequence[tuple[Summary, Thread]]) -> pa.RecordBatch:
    try:
        parts = to_arrow([row[0] for row in rows], Summary), to_arrow([row[1] for row in rows], Thread)
    except OverflowError:
        raise TurnmeterError("a thread holds a number too large for Parquet; nothing was pushed") from None
    names = [field.name for part in parts for field in part.type]
    return pa.record_batch([column for part in parts for column in part.flatten()], names)


SCHEMA: Final = batch_of([]).schema


def keys_folder(place: str) -> str:
    return f"{place}/v{FORMAT_VERSION}"


def pusher_folder(place: str, key_id: str, user: str) -> str:
    return f"{keys_folder(place)}/key={key_id}/pusher={user}"


def file_of(batches: Iterable[pa.RecordBatch], key_id: str) -> tuple[str, bytes]:
    """A name and its content."""
    sink = pa.BufferOutputStream()
    # Most of the bytes are hashes, which a dictionary only makes larger and slower to read.
    options = {"use_dictionary": False, "write_statistics": False, "store_schema": False}
    with pq.ParquetWriter(sink, SCHEMA, compression="zstd", **options) as file:
        file.add_key_value_metadata({_FORMAT: str(FORMAT_VERSION), _KEY: key_id, _CHECKED: "1"})
        for batch in batches:
            file.write_batch(batch)
    content = sink.getvalue().to_pybytes()
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{xxh3_64_hexdigest(content)}{SUFFIX}", content


def may_hold_secrets(file: pq.ParquetFile) -> bool:
    """Whether it was pushed from a ledger of format 1, which kept tools' arguments as they came."""
    return _CHECKED not in file.metadata.metadata


def time_of(address: str) -> str:
    """When a file was pushed, in a form that sorts."""
    return address.rpartition("/")[2].partition("-")[0]


@contextmanager
def opened(address: str) -> Iterator[tuple[pq.ParquetFile, str]]:
    """The file, whole and of a known version, and the id of the key that it was pushed with."""
    content = objects.read(address)
    damaged = TurnmeterError(f"{address} is damaged or was renamed; restore it, or delete it and push again")
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        labels = file.metadata.metadata or {}
        version = int(labels.get(_FORMAT, 0))
    except (pa.ArrowException, OSError, ValueError):
        raise damaged from None
    if version > FORMAT_VERSION:
        raise TurnmeterError(
            f"{address} has format {version}, which is newer than {FORMAT_VERSION}; upgrade turnmeter"
        )
    if _KEY not in labels or not address.endswith(xxh3_64_hexdigest(content) + SUFFIX):
        raise damaged
    try:
        yield file, labels[_KEY].decode()
    except pa.ArrowException:
        raise damaged from None
