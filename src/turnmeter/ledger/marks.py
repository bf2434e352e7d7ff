"""Keeps the user's marks. They stand apart from the threads, so no sync touches them."""

import sqlite3

from msgspec import msgpack

from turnmeter.analysis.marks import Mark


def load_marks(database: sqlite3.Connection) -> list[Mark]:
    rows = database.execute("SELECT body FROM marks ORDER BY id")
    return [msgpack.decode(body, type=Mark) for (body,) in rows]


def save_marks(database: sqlite3.Connection, marks: list[Mark]) -> None:
    """Replaces them all. Call it in the transaction that loaded them."""
    database.execute("DELETE FROM marks")
    database.executemany("INSERT INTO marks (body) VALUES (?)", [(msgpack.encode(mark),) for mark in marks])
