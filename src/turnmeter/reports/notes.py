"""What a reader should know about a bill. A note is minor unless it could move the total by 1%."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

from turnmeter.model.cost import Money, dollars
from turnmeter.model.sample import Sample
from turnmeter.model.tally import Tally
from turnmeter.reports.results import LIST_PRICES, MinorNote
from turnmeter.rules.prices.rates import Rates

NOTICEABLE_SHARE: Final = 0.01
STATED_COST_TOLERANCE: Final = 0.02
_MODELS_NAMED: Final = 5
_LONG_WRITE_PREMIUM: Final = 0.6  # of a short write's price


def note(text: str, affected: float, whole: float) -> str:
    """A minor one, if what it affects is a small part of the whole."""
    return MinorNote(text) if affected < whole * NOTICEABLE_SHARE else text


def notes_on(priced: Sequence[tuple[Tally, Rates]], total: Sample, missing_subagents: int = 0) -> list[str]:
    notes = [*_unpriced(priced, total), LIST_PRICES]
    if missing_subagents:
        subagents = f"{missing_subagents:,} spawned subagent{'s' * (missing_subagents > 1)}"
        notes.append(f"{subagents} left no log, so the total is a lower bound.")
    return [*notes, *caveats(total), *_assumptions(priced, total), *_stated_costs(priced)]


def caveats(total: Sample) -> Iterator[str]:
    """What the sources did not show."""
    usage, cost = total.usage, total.cost
    calls = max(usage.calls, 1)
    if count := cost.calls_with_output_lower_bound:
        text = f"Output is a lower bound in {count:,} calls that logged no final count."
        # What they lack is taken to be what the other calls put out, on average.
        yield note(text, count * cost.output, max(0, calls - count) * cost.amount)
    if count := cost.calls_without_usage:
        yield note(f"{count:,} calls gave no usage; whatever they cost is not included.", count, calls)
    if tokens := usage.lifetime_unknown:
        text = f"{tokens:,} written tokens name no lifetime; the short one is assumed."
        yield note(text, tokens / usage.cache_write * cost.cache_write * _LONG_WRITE_PREMIUM, cost.amount)
    if tokens := usage.cache_unknown:
        text = f"{tokens:,} input tokens came with no cache counts and are priced as uncached."
        yield note(text, tokens / max(usage.input, 1) * cost.input, cost.amount)
    if count := usage.undated:
        yield note(f"{count:,} calls have no time and are priced at today's rates.", count, calls)


def _unpriced(priced: Sequence[tuple[Tally, Rates]], total: Sample) -> Iterator[str]:
    """Never minor, since nothing says how large it is."""
    unpriced = (tally for tally, rates in priced if rates.missing and rates.unpriced_tokens(tally))
    if models := sorted({tally.setup.model or "an unnamed model" for tally in unpriced}):
        more = len(models) - _MODELS_NAMED
        named = ", ".join(models[:_MODELS_NAMED]) + (f" and {more} more" if more > 0 else "")
        yield (
            f"{total.cost.unpriced_tokens:,} tokens are unpriced ({named}). `turnmeter prices --update`"
            " fetches newer prices; or add rates or aliases in the settings file."
        )
    fees = {fee for tally, rates in priced if tally.meters for fee in rates.unpriced_fees(tally)}
    yield from (f"{fee.capitalize()} has no price here." for fee in sorted(fees))


def _assumptions(priced: Sequence[tuple[Tally, Rates]], total: Sample) -> Iterator[str]:
    affected: Counter[str] = Counter()
    for tally, rates in priced:
        for assumption in rates.assumptions:
            affected[assumption] += total.cost.amount if rates.missing else rates.cost(tally)
    return (note(text, affected[text], total.cost.amount) for text in sorted(affected))


def _stated_costs(priced: Sequence[tuple[Tally, Rates]]) -> Iterator[str]:
    """Model by model, so that two errors cannot cancel."""
    pairs: defaultdict[str, list[tuple[Money, Money]]] = defaultdict(list)
    whole = 0
    for tally, rates in priced:
        whole += (ours := rates.cost(tally))
        if tally.recorded_cost and not rates.unpriced_tokens(tally):
            pairs[tally.setup.model].append((tally.recorded_cost, ours))
    for model in sorted(pairs):
        stated, ours = map(sum, zip(*pairs[model], strict=True))
        if text := stated_difference(f"calls to {model or 'an unnamed model'}", stated, ours):
            yield note(text, abs(ours - stated), whole)


def stated_difference(subject: str, stated: Money, ours: Money) -> str:
    """Empty unless our cost is noticeably off the one that a source states."""
    if abs(ours - stated) <= stated * STATED_COST_TOLERANCE:
        return ""
    return (
        f"The source states ${dollars(stated):,.4f} for {subject}. Our rates give ${dollars(ours):,.4f},"
        f" {abs(ours / stated - 1):.1%} {'more' if ours > stated else 'less'}."
    )
