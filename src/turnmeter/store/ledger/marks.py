"""Keeps the user's marks. They stand apart from the threads, so no sync touches them."""

import sqlite3

from msgspec import msgpack

from turnmeter.query.marks import Mark
from turnmeter.store.ledger.rows import read_rows, write_row


def load_marks(database: sqlite3.Connection) -> list[Mark]:
    return [msgpack.decode(body, type=Mark) for _, body in read_rows(database, "marks")]


def save_marks(database: sqlite3.Connection, marks: list[Mark]) -> None:
    """Replaces them all. Call it in the transaction that loaded them."""
    database.execute("DELETE FROM marks")
    for number, mark in enumerate(marks):
        write_row(database, "marks", number, msgpack.encode(mark))
