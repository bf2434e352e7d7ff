"""Reads and writes one stored thread, which has a row in each of four tables."""

from sqlite3 import Connection
from typing import NamedTuple

from turnmeter.model.thread import Thread
from turnmeter.store.ledger.packing import Packed, pack, unpack, unpack_keys
from turnmeter.store.ledger.rows import read_row, read_rows, write_row


class ThreadRow(NamedTuple):
    number: int
    file: int
    retired: int  # 1 if its file no longer shows all that it holds
    digest: int
    head: bytes
    tallies: bytes


def thread_row(database: Connection, number: int) -> ThreadRow:
    return ThreadRow(*read_row(database, "threads", number))


def all_thread_rows(database: Connection) -> list[ThreadRow]:
    return [ThreadRow(*row) for row in read_rows(database, "threads")]


def rows_of_file(database: Connection, file: int) -> list[ThreadRow]:
    numbers = database.execute("SELECT id FROM threads WHERE file = ?", (file,)).fetchall()
    return [thread_row(database, number) for (number,) in numbers]


def load_thread(database: Connection, row: ThreadRow, blocks: bool = True) -> Thread:
    calls = read_row(database, "calls", row.number)[1]
    return unpack(row.head, calls, read_row(database, "blocks", row.number)[1] if blocks else None)


def load_keys(database: Connection, number: int) -> tuple[int, ...]:
    return unpack_keys(read_row(database, "keys", number)[1])


def write_thread(database: Connection, number: int, file: int, retired: int, packed: Packed) -> None:
    write_row(database, "threads", number, file, int(retired), packed.digest, packed.head, packed.tallies)
    write_row(database, "keys", number, packed.keys)
    write_row(database, "calls", number, packed.calls)
    write_row(database, "blocks", number, packed.blocks)


def update_thread(database: Connection, row: ThreadRow, thread: Thread) -> None:
    write_thread(database, row.number, row.file, row.retired, pack(thread))


def update_calls(database: Connection, row: ThreadRow, thread: Thread) -> None:
    """For a thread that was loaded without its blocks, and whose keys are as they were."""
    packed = pack(thread)._replace(blocks=read_row(database, "blocks", row.number)[1])
    write_row(
        database, "threads", row.number, row.file, row.retired, packed.digest, packed.head, packed.tallies
    )
    write_row(database, "calls", row.number, packed.calls)


def retire_thread(database: Connection, row: ThreadRow) -> None:
    write_row(database, "threads", *row._replace(retired=1))


def delete_thread(database: Connection, number: int) -> None:
    database.execute("DELETE FROM threads WHERE id = ?", (number,))
    for table in ("keys", "calls", "blocks"):
        database.execute(f"DELETE FROM {table} WHERE thread = ?", (number,))
