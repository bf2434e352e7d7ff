"""The figures that every report row shows, added up from priced tallies."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from turnmeter.engine.tallies import Tally, tallies_of
from turnmeter.model.cost import Money, dollars
from turnmeter.model.thread import Call, Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import priced_tallies
from turnmeter.reports.results import LIST_PRICES
from turnmeter.rules.prices.rates import Rates


class Totals(Struct):
    calls: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    long_write: int = 0
    reasoning: int | None = None
    cost: Money = 0
    unpriced_tokens: int = 0
    prompts: int = 0
    failed: int = 0
    output_at_least: int = 0
    no_usage: int = 0
    cache_unknown: int = 0
    lifetime_unknown: int = 0
    undated: int = 0
    weighted_input: float = 0  # in tokens at the plain input rate
    weighted_calls: int = 0
    peak: int = 0
    peak_window: int = 0

    def add(self, tally: Tally, rates: Rates) -> None:
        self.calls += tally.calls
        self.input += tally.input
        self.cache_write += tally.cache_write
        self.cache_read += tally.cache_read
        self.output += tally.output
        self.long_write += tally.long_write
        if tally.reasoning is not None:
            self.reasoning = (self.reasoning or 0) + tally.reasoning
        self.cost += rates.cost(tally)
        self.unpriced_tokens += rates.unpriced_tokens(tally)
        self.prompts += tally.prompts
        self.failed += tally.failed
        self.output_at_least += tally.output_at_least
        self.no_usage += tally.no_usage
        self.cache_unknown += tally.cache_unknown
        self.lifetime_unknown += tally.lifetime_unknown
        if tally.time is None:
            self.undated += tally.calls
        if rates.input and not rates.missing:
            self.weighted_input += rates.prompt_cost(tally) / rates.input
            self.weighted_calls += tally.calls
        if tally.peak > self.peak:
            self.peak, self.peak_window = tally.peak, tally.setup.window or rates.window

    @property
    def hit_rate(self) -> float | None:
        known = self.input + self.cache_write + self.cache_read - self.cache_unknown
        return self.cache_read / known if known else None

    def figures(self) -> dict[str, Any]:
        """A cost is null when no token has a price, or none is known."""
        tokens = self.input + self.cache_write + self.cache_read + self.output
        is_priced = bool(self.cost) or (self.unpriced_tokens < tokens if tokens else not self.no_usage)
        fits_window = 0 < self.peak <= self.peak_window
        return {
            "calls": self.calls,
            "input": self.input,
            "cache_write": self.cache_write,
            "cache_read": self.cache_read,
            "output": self.output,
            "cost_usd": dollars(self.cost) if is_priced else None,
            "unpriced_tokens": self.unpriced_tokens,
            "long_write": self.long_write,
            "reasoning": self.reasoning,
            "weighted_input_per_call": (
                round(self.weighted_input / self.weighted_calls) if self.weighted_calls else None
            ),
            "peak_context": self.peak or None,
            "peak_window_share": self.peak / self.peak_window if fits_window else None,
            "cache_hit_rate": self.hit_rate,
            "prompts": self.prompts,
            "cost_per_prompt_usd": dollars(self.cost / self.prompts) if self.prompts and is_priced else None,
            "failed_calls": self.failed,
            "calls_with_output_lower_bound": self.output_at_least,
            "calls_without_usage": self.no_usage,
        }

    def caveats(self) -> Iterator[str]:
        if self.output_at_least:
            yield f"Output is a lower bound in {self.output_at_least:,} calls that logged no final count."
        if self.no_usage:
            yield f"{self.no_usage:,} calls gave no usage; whatever they cost is not included."
        if self.lifetime_unknown:
            yield f"{self.lifetime_unknown:,} written tokens name no lifetime; the short one is assumed."
        if self.cache_unknown:
            yield f"{self.cache_unknown:,} input tokens came with no cache counts and are priced as uncached."
        if self.undated:
            yield f"{self.undated:,} calls have no time and are priced at today's rates."


class Report(NamedTuple):
    """Rows and a total under their JSON names, and what a reader should know about them."""

    rows: list[dict[str, Any]]
    total: dict[str, Any]
    notes: list[str]


class GrandTotal:
    """The total of a selection, with the notes that go under any figure derived from it."""

    def __init__(self) -> None:
        self.totals = Totals()
        self._unpriced: set[str] = set()
        self._assumptions: set[str] = set()

    def add(self, tally: Tally, rates: Rates) -> None:
        self.totals.add(tally, rates)
        if rates.missing and rates.unpriced_tokens(tally):
            self._unpriced.add(tally.setup.model or "an unnamed model")
        if tally.meters:
            self._assumptions.update(
                f"{fee.capitalize()} has no price here." for fee in rates.unpriced_fees(tally)
            )
        self._assumptions.update(rates.assumptions)

    def notes(self) -> list[str]:
        notes = [LIST_PRICES, *self.totals.caveats(), *sorted(self._assumptions)]
        if self._unpriced:
            models = sorted(self._unpriced)
            named = ", ".join(models[:5]) + (f" and {len(models) - 5} more" if len(models) > 5 else "")
            tokens = f"{self.totals.unpriced_tokens:,} tokens"
            notes.insert(0, f"{tokens} are unpriced ({named}); add rates or aliases in the settings file.")
        return notes


def priced_calls(store: Store, scope: Scope) -> Iterator[tuple[Thread, Call, Tally, Rates]]:
    for thread in store.threads(scope.selection, blocks=False):
        for call in filter(scope.selection.bills, thread.calls):
            yield thread, call, tallies_of([call])[0], scope.prices.of(call)


def grand_total(store: Store, scope: Scope) -> GrandTotal:
    total = GrandTotal()
    for _, tally, rates in priced_tallies(store, scope, by=()):
        total.add(tally, rates)
    return total
