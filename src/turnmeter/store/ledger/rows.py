"""Rows that end in a checksum. SQLite keeps none, so a flipped bit would otherwise become a wrong figure."""

import sqlite3
from typing import Any, Final, TypeAlias

from msgspec import msgpack
from xxhash import xxh3_64_intdigest

Row: TypeAlias = tuple[Any, ...]

_encode: Final = msgpack.Encoder().encode


def write_row(database: sqlite3.Connection, table: str, *values: object) -> None:
    """Replaces any row with the same key."""
    database.execute(f"REPLACE INTO {table} VALUES ({'?, ' * len(values)}?)", (*values, _checksum(values)))


def read_rows(database: sqlite3.Connection, table: str) -> list[Row]:
    """All rows of a table, in order."""
    check_structure(database, table)  # a damaged page can hide rows
    return [_verified(table, row) for row in database.execute(f"SELECT * FROM {table} ORDER BY rowid")]


def read_row(database: sqlite3.Connection, table: str, number: int) -> Row:
    """The row with this number, which must exist."""
    return _verified(table, database.execute(f"SELECT * FROM {table} WHERE rowid = ?", (number,)).fetchone())


def check_structure(database: sqlite3.Connection, table: str = "") -> None:
    """Checks the pages of one table, or else all pages and indexes."""
    pragma = f"quick_check({table})" if table else "integrity_check(1)"
    if database.execute(f"PRAGMA {pragma}").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("its pages do not fit together")


def is_intact(row: Row) -> bool:
    """Whether a row's last value is the checksum of the others."""
    return bool(row[-1] == _checksum(row[:-1]))


def _verified(table: str, row: Row | None) -> Row:
    if row is None or not is_intact(row):
        raise sqlite3.DatabaseError(f"a row of {table} is missing or altered")
    return row[:-1]


def _checksum(values: Row) -> int:
    return xxh3_64_intdigest(_encode(values)) >> 1
