"""Makes samples: coarse ones from calls and tallies, and fine ones from the charges of blocks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from typing import Final

from turnmeter.engine.attribution import Attribution, Charge, attribute, charges_of
from turnmeter.engine.tallies import merged, tallies_of
from turnmeter.model.cost import Cost
from turnmeter.model.sample import Labels, Sample
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Call, Flag, Kind, Meter, Thread
from turnmeter.model.usage import Usage
from turnmeter.query.labels import Labeller
from turnmeter.query.marks import head_for
from turnmeter.query.selection import Scope
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.rates import Rates

_TOOL_FEES: Final = (Meter.WEB_SEARCH, Meter.FILE_SEARCH, Meter.CONTAINER_SECONDS, Meter.STATED_FEE)


def cost_of(used: Tally | Call, rates: Rates) -> Cost:
    fresh = used.input * rates.input
    read = used.cache_read * rates.cache_read
    cost = Cost(
        rates.cost(used),
        rates.unpriced_tokens(used),
        input=fresh,
        cache_write=rates.prompt_cost(used) - fresh - read if used.cache_write else 0,
        cache_read=read,
        output=used.output * rates.output,
    )
    if isinstance(used, Tally):
        cost.calls_without_usage = used.no_usage
        cost.calls_with_output_lower_bound = used.output_at_least
    else:
        cost.calls_without_usage = int(bool(used.flags & Flag.NO_USAGE))
        cost.calls_with_output_lower_bound = int(bool(used.flags & Flag.OUTPUT_AT_LEAST))
    if used.meters:
        cost.tool_fees = sum(fee for meter, fee in rates.fees_of(used) if meter in _TOOL_FEES)
        cost.unpriced_fees = sum(used.meters[meter] for meter in rates.unpriced_fees(used))
    return cost


def sample_of(tally: Tally, rates: Rates, labels: Labels | None = None) -> Sample:
    cost = cost_of(tally, rates)
    usage = Usage(
        calls=tally.calls,
        input=tally.input,
        cache_write=tally.cache_write,
        cache_read=tally.cache_read,
        output=tally.output,
        long_write=tally.long_write,
        reasoning=tally.reasoning or 0,
        reports_reasoning=int(tally.reasoning is not None),
        prompts=tally.prompts,
        failed=tally.failed,
        undated=tally.calls if tally.time is None else 0,
        cache_unknown=tally.cache_unknown,
        lifetime_unknown=tally.lifetime_unknown,
        peak=tally.peak,
        peak_window=(tally.setup.window or rates.window) if tally.peak else 0,
        started=inf if tally.time is None else tally.time,
    )
    if rates.input and not rates.missing:
        usage.weighted_input = (cost.input + cost.cache_write + cost.cache_read) / rates.input
        usage.weighted_calls = tally.calls
    return Sample(labels or {}, usage, cost)


def priced(calls: Iterable[Call], prices: Prices) -> Iterator[tuple[Tally, Rates]]:
    """Tallies of the calls, split wherever their rates differ. Copies are left out."""
    alike: dict[int, tuple[list[Call], Rates]] = {}
    for call in calls:
        rates = prices.of(call)
        alike.setdefault(id(rates), ([], rates))[0].append(call)
    return ((tally, rates) for some, rates in alike.values() for tally in tallies_of(some))


def added_up(entries: Iterable[tuple[Labels, Tally, Rates]]) -> list[tuple[Labels, Tally, Rates]]:
    """Adding tokens is quicker than pricing them, so tallies that share labels and rates become one."""
    alike: dict[object, tuple[Labels, list[Tally], Rates]] = {}
    for labels, tally, rates in entries:
        setup = tally.setup
        # Unpriced models share one Rates, and a note must still name each.
        kind = id(rates), setup.model, setup.window, tally.time is None, tally.recorded_cost is None
        key = kind, *labels.values()
        (alike.get(key) or alike.setdefault(key, (labels, [], rates)))[1].append(tally)
    return [(labels, merged(tallies), rates) for labels, tallies, rates in alike.values()]


def sample_of_calls(calls: Iterable[Call], prices: Prices) -> Sample:
    """What these calls come to. Copies are left out."""
    entries = added_up(({}, tally, rates) for tally, rates in priced(calls, prices))
    return Sample.sum([sample_of(tally, rates) for _, tally, rates in entries])


def sample_of_charges(charges: Iterable[Charge], labels: Labels | None = None) -> Sample:
    blocks = tokens = entry = carry = rebuild = unpriced = 0
    for charge in charges:
        if charge.calls and (charge.tokens or charge.entry):
            blocks += 1
            tokens += charge.tokens
            entry += charge.entry
            carry += charge.carry
            rebuild += charge.rebuild
            unpriced += charge.unpriced_tokens
    cost = Cost(entry + carry + rebuild, unpriced, entry=entry, carry=carry, rebuild=rebuild)
    return Sample(labels or {}, Usage(blocks=blocks, block_tokens=tokens), cost)


def block_samples(
    thread: Thread, scope: Scope, labeller: Labeller, attribution: Attribution | None = None
) -> Iterator[Sample]:
    """The cost of a thread's selected calls by its content. The samples add up to their bill exactly."""
    attribution = attribution or attribute(thread, scope)
    counted: set[int] = set()
    by_call = "skill" in labeller.of_blocks or "skill" in scope.selection.filters
    is_filtered = bool(scope.selection.filtered.of_blocks)
    groups = _calls_by_label(thread, attribution, labeller)
    for labels, rates in groups:
        charges = attribution.charges if len(groups) == 1 else charges_of(thread, attribution.layout, rates)
        for alike in _alike(charges, by_call):
            block = alike[0].block
            sample = sample_of_charges(alike, labels | labeller.block(thread, block))
            if sample.usage.blocks and (not is_filtered or scope.selection.has_block(thread, block)):
                if len(groups) > 1:
                    sample.usage = _not_yet_counted(alike, counted)
                yield sample


def _calls_by_label(
    thread: Thread, attribution: Attribution, labeller: Labeller
) -> list[tuple[Labels, Sequence[Rates | None]]]:
    """For each combination of labels, the rates of the calls that have it, with None for all other calls."""
    if not (labeller.splits_threads or thread.branch_attempts):
        return [(labeller.thread(thread), attribution.rates)]
    groups: dict[tuple[str, ...], tuple[Labels, list[Rates | None]]] = {}
    for index, (call, rates) in enumerate(zip(thread.calls, attribution.rates, strict=True)):
        if rates:
            labels = labeller.thread(head_for(thread, call.setup)) | labeller.call(thread, call)
            key = tuple(labels.values())
            if key not in groups:
                groups[key] = labels, [None] * len(thread.calls)
            groups[key][1][index] = rates
    return list(groups.values())


def _alike(charges: Iterable[Charge], by_call: bool) -> Iterable[list[Charge]]:
    """Charges that no dimension tells apart. Labelling each by itself would be the slow part."""
    groups: defaultdict[tuple[object, ...], list[Charge]] = defaultdict(list)
    for charge in charges:
        if charge.calls:
            block = charge.block
            groups[block.kind, block.tool, block.target, block.via, by_call and block.enters].append(charge)
    return groups.values()


def _not_yet_counted(charges: list[Charge], counted: set[int]) -> Usage:
    """A block that calls of several groups carried counts in the first of them, so that the rows add up."""
    if charges[0].block.kind in (Kind.OUTPUT, Kind.SIDE_CALL, Kind.FEE):
        return sample_of_charges(charges).usage
    new = [charge for charge in charges if id(charge.block) not in counted]
    counted.update(id(charge.block) for charge in new)
    return sample_of_charges(new).usage
