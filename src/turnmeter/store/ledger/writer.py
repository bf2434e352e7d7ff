"""Adds and removes threads within one transaction, and then sees to it that each call counts once."""

from collections.abc import Iterable
from sqlite3 import Connection

from turnmeter.engine.duplicates import deduplicate, priority
from turnmeter.model.thread import Flag, Thread
from turnmeter.store.ledger.key_index import candidates, last_indexed, refresh_index
from turnmeter.store.ledger.packing import Packed, pack, unpack_keys
from turnmeter.store.ledger.thread_rows import (
    ThreadRow,
    delete_thread,
    load_keys,
    load_thread,
    thread_row,
    update_calls,
    write_thread,
)


class Writer:
    """It notes which keys turn up twice, since only the threads that have those can hold copies."""

    def __init__(self, database: Connection) -> None:
        self.database = database
        (highest,) = database.execute("SELECT ifnull(max(id), 0) FROM threads").fetchone()
        self._last_number: int = max(highest, last_indexed(database))  # an indexed number is never used again
        self._written: set[int] = set()
        self._new_keys: set[int] = set()
        self._repeated_keys: set[int] = set()
        self._removed_keys: set[int] = set()

    def add(self, file: int, packed: Packed, retired: bool = False) -> None:
        self.write(self._last_number + 1, file, retired, packed)

    def write(self, number: int, file: int, retired: int, packed: Packed) -> None:
        """Stores a thread under a number that is not in use."""
        write_thread(self.database, number, file, retired, packed)
        self._last_number = max(self._last_number, number)
        self._written.add(number)
        keys = unpack_keys(packed.keys)
        self._repeated_keys.update(self._new_keys.intersection(keys))
        self._new_keys.update(keys)

    def update(self, row: ThreadRow, thread: Thread) -> None:
        """The thread may have lost calls, but not gained any."""
        self._removed_keys.update(load_keys(self.database, row.number))
        write_thread(self.database, row.number, row.file, row.retired, pack(thread))

    def remove(self, row: ThreadRow) -> None:
        self._removed_keys.update(load_keys(self.database, row.number))
        delete_thread(self.database, row.number)

    def finish(self) -> None:
        """Decides afresh which calls are copies, wherever a key was added or removed."""
        keys, numbers = self._in_question()
        threads: dict[int, Thread] = {}
        while numbers:
            for number in set(numbers) - threads.keys():
                threads[number] = load_thread(self.database, thread_row(self.database, number), blocks=False)
            # A copy's owner may be known by another of its keys, and so be in a thread that is not here yet.
            further = _sought_by_copies(threads.values(), keys) - keys
            keys |= further
            numbers = self._having(further)
        ranks = priority(threads)
        numbers = sorted(threads, key=lambda number: (ranks[number], -self._bytes_of_blocks(number), -number))
        for index in deduplicate([threads[number] for number in numbers], keys):
            update_calls(self.database, thread_row(self.database, numbers[index]), threads[numbers[index]])
        refresh_index(self.database)

    def _in_question(self) -> tuple[set[int], list[int]]:
        """The keys whose owner may have changed, and the numbers of the threads that have them."""
        changed, questioned = self._new_keys, self._repeated_keys
        changed.update(self._removed_keys)
        if not changed:
            return set(), []
        older, written = [], []
        for number in candidates(self.database, changed):
            if number in self._written:
                written.append(number)
            elif met := changed.intersection(load_keys(self.database, number)):
                questioned.update(met)
                older.append(number)
        if not questioned:
            return set(), []
        newer = [number for number in written if not questioned.isdisjoint(load_keys(self.database, number))]
        return questioned, older + newer

    def _having(self, keys: set[int]) -> list[int]:
        numbers = candidates(self.database, keys) if keys else []
        return [number for number in numbers if not keys.isdisjoint(load_keys(self.database, number))]

    def _bytes_of_blocks(self, number: int) -> int:
        query = "SELECT ifnull(max(length(body)), 0) FROM blocks WHERE thread = ?"
        return int(self.database.execute(query, (number,)).fetchone()[0])


def _sought_by_copies(threads: Iterable[Thread], keys: set[int]) -> set[int]:
    """All that is sought by the copies that have one of the keys."""
    sought: set[int] = set()
    for thread in threads:
        for call in thread.calls:
            if call.flags & Flag.COPY and not (keys.isdisjoint(call.keys) and keys.isdisjoint(call.seeks)):
                sought.update(call.seeks)
    return sought
