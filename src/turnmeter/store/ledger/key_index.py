"""Finds the threads that may have a key, so that a small sync of a large ledger need not read all keys.

The index is rebuilt now and then, and threads that were added since are simply all candidates. It may name
threads that are gone, and it can be dropped at any time.
"""

import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Final

from turnmeter.store.ledger.packing import pack_keys, unpack_keys
from turnmeter.store.ledger.rows import read_row, read_rows, write_row

MOST_UNINDEXED_KEYS: Final = 500_000  # those of about 1.5 GB of logs

_MOST_KEYS_LOOKED_UP: Final = 100_000  # beyond this, reading all keys is as fast
# A key's first bits choose its bucket. There, 8 bytes hold its last bits above a thread's number.
_BUCKET_BITS: Final = 12
_NUMBER_BYTES: Final = 3
_KEY_BYTES: Final = 8 - _NUMBER_BYTES
_KEY_MASK: Final = (1 << 8 * _KEY_BYTES) - 1


def last_indexed(database: sqlite3.Connection) -> int:
    """The highest number of a thread in the index. 0 if there is none, or it cannot be read."""
    with suppress(sqlite3.DatabaseError):
        return int(read_row(database, "key_index", 0)[1])
    return 0


def candidates(database: sqlite3.Connection, keys: Collection[int]) -> list[int]:
    """The numbers of all threads that have one of the keys, among those of some that do not."""
    last = last_indexed(database) if len(keys) <= _MOST_KEYS_LOOKED_UP else 0
    try:
        found = set(_look_up(database, keys)) if last else set()
    except sqlite3.DatabaseError:
        database.execute("DROP TABLE key_index")
        last, found = 0, set()
    present = "SELECT thread FROM keys WHERE thread = ?"
    indexed = [number for number in sorted(found) if database.execute(present, (number,)).fetchall()]
    later = database.execute("SELECT thread FROM keys WHERE thread > ?", (last,))
    return indexed + [number for (number,) in later]


def _look_up(database: sqlite3.Connection, keys: Collection[int]) -> Iterator[int]:
    by_bucket: defaultdict[int, list[int]] = defaultdict(list)
    for key in keys:
        by_bucket[key >> 64 - _BUCKET_BITS].append(key)
    for bucket, wanted in by_bucket.items():
        entries: bytes = read_row(database, "key_index", bucket)[2]
        for key in wanted:
            end = (key & _KEY_MASK).to_bytes(_KEY_BYTES, "little")
            at = -1
            while (at := entries.find(end, at + 1)) >= 0:
                if at % 8 == _NUMBER_BYTES:
                    yield int.from_bytes(entries[at - _NUMBER_BYTES : at], "little")


def refresh_index(database: sqlite3.Connection) -> None:
    """Rebuilds it if too many keys were added since the last time."""
    query = "SELECT total(length(body)) / 8, max(thread) FROM keys WHERE thread > ?"
    unindexed, last = database.execute(query, (last_indexed(database),)).fetchone()
    if unindexed <= MOST_UNINDEXED_KEYS or last >> 8 * _NUMBER_BYTES:
        return
    buckets = [array("Q") for _ in range(1 << _BUCKET_BITS)]
    for number, packed in read_rows(database, "keys"):
        for key in unpack_keys(packed):
            buckets[key >> 64 - _BUCKET_BITS].append((key & _KEY_MASK) << 8 * _NUMBER_BYTES | number)
    database.execute("DROP TABLE IF EXISTS key_index")
    database.execute("CREATE TABLE key_index (bucket INTEGER PRIMARY KEY, last_thread, entries, checksum)")
    for bucket, entries in enumerate(buckets):
        write_row(database, "key_index", bucket, last, pack_keys(entries))
