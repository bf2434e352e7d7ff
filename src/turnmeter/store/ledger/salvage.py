"""Finds the intact rows in a damaged ledger by reading its pages one by one.

SQLite reaches a row only through the schema and the pages above it, so one lost page can hide thousands
of sound rows from it. The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from turnmeter.store.ledger.rows import Row, is_intact
from turnmeter.store.ledger.schema import PAGE_BYTES

_TABLE_LEAF: Final = b"\x0d"
_LEAF_HEADER_BYTES: Final = 8
_FIRST_FREE_LIST_AT: Final = 32
_MOST_IN_LEAF: Final = PAGE_BYTES - 35  # bytes of one row; the rest goes to a chain of overflow pages
_LEAST_IN_LEAF: Final = (PAGE_BYTES - 12) * 32 // 255 - 23
_OVERFLOW_BYTES: Final = PAGE_BYTES - 4
_INTEGER_BYTES: Final = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
_CONSTANTS: Final = {8: 0, 9: 1}
_GARBLED: Final = (LookupError, ValueError, struct.error)


def intact_rows(content: bytes) -> Iterator[Row]:
    """The rows of all tables whose checksums are right, without those checksums."""
    pages = _Pages(content)
    free = pages.free()
    for number in range(2, pages.count + 1):
        page = pages[number]
        if page.startswith(_TABLE_LEAF) and number not in free:
            yield from _rows_in(page, pages)


class _Pages:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self.count = -(-len(content) // PAGE_BYTES)

    def __getitem__(self, number: int) -> bytes:
        """Pages count from 1."""
        if not 1 <= number <= self.count:
            raise IndexError(number)
        return self._content[(number - 1) * PAGE_BYTES : number * PAGE_BYTES]

    def free(self) -> set[int]:
        """The pages that are not in use, and may still hold deleted rows."""
        lists: set[int] = set()
        listed: set[int] = set()
        with suppress(*_GARBLED):
            (number,) = struct.unpack_from(">I", self[1], _FIRST_FREE_LIST_AT)
            while number and number not in lists:
                lists.add(number)
                page = self[number]
                number, count = struct.unpack_from(">II", page)
                listed.update(struct.unpack_from(f">{count}I", page, 8))
        return listed


def _rows_in(page: bytes, pages: _Pages) -> Iterator[Row]:
    for cell in range(min(int.from_bytes(page[3:5]), PAGE_BYTES // 4)):
        with suppress(*_GARBLED):
            (at,) = struct.unpack_from(">H", page, _LEAF_HEADER_BYTES + 2 * cell)
            size, at = _varint(page, at)
            rowid, at = _varint(page, at)
            row = tuple(_values(_record(page, at, size, pages), rowid))
            if is_intact(row):
                yield row[:-1]


def _record(page: bytes, at: int, size: int, pages: _Pages) -> bytes:
    if size <= _MOST_IN_LEAF:
        return page[at : at + size]
    if size > pages.count * PAGE_BYTES:
        raise ValueError(size)
    local = _LEAST_IN_LEAF + (size - _LEAST_IN_LEAF) % _OVERFLOW_BYTES
    if local > _MOST_IN_LEAF:
        local = _LEAST_IN_LEAF
    record = bytearray(page[at : at + local])
    (number,) = struct.unpack_from(">I", page, at + local)
    while len(record) < size:
        overflow = pages[number]
        (number,) = struct.unpack_from(">I", overflow)
        record += overflow[4:].ljust(_OVERFLOW_BYTES)
    return bytes(record[:size])


def _values(record: bytes, rowid: int) -> Iterator[object]:
    """The ledger has no fractions, and a null only where a column stands for the rowid."""
    header_bytes, in_header = _varint(record, 0)
    at = header_bytes
    while in_header < header_bytes:
        kind, in_header = _varint(record, in_header)
        size = (kind - 12) // 2 if kind >= 12 else _INTEGER_BYTES.get(kind, 0)
        data = record[at : at + size]
        at += size
        if kind >= 12:
            yield data.decode() if kind % 2 else data
        elif size:
            yield int.from_bytes(data, signed=True)
        else:
            yield _CONSTANTS[kind] if kind else rowid


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that starts here, and where it ends."""
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9
