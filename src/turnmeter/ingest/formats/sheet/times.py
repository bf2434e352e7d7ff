"""Dates and times in any locale. `03/04/2026` is settled by the column's other dates, or not at all."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Final
from unicodedata import normalize

from turnmeter.ingest.formats.sheet.grid import NUMBER
from turnmeter.ingest.formats.sheet.numbers import Ambiguous

_YEAR_LAST: Final = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_YEAR_FIRST: Final = re.compile(r"(\d{4})[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)[.日일]?")
_OTHER_CLOCK: Final = re.compile(r"(?<=\d )(\d\d?)[.h](\d\d)(?: Uhr)?$")
_ZONE_BEFORE_OFFSET: Final = re.compile(r"(?:GMT|UTC) ?(?=[-+]\d)")  # dateutil would turn the sign round
_PLAIN_NUMBER: Final = re.compile(r"\d+(?:[.,]\d+)?")
_SERIAL_START: Final = datetime(1899, 12, 30)
_UNLIKE_DAYS: Final = datetime(2000, 1, 1), datetime(2004, 3, 3)
_YEARS: Final = range(2015, 2100)
_NOON: Final = 12  # a bare date keeps its day in most other time zones


def day_comes_first(texts: Iterable[str]) -> bool | None:
    orders = set()
    for text in texts:
        if found := _YEAR_LAST.match(text):
            if int(found[1]) > 12 or found[2] == ".":
                orders.add(True)
            if int(found[3]) > 12:
                orders.add(False)
    return orders.pop() if len(orders) == 1 else None


def has_clock(text: str) -> bool:
    """Whether a time is exact enough to tell one call from another."""
    return (":" in text and not text.endswith(" 00:00:00")) or bool(
        re.fullmatch(r"\0?(\d{10,}|\d+[.,]\d+)", text)
    )


def moment(text: str, day_first: bool | None, utc: bool) -> float:
    """Seconds since the epoch. A time that names no zone is local, unless `utc`."""
    text = normalize("NFKC", text).removeprefix(NUMBER)
    text = _ZONE_BEFORE_OFFSET.sub("", _OTHER_CLOCK.sub(r"\1:\2", text))
    try:
        when = _from_number(text) if _PLAIN_NUMBER.fullmatch(text) else _from_text(text, day_first)
        if when.year not in _YEARS:
            raise ValueError
    except (ValueError, OverflowError, OSError):
        raise ValueError("is not a date such as 2026-07-14 09:30") from None
    if when.tzinfo is None and not has_clock(text):
        when = when.replace(hour=_NOON)
    return (when.replace(tzinfo=UTC) if utc and when.tzinfo is None else when).timestamp()


def _from_number(text: str) -> datetime:
    value = float(text.replace(",", "."))
    if value > 1e9:
        return datetime.fromtimestamp(value / 1000 if value > 1e12 else value, UTC)
    if value > 1e7:
        return datetime.strptime(text, "%Y%m%d")
    return _SERIAL_START + timedelta(milliseconds=round(value * 86_400_000))


def _from_text(text: str, day_first: bool | None) -> datetime:
    if found := _YEAR_FIRST.match(text):
        text = f"{found[1]}-{found[2]:0>2}-{found[3]:0>2}{text[found.end() :]}"
    elif found := _YEAR_LAST.match(text):
        first, second = int(found[1]), int(found[3])
        if max(first, second) > 12:
            day_first = first > 12
        elif day_first is None and first != second:
            raise Ambiguous(f"{found[0]} may have the day or the month first; write dates like 2026-07-14")
        day, month = (first, second) if day_first else (second, first)
        text = f"{found[4] if found[4][2:] else '20' + found[4]}-{month:02}-{day:02}{text[found.end() :]}"
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil.parser import parse

        when, other = (parse(text, default=day, tzinfos=_zone) for day in _UNLIKE_DAYS)
        if when != other:  # a part of the date was missing
            raise
        return when


def _zone(name: str | None, offset: int | None) -> tzinfo | int | None:
    if name and offset is None:
        raise Ambiguous(f"{name} may name several time zones; give an offset such as +02:00")
    return offset
