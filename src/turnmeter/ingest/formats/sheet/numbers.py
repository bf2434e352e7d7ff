"""Numbers in any locale. `1.250` is settled by the sheet's other numbers, or not at all."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Final
from unicodedata import normalize

from turnmeter.ingest.formats.sheet.columns import without_currency
from turnmeter.ingest.formats.sheet.grid import NUMBER

_SHAPE: Final = re.compile(r"(-?)([\d.,]*\d)(e[-+]?\d\d?)?([km]?)")
_PADDING: Final = re.compile(r"[\s'’_]|tok(?:ens?)?$")
_EITHER_WAY: Final = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_GROUPED: Final = re.compile(r"[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}")  # India groups by two
_SUFFIXES: Final = {"": 1, "k": 10**3, "m": 10**6}
_OTHER_MARK: Final = {".": ",", ",": "."}
_LARGEST: Final = 10**12


class Ambiguous(Exception):
    """A value with two readings. The message gives both, and the fix."""


def _parts(text: str) -> tuple[str, ...]:
    bare = _PADDING.sub("", without_currency(normalize("NFKC", text).lower()).strip())
    if not (found := _SHAPE.fullmatch(bare)):
        raise ValueError("is not a number")
    return found.groups("")


def _own_mark(digits: str) -> str:
    """The decimal mark that these digits prove, if any."""
    if _EITHER_WAY.fullmatch(digits):
        return ""
    if grouped := _GROUPED.fullmatch(digits):
        return _OTHER_MARK[grouped[1]]
    return digits.rstrip("0123456789")[-1:]


def decimal_mark(counts: Collection[str], amounts: Collection[str], separator: str) -> str:
    """The mark that a sheet's numbers agree on, by the best evidence that there is; or nothing."""
    whole, fractional = _digits(counts), _digits(amounts)
    proven = {_own_mark(digits) for digits, _ in whole + fractional} - {""}
    not_grouping = {_OTHER_MARK[mark] for mark in _open_marks(x for x, suffix in whole if not suffix)}
    # Where the comma is the decimal mark, spreadsheets do not separate cells with it.
    customary = {"."} if separator == "," else set()
    # Who writes 12000 or 12 000 tokens does not write 1.250 for a thousand-odd dollars.
    never_groups = any(len(text) > 3 and text.isdecimal() for text in (_PADDING.sub("", x) for x in counts))
    used = _open_marks(digits for digits, _ in fractional) if never_groups else set()
    marks = proven or not_grouping or customary or used
    return marks.pop() if len(marks) == 1 else ""


def _digits(texts: Iterable[str]) -> list[tuple[str, str]]:
    """The digits and the suffix of each number that is more than digits."""
    found = []
    for text in texts:
        if not text.isdecimal():
            with suppress(ValueError):
                _, digits, _, suffix = _parts(text)
                found.append((digits, suffix))
    return found


def _open_marks(numbers: Iterable[str]) -> set[str]:
    return {either[1] for digits in numbers if (either := _EITHER_WAY.fullmatch(digits))}


def number(text: str, mark: str, whole: bool = False) -> Decimal:
    """With `whole`, three digits after a mark are thousands, unless it is known to be the decimal one."""
    if text.startswith(NUMBER):
        text, mark = text[1:], "."
    sign, digits, exponent, suffix = _parts(text)
    if either := _EITHER_WAY.fullmatch(digits):
        if exponent:
            mark = either[1]
        elif whole and not suffix and not mark:
            mark = _OTHER_MARK[either[1]]
        elif not mark:
            raise Ambiguous(
                f"{digits} may have three decimals or mean {digits.replace(either[1], '')};"
                " add a fourth decimal or leave out the thousands mark"
            )
    else:
        mark = _own_mark(digits) or "."
    integer, _, fraction = digits.partition(mark)
    if not re.fullmatch(r"\d*", fraction) or (
        _OTHER_MARK[mark] in integer and not _GROUPED.fullmatch(integer)
    ):
        raise ValueError("is not a number")
    value = (
        Decimal(f"{sign}{integer.replace(_OTHER_MARK[mark], '')}.{fraction}{exponent}") * _SUFFIXES[suffix]
    )
    if abs(value) >= _LARGEST:
        raise ValueError("is too large")
    return value


def count(text: str, mark: str, scale: Decimal) -> int:
    value = number(text, mark, whole=scale == 1) * scale
    if value < 0 or abs(value - round(value)) > Decimal("1e-6"):  # a formula's result may be a hair off
        raise ValueError("is not a whole number of tokens")
    return round(value)
