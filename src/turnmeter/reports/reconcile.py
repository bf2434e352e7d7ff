"""Sets the ledger beside a provider's statement, by day and model, to show what the logs lack."""

from bisect import bisect_right
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any, Final

from turnmeter.ingest.statements import Statement
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Setup
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.totals import Report
from turnmeter.reports.usage import GrandTotal, priced_tallies
from turnmeter.rules.models import maker_of, plain_name

COUNTS: Final = ("input", "cache_write", "cache_read", "output")
_ROUNDING: Final = 0.05  # a console rounds each of its rows to the cent
_ALL_MODELS: Final = "all models"
_NO_MODEL: Final = "other charges"


def reconcile(store: Store, scope: Scope, statement: Statement) -> Report:
    """Only calls that this provider billed, in the statement's periods, take part."""
    entries = [entry for entry in statement.entries if scope.selection.has(entry.start, Setup(entry.model))]
    by_model = any(entry.model for entry in statement.entries)
    in_dollars = any(entry.cost is not None for entry in statement.entries)
    unnamed = _NO_MODEL if by_model else _ALL_MODELS
    has_other_charges = in_dollars and not all(entry.model for entry in entries)
    sums: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    for entry in entries:
        figures = sums[_day(entry.start), plain_name(entry.model) or unnamed]
        figures.update({f"provider_{name}": getattr(entry, name) for name in COUNTS})
        figures.update(provider=entry.cost or 0)

    logged = GrandTotal()
    for _, tally, rates in priced_tallies(store, scope):
        model = scope.prices.model_of(tally.setup)
        billed_here = (
            maker_of(model) or tally.setup.provider
        ) == statement.provider and not tally.setup.platform
        if tally.time is None or not billed_here or not _covers(statement, tally.time):
            continue
        logged.add(tally, rates)
        day, fees = _day(tally.time), sum(fee for _, fee in rates.fees_of(tally))
        figures = sums[day, plain_name(model) if by_model else unnamed]
        figures.update({f"ledger_{name}": getattr(tally, name) for name in COUNTS})
        figures.update(ledger=rates.cost(tally) - fees, unpriced=rates.unpriced_tokens(tally))
        if fees:
            (sums[day, unnamed] if has_other_charges else figures).update(ledger=fees)

    total: Counter[str] = Counter()
    for figures in sums.values():
        total.update(figures)
    rows: list[dict[str, Any]] = [
        {"day": day, "model": model} | _row(sums[day, model], in_dollars) for day, model in sorted(sums)
    ]
    logs_exceed = any(
        row["unaccounted_usd" if in_dollars else "unaccounted_tokens"] < -_ROUNDING for row in rows
    )
    return Report(rows, _row(total, in_dollars), _notes(statement, in_dollars, logs_exceed) + logged.notes())


def _day(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).date().isoformat()


def _covers(statement: Statement, time: float) -> bool:
    after = bisect_right(statement.periods, time, key=lambda period: period[0])
    return after > 0 and time < statement.periods[after - 1][1]


def _row(figures: Counter[str], in_dollars: bool) -> dict[str, Any]:
    provider, ledger = figures["provider"], figures["ledger"]
    row: dict[str, Any] = {"ledger_usd": dollars(ledger), "unpriced_tokens": figures["unpriced"]}
    if in_dollars:
        gap = {"provider_usd": dollars(provider), "unaccounted_usd": dollars(provider - ledger)}
        return gap | row | {"accounted_share": ledger / provider if provider > 0 else None}
    for side in "provider", "ledger":
        row |= {f"{side}_{name}": figures[f"{side}_{name}"] for name in COUNTS}
        row[f"{side}_tokens"] = sum(figures[f"{side}_{name}"] for name in COUNTS)
    row |= {
        f"unaccounted_{name}": row[f"provider_{name}"] - row[f"ledger_{name}"] for name in (*COUNTS, "tokens")
    }
    row["accounted_share"] = row["ledger_tokens"] / row["provider_tokens"] if row["provider_tokens"] else None
    return row


def _notes(statement: Statement, in_dollars: bool, logs_exceed: bool) -> list[str]:
    notes = ["Days are UTC. Unaccounted use comes from other machines, programs, or unlogged calls."]
    if logs_exceed:
        causes = "a subscription, another organisation's key" + (" or a discount" if in_dollars else "")
        notes.append(f"Where the logs show more, look for {causes}; --agent and --project narrow them.")
    if not statement.is_complete:
        notes.append("The report has further pages; add them to the file.")
    return notes
