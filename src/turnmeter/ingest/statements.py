"""A provider's own account of usage or cost: its admin API's JSON, or its console's CSV.

Anthropic: /v1/organizations/usage_report/messages, /cost_report and their analytics twins.
OpenAI: /v1/organization/usage/completions and /costs.
"""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Final, NamedTuple

from msgspec import Meta, Struct, ValidationError, convert, field
from msgspec.structs import astuple

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.grid import csv_rows, text_of
from turnmeter.ingest.log import Log
from turnmeter.model.cost import DOLLAR, Money

DAY: Final = 86400
_FORMATS: Final = (
    "a usage or cost report from Anthropic or OpenAI, as their API's JSON or their console's CSV"
)
_Tokens = Annotated[float, Meta(ge=0, le=1e15)]  # OpenAI's CSV writes 1200.0
_Seconds = Annotated[float, Meta(ge=0, le=2**32)]


class Entry(NamedTuple):
    start: float
    model: str  # empty where the statement names none
    cost: Money | None
    input: int
    cache_write: int
    cache_read: int
    output: int


class Statement(NamedTuple):
    provider: str
    periods: list[tuple[float, float]]
    entries: list[Entry]
    is_complete: bool = True


class _Amount(Struct):
    value: Decimal | None = None
    currency: str | None = None


class _Writes(Struct):
    ephemeral_5m_input_tokens: _Tokens = 0
    ephemeral_1h_input_tokens: _Tokens = 0


class _Result(Struct):
    """One row, in every spelling."""

    model: str | None = None
    output_tokens: _Tokens | None = None
    # Anthropic's API. A bare amount is in cents.
    amount: Decimal | _Amount | None = None
    currency: str | None = None
    uncached_input_tokens: _Tokens | None = None
    cache_creation: _Writes | None = None
    cache_read_input_tokens: _Tokens | None = None
    # Anthropic's console.
    model_version: str = ""
    cost_usd: Decimal | None = None
    no_cache: _Tokens = field(default=0, name="usage_input_tokens_no_cache")
    write_5m: _Tokens = field(default=0, name="usage_input_tokens_cache_write_5m")
    write_1h: _Tokens = field(default=0, name="usage_input_tokens_cache_write_1h")
    read: _Tokens = field(default=0, name="usage_input_tokens_cache_read")
    usage_output_tokens: _Tokens = 0
    # OpenAI, whose input includes reads and writes.
    input_tokens: _Tokens | None = None
    input_cached_tokens: _Tokens | None = None
    input_cache_write_tokens: _Tokens | None = None
    line_item: str | None = None
    amount_value: Decimal | None = None
    amount_currency: str | None = None

    def entry(self, start: float) -> Entry:
        writes = self.cache_creation or _Writes(self.write_5m, self.write_1h)
        written = self.input_cache_write_tokens or sum(astuple(writes))
        read = self.input_cached_tokens or self.cache_read_input_tokens or self.read
        fresh = self.input_tokens - read - written if self.input_tokens else self.uncached_input_tokens
        counts = fresh or self.no_cache, written, read, self.output_tokens or self.usage_output_tokens
        item, comma, _ = (
            (self.line_item or "").rpartition(" | ")[2].partition(", ")
        )  # "gpt-5.4, cached input"
        model = self.model or self.model_version or (item if comma else "")
        return Entry(start, model.strip("- "), self._cost(), *map(round, counts))

    def _cost(self) -> Money | None:
        if isinstance(self.amount, Decimal):
            amount = _Amount(self.amount / 100, self.currency)
        else:
            value = self.amount_value if self.cost_usd is None else self.cost_usd
            amount = self.amount or _Amount(value, self.amount_currency)
        if (amount.currency or "usd").lower() != "usd":
            raise ValidationError("its amounts are not in dollars")
        if amount.value is not None and not (amount.value.is_finite() and abs(amount.value) < 10**12):
            raise ValidationError("an amount is not a number")
        return None if amount.value is None else round(amount.value * DOLLAR)


class _Bucket(Struct):
    results: list[_Result] = []
    starting_at: datetime | None = None
    ending_at: datetime | None = None
    start_time: _Seconds | None = None
    end_time: _Seconds | None = None
    usage_date_utc: str = ""


class _Page(Struct):
    data: list[_Bucket]
    has_more: bool = False


def read_statement(path: str) -> Statement:
    text = text_of(Log(path).content()).strip()
    try:
        statement = _from_json(text) if text.startswith(("{", "[")) else _from_csv(text)
    except (ValueError, ValidationError, RecursionError, TurnmeterError) as error:
        raise TurnmeterError(f"{path} is not {_FORMATS}: {error}") from None
    if statement.entries and not any(entry.cost is not None or any(entry[3:]) for entry in statement.entries):
        raise TurnmeterError(f"{path} shows neither tokens nor costs")
    return statement


def _documents(text: str) -> Iterator[Any]:
    """Pages may be in a list, or one after another as a loop over curl leaves them."""
    while text:
        document, end = json.JSONDecoder().raw_decode(text)
        yield from document if isinstance(document, list) else [document]
        text = text[end:].lstrip()


def _from_json(text: str) -> Statement:
    documents = [
        page if isinstance(page, dict) and "data" in page else {"data": [page]} for page in _documents(text)
    ]
    pages = convert(documents, list[_Page], strict=False)
    buckets = [bucket for page in pages for bucket in page.data]
    if not buckets:
        raise ValueError("it has no periods")
    # A page that was fetched twice repeats its rows, but one period's rows may also span two pages.
    distinct = {(_period(bucket), repr(bucket.results)): bucket for bucket in buckets}
    entries = [
        result.entry(period[0]) for (period, _), bucket in distinct.items() for result in bucket.results
    ]
    periods = sorted({period for period, _ in distinct})
    return Statement(
        "anthropic" if buckets[0].starting_at else "openai", periods, entries, not pages[-1].has_more
    )


def _period(bucket: _Bucket) -> tuple[float, float]:
    if bucket.starting_at and bucket.ending_at:
        return _seconds(bucket.starting_at), _seconds(bucket.ending_at)
    if bucket.start_time and bucket.end_time:
        return bucket.start_time, bucket.end_time
    if bucket.usage_date_utc:
        start = _seconds(datetime.fromisoformat(bucket.usage_date_utc)) // DAY * DAY
        return start, start + DAY
    raise ValueError("a row names no period")


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _from_csv(text: str) -> Statement:
    rows = csv_rows(text, max(",;\t", key=text.partition("\n")[0].count))
    titles = [title.strip().lower() for title in next(rows, (0, ()))[1]]
    if "usage_date_utc" not in titles and "start_time" not in titles:
        raise ValueError("it has no column usage_date_utc or start_time")
    periods, entries = set(), []
    for line, cells in rows:
        if fields := {
            title: cell.strip() for title, cell in zip(titles, cells, strict=False) if cell.strip()
        }:
            try:
                if "".join(cells[len(titles) :]).strip():
                    raise ValueError("more cells than titles")
                periods.add(period := _period(convert(fields, _Bucket, strict=False)))
                entry = convert(fields, _Result, strict=False).entry(period[0])
            except (ValueError, ValidationError) as error:
                raise ValueError(f"line {line}: {error}") from None
            entries += [entry] if entry.cost is not None or any(entry[3:]) else []  # OpenAI lists empty days
    if not periods:
        raise ValueError("it has no rows")
    if "start_time" in titles:
        return Statement("openai", sorted(periods), entries)
    return Statement("anthropic", [(min(periods)[0], max(periods)[1])], entries)  # it omits empty days
