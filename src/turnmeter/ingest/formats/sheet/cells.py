"""A table's cells as values, one column at a time. What cannot be read is reported by line and column."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import chain, zip_longest
from typing import Final, TypeVar
from unicodedata import normalize

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet import numbers, times
from turnmeter.ingest.formats.sheet.body import NOTHING, body_of
from turnmeter.ingest.formats.sheet.columns import (
    COUNT_FIELDS,
    RATES,
    USD,
    by_field,
    currency_in,
)
from turnmeter.ingest.formats.sheet.grid import NUMBER, Table
from turnmeter.ingest.log import Log
from turnmeter.model.cost import DOLLAR, Money

T = TypeVar("T")

UNREADABLE: Final = -1  # in place of a count
_DAY: Final = 86400
_AMOUNT_FIELDS: Final = (*RATES, "tool_fee", "cost")
_LEAST_RATE: Final = 1000  # a tenth of a cent per million tokens, which is below every model's price
_OUTCOMES: Final = {
    word: success
    for success, words in {
        True: "1 true yes y pass passed success succeeded successful ok done completed complete resolved"
        " solved ✓ ✔ ✅ ja wahr erfolg bestanden oui vrai succès réussi sí si sim éxito verdadero"
        " да истина 成功 是",
        False: "0 false no n fail failed failure error timeout unresolved unsolved ✗ ✘ ❌ nein falsch"
        " fehlgeschlagen non faux échec échoué não fallo falso нет ложь 失败 失敗 否",
        None: "unknown ? n/a pending",
    }.items()
    for word in words.split()
}


class Cells:
    """The rows of a table, read a column at a time. A column is asked for by its field."""

    def __init__(self, table: Table, log: Log) -> None:
        self._table = table
        self._log = log
        self.columns = by_field(table.named)
        rows = body_of(table, self.columns, self.report)
        self.lines = [line for line, _ in rows]
        by_place = list(zip_longest(*(cells for _, cells in rows), fillvalue=""))
        self._texts = {
            field: list(by_place[column.place])
            for field, column in self.columns.items()
            if column.place < len(by_place)
        }
        self._blank = [""] * len(rows)
        self._mark = numbers.decimal_mark(
            self._typed(COUNT_FIELDS), self._typed(_AMOUNT_FIELDS), table.separator
        )

    @cached_property
    def _mark_of_counts(self) -> str:
        return numbers.decimal_mark(self._typed(COUNT_FIELDS), (), self._table.separator)

    def report(self, line: int, reason: str) -> None:
        self._log.report(line, f"tab {self._table.tab!r}: {reason}" if self._table.tab else reason)

    def texts(self, field: str) -> list[str]:
        return self._texts.get(field, self._blank)

    def names(self, field: str) -> list[str]:
        return [name or "" for name in self._parsed(field, self.texts(field), _name, "")]

    def counts(self, field: str, are_whole: bool = False) -> list[int | None]:
        """With `are_whole`, the amounts' decimal mark says nothing about a count such as `1.230`."""
        mark = self._mark_of_counts if are_whole else self._mark
        scale = self.columns[field].scale if field in self.columns else Decimal(1)
        plain = scale == 1

        def parse(text: str) -> int:
            if plain and len(text) < 12 and (digits := text.removeprefix(NUMBER)).isdecimal():
                return int(digits)
            return numbers.count(text, mark, scale)

        return self._parsed(field, self.texts(field), parse, "the call's tokens are unknown", UNREADABLE)

    def outcomes(self) -> list[bool | None]:
        return self._parsed("outcome", self.texts("outcome"), _outcome, "the outcome is unknown")

    def flags(self, field: str) -> list[bool | None]:
        return self._parsed(field, self.texts(field), _outcome, "it is left out")

    def moments(self) -> tuple[list[float | None], list[str]]:
        """Each row's time, and the text that gave it."""
        pairs = zip(self.texts("date"), self.texts("time"), strict=True)
        texts = [_joined(date, time) if date and time else date or time for date, time in pairs]
        field = "time" if "time" in self.columns else "date"
        utc = any(
            "utc" in self.columns[name].title.lower() for name in ("date", "time") if name in self.columns
        )
        order = times.day_comes_first(texts)
        return self._parsed(
            field, texts, lambda text: times.moment(text, order, utc), "the call has no time"
        ), texts

    def utc_times(self, field: str) -> list[float | None]:
        """For a vendor's export, where a time with no zone is in UTC and a bare date is its midnight."""
        texts = self.texts(field)
        order = times.day_comes_first(texts)

        def parse(text: str) -> float:
            time = times.moment(text, order, utc=True)
            return time if times.has_clock(text) else time - time % _DAY

        return self._parsed(field, texts, parse, "it is left out")

    def amounts(self, field: str) -> list[Money | None]:
        """Fees in Money, and rates in Money per token. Those in another currency are left out."""
        if not (column := self.columns.get(field)):
            return [None] * len(self.lines)
        is_rate = field in RATES
        texts = self.texts(field)

        def parse(text: str) -> Money:
            amount = round(numbers.number(text, self._mark) * column.scale * (10**6 if is_rate else DOLLAR))
            if is_rate and amount < 0:
                raise ValueError("is negative")
            if is_rate and 0 < amount < _LEAST_RATE and column.scale == 1:
                raise numbers.Ambiguous("this looks like a rate per token; add `per token` to the title")
            return amount

        instead = "list prices apply" if is_rate else "it is left out"
        marked = {text: currency_in(text) for text in set(texts)}
        usual = column.currency or self._usual_currency()
        foreign = set()
        dollars = []
        for text, stated in zip(texts, self.texts("currency"), strict=True):
            named = (marked[text], stated and (currency_in(stated) or stated[:8]))
            # A bare $ does not overrule a title that says CAD.
            currency = next((name for name in (*named, column.currency) if name and name != USD), "")
            currency = currency or (USD if any(named) else usual)
            dollars.append(text if currency == USD else "")
            if currency != USD and text not in NOTHING:
                foreign.add(currency)
        if foreign:
            self.report(
                0, f"column {column.title!r} is in {', '.join(sorted(foreign))}, not dollars; {instead}"
            )
        return self._parsed(field, dollars, parse, instead)

    def _usual_currency(self) -> str:
        """Of amounts that name none: another currency, if the sheet uses one anywhere."""
        if "currency" in self.columns:
            marks = {currency_in(text) or text[:8] for text in set(self.texts("currency"))}
        else:
            marks = {column.currency for column in self.columns.values()} | {currency_in(self._table.notes)}
            marks |= {currency_in(text) for field in _AMOUNT_FIELDS for text in set(self.texts(field))}
        return min(marks - {"", USD}, default=USD)

    def _parsed(
        self, field: str, texts: Sequence[str], parse: Callable[[str], T], instead: str, bad: T | None = None
    ) -> list[T | None]:
        values: dict[str, T | None] = dict.fromkeys(NOTHING)
        faults = {}
        for text in dict.fromkeys(texts):
            try:
                if text not in values:
                    values[text] = parse(text)
            except numbers.Ambiguous as doubt:
                line = self.lines[texts.index(text)]
                raise TurnmeterError(f"line {line}, column {self.columns[field].title!r}: {doubt}") from None
            except ValueError as fault:
                values[text] = bad
                faults[text] = f"{self.columns[field].title!r} {fault}; {instead}"
        for line, text in zip(self.lines, texts, strict=True) if faults else ():
            if text in faults:
                self.report(line, faults[text])
        return [values[text] for text in texts]

    def _typed(self, fields: Sequence[str]) -> list[str]:
        return [text for text in set(chain(*map(self.texts, fields))) if not text.startswith(NUMBER)]


def _name(text: str) -> str:
    """One spelling for what looks the same, without the quote that keeps a formula from running."""
    return re.sub(r"^'(?='*[-=+@])|(?<=^\d)\.0$|(?<=^\d\d)\.0$", "", normalize("NFC", text.strip(NUMBER)))


def _outcome(text: str) -> bool | None:
    word = normalize("NFKC", _name(text)).lower().rstrip(".!\ufe0f")
    if word not in _OUTCOMES:
        raise ValueError("is neither pass nor fail")
    return _OUTCOMES[word]


def _joined(date: str, time: str) -> str:
    """A date and a time of day from two columns, unless the time has its own date."""
    return f"{date.removesuffix(' 00:00:00')} {time}" if re.match(r"\d\d?:\d\d", time) else time
