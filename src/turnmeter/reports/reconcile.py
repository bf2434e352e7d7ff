"""Sets the ledger beside a provider's statement, by day and model, to show what the logs lack."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Final

from msgspec import Struct

from turnmeter.engine.samples import sample_of
from turnmeter.ingest.formats.usage_exports.entries import Export
from turnmeter.model.cost import Cost, dollars
from turnmeter.model.sample import Labels, Sample
from turnmeter.model.tally import Tally
from turnmeter.model.usage import Usage
from turnmeter.query.aggregate import aggregate
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill_of, priced_tallies
from turnmeter.reports.results import Row
from turnmeter.rules.models import maker_of, plain_name
from turnmeter.rules.prices.rates import Rates

_BY: Final = ("day", "model")
_ROUNDING: Final = 0.05  # a console rounds each of its rows to the cent
_ALL_MODELS: Final = "all models"
_NO_MODEL: Final = "other charges"
_NOTHING: Final = Sample({}, Usage(), Cost())


class DollarGap(Struct):
    """What the provider charged, against what the logs account for."""

    provider_usd: float
    unaccounted_usd: float
    ledger_usd: float
    unpriced_tokens: int
    accounted_share: float | None

    @classmethod
    def between(cls, provider: Sample, ledger: Sample) -> "DollarGap":
        charged, logged = provider.cost.amount, ledger.cost.amount
        share = logged / charged if charged > 0 else None
        return cls(
            dollars(charged), dollars(charged - logged), dollars(logged), ledger.cost.unpriced_tokens, share
        )

    @property
    def logs_show_more(self) -> bool:
        return self.unaccounted_usd < -_ROUNDING


class TokenGap(Struct):
    """What the provider counted, against what the logs account for."""

    ledger_usd: float
    unpriced_tokens: int
    provider_input: int
    provider_cache_write: int
    provider_cache_read: int
    provider_output: int
    provider_tokens: int
    ledger_input: int
    ledger_cache_write: int
    ledger_cache_read: int
    ledger_output: int
    ledger_tokens: int
    unaccounted_input: int
    unaccounted_cache_write: int
    unaccounted_cache_read: int
    unaccounted_output: int
    unaccounted_tokens: int
    accounted_share: float | None

    @classmethod
    def between(cls, provider: Sample, ledger: Sample) -> "TokenGap":
        counted, logged = _counts(provider.usage), _counts(ledger.usage)
        return cls(
            dollars(ledger.cost.amount),
            ledger.cost.unpriced_tokens,
            *counted,
            *logged,
            *_differences(counted, logged),
            logged[-1] / counted[-1] if counted[-1] else None,
        )

    @property
    def logs_show_more(self) -> bool:
        return self.unaccounted_tokens < 0


class Reconciliation(Struct):
    """In dollars if the statement has costs, and otherwise in tokens."""

    rows: Sequence[Row[DollarGap | TokenGap]]
    total: DollarGap | TokenGap
    notes: list[str]


_Counts = tuple[int, int, int, int, int]  # input, cache write, cache read, output, and their sum


def _counts(usage: Usage) -> _Counts:
    return usage.input, usage.cache_write, usage.cache_read, usage.output, usage.prompt + usage.output


def _differences(one: _Counts, other: _Counts) -> _Counts:
    input, write, read, output, total = map(int.__sub__, one, other)
    return input, write, read, output, total


def reconcile(store: Store, scope: Scope, statement: Export) -> Reconciliation:
    """Only calls that this provider billed, in the statement's periods, take part."""
    in_dollars = any(entry.call.recorded_cost is not None for entry in statement.entries)
    by_model = any(entry.call.setup.model for entry in statement.entries)
    stated = list(_stated_samples(scope, statement, by_model))
    fees_stand_apart = in_dollars and any(sample.labels["model"] == _NO_MODEL for sample in stated)
    tallies = list(_billed_tallies(store, scope, statement))
    logged = list(_logged_samples(tallies, scope, by_model, fees_stand_apart))

    gap = DollarGap if in_dollars else TokenGap
    provider, ledger = (
        {tuple(group.labels.values()): group for group in aggregate(samples, _BY)}
        for samples in (stated, logged)
    )
    rows: list[Row[DollarGap | TokenGap]] = [
        Row(
            dict(zip(_BY, key, strict=True)),
            gap.between(provider.get(key, _NOTHING), ledger.get(key, _NOTHING)),
        )
        for key in sorted(provider.keys() | ledger.keys())
    ]
    notes = _notes(statement, in_dollars, any(row.figures.logs_show_more for row in rows))
    total = gap.between(Sample.sum(stated), Sample.sum(logged))
    return Reconciliation(rows, total, notes + bill_of(tallies).notes)


def _stated_samples(scope: Scope, statement: Export, by_model: bool) -> Iterator[Sample]:
    for entry in statement.entries:
        call = entry.call
        if scope.selection.has(entry.start, call.setup):
            model = (plain_name(call.setup.model) or _NO_MODEL) if by_model else _ALL_MODELS
            usage = Usage(0, call.input, call.cache_write, call.cache_read, call.output)
            yield Sample(_labels(entry.start, model), usage, Cost(call.recorded_cost or 0))


def _billed_tallies(store: Store, scope: Scope, statement: Export) -> Iterator[tuple[Tally, Rates]]:
    starts = [start for start, _ in statement.periods]
    for _, tally, rates in priced_tallies(store, scope):
        setup = tally.setup
        biller = setup.platform or maker_of(scope.prices.model_of(setup)) or setup.provider
        if biller == statement.vendor.name and tally.time is not None:
            begun = bisect_right(starts, tally.time)
            if begun and tally.time < statement.periods[begun - 1][1]:
                yield tally, rates


def _logged_samples(
    tallies: list[tuple[Tally, Rates]], scope: Scope, by_model: bool, fees_stand_apart: bool
) -> Iterator[Sample]:
    billed_model = cache(scope.prices.billed_model)
    for tally, rates in tallies:
        time = tally.time or 0
        sample = sample_of(
            tally, rates, _labels(time, billed_model(tally.setup) if by_model else _ALL_MODELS)
        )
        if fees_stand_apart and (fees := sample.cost.tool_fees):
            sample.cost.amount -= fees
            yield Sample(_labels(time, _NO_MODEL), Usage(), Cost(fees))
        yield sample


def _labels(time: float, model: str) -> Labels:
    return {"day": datetime.fromtimestamp(time, UTC).date().isoformat(), "model": model}


def _notes(statement: Export, in_dollars: bool, logs_show_more: bool) -> list[str]:
    notes = ["Days are UTC. Unaccounted use comes from other machines, programs, or unlogged calls."]
    if logs_show_more:
        causes = "a subscription, another organisation's key" + (" or a discount" if in_dollars else "")
        notes.append(f"Where the logs show more, look for {causes}; --agent and --project narrow them.")
    if statement.has_more:
        notes.append("The report has further pages; add them to the file.")
    return notes
