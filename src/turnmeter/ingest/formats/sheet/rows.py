"""Turns a table's columns into one call a row."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Final, NamedTuple

from xxhash import xxh3_64_hexdigest

from turnmeter.ingest.formats.sheet.cells import UNREADABLE, Cells
from turnmeter.ingest.formats.sheet.columns import RATES, TAG
from turnmeter.ingest.formats.sheet.counts import Counts, counts_of
from turnmeter.ingest.formats.sheet.times import has_clock
from turnmeter.model.cost import Money
from turnmeter.model.thread import Call, Flag, Meter, Setup, StatedRates
from turnmeter.providers.blocks import call_key

_MAKERS: Final = ("anthropic", "openai", "google")
_PREMIUM_REGIONS: Final = ("us", "eu", "regional", "us-gov")


class _Row(NamedTuple):
    """One row's cells as values. A blank name is empty, and any other blank is None."""

    line: int
    usage: Counts
    time: float | None
    time_text: str
    identity: str
    rates: tuple[Money | None, ...]
    terms: tuple[str, ...]  # platform, tier, speed and region
    task: str
    step: str
    session: str
    model: str
    purpose: str
    project: str
    exported_key: str
    fee: Money | None
    cost: Money | None
    reasoning: int | None
    requests: int | None
    counted: bool | None

    @property
    def has_counts(self) -> bool:
        return self.usage.count(None) < len(self.usage)

    @property
    def is_anonymous(self) -> bool:
        return not (self.model or self.time_text or self.session)


def calls_of(cells: Cells) -> Iterator[Call | None]:
    """A call for each row; nothing for a total, or a row that only gives an outcome."""
    has_cache_counts = not cells.columns.keys().isdisjoint(
        ("cache_read", "cached", "cache_write", "long_write")
    )
    totals = _Totals()
    model = ""
    for row in _rows(cells):
        is_unlabelled = not row.step and (row.is_anonymous if "model" in cells.columns else not row.task)
        is_total = is_unlabelled and totals.are(row.usage)
        if is_total and not row.task:
            cells.report(row.line, "the row adds up those above and is taken for a total")
        names_a_call = not row.is_anonymous and (row.model or row.step)
        if is_total or not (row.has_counts or row.fee or names_a_call):
            yield None
            continue
        totals.add(row.usage)
        # People name a model once, or merge its cells. A row with a session stands for itself.
        model = row.model if row.model or row.session else model
        call = _call_of(row, _setup_of(model, row.rates, row.terms), cells)
        if row.has_counts and UNREADABLE not in row.usage:
            _fill_counts(call, row, cells)
            call.flags |= 0 if has_cache_counts else Flag.CACHE_UNKNOWN
        _add_keys(call, row)
        yield call


def _rows(cells: Cells) -> Iterator[_Row]:
    usages = counts_of(cells)
    times, time_texts = cells.moments()
    columns = (
        cells.lines,
        usages,
        times,
        time_texts,
        _identities(cells, usages, time_texts),
        zip(*map(cells.amounts, RATES), strict=True),
        zip(*map(cells.names, ("platform", "tier", "speed", "region")), strict=True),
        *map(cells.texts, ("task", "step", "session")),
        *map(cells.names, ("model", "purpose", "project", "key")),
        *map(cells.amounts, ("tool_fee", "cost")),
        *map(cells.counts, ("reasoning", "requests")),
        cells.flags("counted"),
    )
    return map(_Row._make, zip(*columns, strict=True))


@lru_cache(1024)
def _setup_of(model: str, rates: tuple[Money | None, ...], terms: tuple[str, ...]) -> Setup:
    platform, tier, speed, region = map(str.lower, terms)
    return Setup(
        model,
        platform="" if platform in _MAKERS else platform,
        tier=tier,
        speed=speed if speed == "fast" else "",
        region=region if region in _PREMIUM_REGIONS else "",
        rates=StatedRates(*rates) if any(rate is not None for rate in rates) else None,
    )


def _call_of(row: _Row, setup: Setup, cells: Cells) -> Call:
    call = Call(row.time, setup, purpose=row.purpose, recorded_cost=row.cost)
    if row.fee:
        call.meters = {Meter.STATED_FEE: row.fee}
    is_only_a_fee = row.fee and not row.has_counts and row.counted is None
    if row.counted is False or is_only_a_fee:
        call.flags |= Flag.PART
    elif not row.has_counts or UNREADABLE in row.usage:
        call.flags |= Flag.NO_USAGE
        if not row.has_counts and not row.exported_key:
            cells.report(row.line, "the row has no token counts; the call's tokens are unknown")
    return call


def _fill_counts(call: Call, row: _Row, cells: Cells) -> None:
    usage = row.usage
    call.input = usage.input or 0
    call.long_write = usage.long_write or 0
    call.cache_write = (usage.short_write or 0) + call.long_write
    call.cache_read = usage.cache_read or 0
    call.output = usage.output or 0
    call.reasoning = None if row.reasoning == UNREADABLE else row.reasoning
    if row.requests and row.requests > 1:
        call.flags |= Flag.SUMMED
    if usage.output is None:
        call.flags |= Flag.OUTPUT_AT_LEAST
        cells.report(row.line, "the output is blank, so the total is a lower bound")
    elif usage.input is None and not call.prompt:
        cells.report(row.line, "the input is blank, so the total is a lower bound")


def _add_keys(call: Call, row: _Row) -> None:
    call.keys = call.seeks = (_exported_key(row.exported_key) or call_key(row.identity, call.prompt),)
    if row.time_text and not row.exported_key and not has_clock(row.time_text):
        # By this key a forgotten row stays forgotten when its sheet changes. No row seeks it.
        call.keys += (call_key(row.identity.rpartition(":")[0] + row.project, call.prompt),)


def _identities(cells: Cells, usages: list[Counts], stamps: list[str]) -> Iterator[str]:
    """Equal rows in two sheets are one call if they give a time of day, or if the whole sheets are equal."""
    tags = sorted(field for field in cells.columns if field.startswith(TAG))
    names = zip(*map(cells.names, ("task", "attempt", "step", "model", "session", *tags)), strict=True)
    rows = [f"{name}{usage[:]}{stamp}" for name, usage, stamp in zip(names, usages, stamps, strict=True)]
    prices = [cells.texts(field) for field in (*RATES, "tool_fee", "outcome")]
    sheet = xxh3_64_hexdigest(f"{rows}{prices}".encode())
    seen: Counter[str] = Counter()
    for row, stamp in zip(rows, stamps, strict=True):
        seen[row] += 1
        yield f"{row}:{seen[row]}:{'' if has_clock(stamp) else sheet}"


def _exported_key(text: str) -> int:
    """`ledger export` writes each call's key, so that an export and its logs count once."""
    try:
        return int(text[1:], 16) if len(text) == 17 else 0
    except ValueError:
        return 0


class _Totals:
    """Knows a total or a subtotal by its figures, whatever its label."""

    def __init__(self) -> None:
        self._all = [0, 0, 0]  # rows, input, output
        self._part = [0, 0, 0]

    def add(self, usage: Counts) -> None:
        for sums in self._all, self._part:
            sums[0] += 1
            sums[1] += usage.input or 0
            sums[2] += usage.output or 0

    def are(self, usage: Counts) -> bool:
        found = any(
            rows > 1 and sums == [usage.input, usage.output] for rows, *sums in (self._all, self._part)
        )
        if found:
            self._part = [0, 0, 0]
        return found
