"""Rows that wait on disk, for listings with one row for each of millions of calls."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from weakref import finalize

from msgspec import msgpack

from turnmeter.errors import TurnmeterError


class DiskRows:
    """Rows in a scratch file. They come back sorted by the number given with each, and then as they came."""

    def __init__(self, placed_rows: Iterable[tuple[float, Mapping[str, Any]]]) -> None:
        self._database = sqlite3.connect("")  # a private file, gone when it is closed
        finalize(self, self._database.close)
        shapes: dict[tuple[str, ...], int] = {}
        stored = (
            (place, shapes.setdefault(tuple(row), len(shapes)), msgpack.encode(list(row.values())))
            for place, row in placed_rows
        )
        try:
            self._database.execute("CREATE TABLE rows (place, shape, cells)")
            self._count = self._database.executemany("INSERT INTO rows VALUES (?, ?, ?)", stored).rowcount
            self._database.execute("CREATE INDEX in_order ON rows (place)")
        except sqlite3.OperationalError as error:
            raise TurnmeterError(f"the rows' scratch file: {error}; TMPDIR chooses its folder") from error
        self._shapes = list(shapes)
        self.names = list({name: None for shape in shapes for name in shape})

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """A cell that only other rows have is empty."""
        blank = dict.fromkeys(self.names, "")
        for shape, cells in self._database.execute("SELECT shape, cells FROM rows ORDER BY place, rowid"):
            row = blank.copy()
            row.update(zip(self._shapes[shape], msgpack.decode(cells), strict=True))
            yield row
