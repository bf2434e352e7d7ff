"""Splits a thread's bill among its blocks, exactly.

A prompt is laid out in order: its first `cache_read` tokens pay the read rate, the next the write rates,
and the rest the input rate. A block pays its *entry* on its first call. After that it pays *carry* for
being read from the cache, and *rebuild* for being written or sent uncached again.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul, sub
from typing import NamedTuple

from turnmeter.engine.sizing import Layout, Stretch, lay_out
from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Call, Kind, Record, Thread
from turnmeter.query.selection import Scope
from turnmeter.rules.prices.rates import Rates


class Charge(Record):
    """What one block, or one cost that is not context, comes to over the selected calls."""

    block: Block
    tokens: int = 0  # its size when it entered
    calls: int = 0  # that carried it
    entry: Money = 0
    carry: Money = 0
    rebuild: Money = 0
    unpriced_tokens: int = 0

    @property
    def cost(self) -> Money:
        return self.entry + self.carry + self.rebuild


class Attribution(NamedTuple):
    layout: Layout
    charges: list[Charge]  # one for each of the layout's blocks, then those that are not context
    rates: list[Rates | None]  # of each call; None where it is not selected


def attribute(thread: Thread, scope: Scope) -> Attribution:
    layout = lay_out(thread, scope.prices.image_rules)
    bills, rates_of = scope.selection.bills, scope.prices.of
    rates = [rates_of(call) if bills(call) else None for call in thread.calls]
    return Attribution(layout, charges_of(thread, layout, rates), rates)


def charges_of(thread: Thread, layout: Layout, rates: Sequence[Rates | None]) -> list[Charge]:
    """Over the calls that have rates."""
    charges = list(map(Charge, layout.blocks))
    previous = -1
    for stretch in layout.stretches:
        _charge_stretch(stretch, [charges[slot] for slot in stretch.slots], thread.calls, rates, previous)
        previous = stretch.steps[-1][0]
    return [*charges, *_other_charges(thread, rates)]


def segments(call: Call, rates: Rates) -> tuple[tuple[str, int, Money], ...]:
    return (
        ("cache_read", call.cache_read, rates.cache_read),
        ("long_write", call.long_write, rates.long_write),
        ("cache_write", call.cache_write - call.long_write, rates.cache_write),
        ("input", call.input, rates.input),
    )


class _Ranges:
    """Rates that apply to ranges of a prompt's tokens, collected for each block in linear time.

    A range is noted at the two blocks where it starts and ends, and one running sum covers those between.
    """

    def __init__(self, offsets: list[int]) -> None:
        self._offsets = offsets
        self._edges = [0] * len(offsets)
        self._refunds = [0] * len(offsets)

    def add(self, start: int, end: int, rate: int) -> None:
        offsets = self._offsets
        first, after = start and bisect_right(offsets, start) - 1, bisect_left(offsets, end)
        self._edges[first] += rate
        self._edges[after] -= rate
        self._refunds[first] += (start - offsets[first]) * rate
        self._refunds[after - 1] += (offsets[after] - end) * rate

    def move_to_entry(
        self, start: int, end: int, rate: int, fresh: Sequence[int], charges: list[Charge]
    ) -> None:
        """Takes back what a range charged the blocks that are new in this call, and makes it their entry."""
        offsets = self._offsets
        for at in fresh:
            low, high = offsets[at], offsets[at + 1]
            if low < end and high > start:
                cost = ((high if high < end else end) - (low if low > start else start)) * rate
                charges[at].entry += cost
                self._refunds[at] += cost

    def amounts(self, tokens: list[int]) -> Iterator[int]:
        return map(sub, map(mul, tokens, accumulate(self._edges)), self._refunds)


def _charge_stretch(
    stretch: Stretch, charges: list[Charge], calls: list[Call], rates: Sequence[Rates | None], previous: int
) -> None:
    """`previous` is the index of the step before the stretch."""
    offsets = list(accumulate(stretch.tokens, initial=0))
    carry, rebuild, unpriced = _Ranges(offsets), _Ranges(offsets), _Ranges(offsets)
    calls_ending = [0] * len(offsets)
    fresh: Sequence[int] = [at for at in range(stretch.steps[0][1]) if charges[at].block.enters > previous]
    known = None
    for index, count in stretch.steps:
        if known is not None:
            fresh = range(known, count)
        known = count
        if not (call_rates := rates[index]):
            continue
        calls_ending[count] += 1
        start = 0
        first_fresh = offsets[fresh[0] if fresh else count]
        for name, tokens, rate in segments(calls[index], call_rates):
            if not tokens:
                continue
            end = start + tokens
            ranges = carry if name == "cache_read" else rebuild
            ranges.add(start, end, rate)
            if call_rates.missing and name in call_rates.missing:
                unpriced.add(start, end, 1)
            if first_fresh < end:
                ranges.move_to_entry(start, end, rate, fresh, charges)
            start = end
    carried = sum(calls_ending)
    amounts = (ranges.amounts(stretch.tokens) for ranges in (carry, rebuild, unpriced))
    for charge, tokens, ended, read, rebuilt, missing in zip(
        charges, stretch.tokens, calls_ending, *amounts, strict=False
    ):
        carried -= ended
        charge.tokens = charge.tokens or tokens
        charge.calls += carried
        charge.carry += read
        charge.rebuild += rebuilt
        charge.unpriced_tokens += missing


def _other_charges(thread: Thread, rates: Sequence[Rates | None]) -> Iterator[Charge]:
    """Output, fees, and calls beside the conversation, each under the skill that was at work."""
    charges: dict[tuple[Kind, str, str], Charge] = {}
    output = Kind.OUTPUT

    def add(kind: Kind, name: str, index: int, tokens: int, cost: Money, unpriced: int) -> None:
        key = kind, name, thread.calls[index].skill
        charge = charges.get(key) or charges.setdefault(key, Charge(Block(kind, index, target=name)))
        charge.tokens += tokens
        charge.calls += 1
        charge.entry += cost
        charge.unpriced_tokens += unpriced

    for index, (call, rate) in enumerate(zip(thread.calls, rates, strict=True)):
        if rate is None:
            continue
        if call.purpose:
            cost = rate.prompt_cost(call) + call.output * rate.output
            add(
                Kind.SIDE_CALL,
                call.purpose,
                index,
                call.prompt + call.output,
                cost,
                rate.unpriced_tokens(call),
            )
        else:
            visible = call.output
            unpriced = "output" in rate.missing
            if call.reasoning and (reasoning := min(call.reasoning, visible)):
                add(output, "reasoning", index, reasoning, reasoning * rate.output, reasoning * unpriced)
                visible -= reasoning
            if visible:
                add(output, "", index, visible, visible * rate.output, visible * unpriced)
        for meter, fee in rate.fees_of(call) if call.meters else ():
            add(Kind.FEE, meter.value, index, 0, fee, 0)
    yield from charges.values()
