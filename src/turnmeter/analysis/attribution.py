"""Splits a thread's bill among its blocks, exactly.

A prompt is laid out in order: its first `cache_read` tokens pay the read rate, the next the write rates,
and the rest the input rate. A block pays its *entry* on its first call. After that it pays *carry* for
being read from the cache, and *rebuild* for being written or sent uncached again.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from turnmeter.analysis.selection import Scope
from turnmeter.analysis.sizing import Layout, Stretch, lay_out
from turnmeter.model import Block, Call, Kind, Money, Record, Thread
from turnmeter.rules.rates import Rates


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
    charges = [Charge(block) for block in layout.blocks]
    previous = -1
    for stretch in layout.stretches:
        _Sweep(stretch, charges).run(thread.calls, rates, previous)
        previous = stretch.steps[-1][0]
    charges += _other_charges(thread, rates)
    return Attribution(layout, charges, rates)


def segments(call: Call, rates: Rates) -> tuple[tuple[str, int, Money], ...]:
    return (
        ("cache_read", call.cache_read, rates.cache_read),
        ("long_write", call.long_write, rates.long_write),
        ("cache_write", call.cache_write - call.long_write, rates.cache_write),
        ("input", call.input, rates.input),
    )


class _Sweep:
    """Charges one stretch in time linear in its calls plus its blocks.

    A rate that applies to a range of whole blocks is noted at the range's two ends, and one running sum
    over the blocks collects all of them at the end.
    """

    def __init__(self, stretch: Stretch, charges: list[Charge]) -> None:
        self.stretch = stretch
        self.charges = [charges[slot] for slot in stretch.slots]
        self.offsets = list(accumulate(stretch.tokens, initial=0))
        self.edges = {part: [0] * len(self.offsets) for part in ("carry", "rebuild", "unpriced_tokens")}
        self.last_carried = [0] * len(self.offsets)

    def run(self, calls: list[Call], rates: list[Rates | None], previous: int) -> None:
        known = 0
        for index, count in self.stretch.steps:
            fresh = [at for at in range(known, count) if self.charges[at].block.enters > previous]
            if call_rates := rates[index]:
                self._charge_call(calls[index], call_rates, fresh)
                self.last_carried[count] += 1
            known, previous = count, index
        self._collect()

    def _charge_call(self, call: Call, rates: Rates, fresh: list[int]) -> None:
        offsets, start = self.offsets, 0
        for name, tokens, rate in segments(call, rates):
            if not tokens:
                continue
            end = start + tokens
            part = "carry" if name == "cache_read" else "rebuild"
            if name in rates.missing:
                self._charge_range("unpriced_tokens", start, end, 1)
            self._charge_range(part, start, end, rate)
            if fresh and offsets[fresh[0]] < end:
                for at in fresh:
                    overlap = min(end, offsets[at + 1]) - max(start, offsets[at])
                    if overlap > 0:
                        charge = self.charges[at]
                        charge.entry += overlap * rate
                        setattr(charge, part, getattr(charge, part) - overlap * rate)
            start = end

    def _charge_range(self, part: str, start: int, end: int, rate: int) -> None:
        """Charges the blocks that the range touches in full, then refunds the two ends that stick out."""
        offsets = self.offsets
        first, after = bisect_right(offsets, start) - 1, bisect_left(offsets, end)
        edges = self.edges[part]
        edges[first] += rate
        edges[after] -= rate
        for at, outside in ((first, start - offsets[first]), (after - 1, offsets[after] - end)):
            if outside:
                setattr(self.charges[at], part, getattr(self.charges[at], part) - outside * rate)

    def _collect(self) -> None:
        carried = sum(self.last_carried)
        sums = (accumulate(edges) for edges in self.edges.values())
        for charge, tokens, ended, carry, rebuild, unpriced in zip(
            self.charges, self.stretch.tokens, self.last_carried, *sums, strict=False
        ):
            carried -= ended
            charge.tokens = charge.tokens or tokens
            charge.calls += carried
            charge.carry += tokens * carry
            charge.rebuild += tokens * rebuild
            charge.unpriced_tokens += tokens * unpriced


def _other_charges(thread: Thread, rates: list[Rates | None]) -> Iterator[Charge]:
    """Output, fees, and calls beside the conversation, each under the skill that was at work."""
    charges: dict[tuple[Kind, str, str], Charge] = {}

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
            reasoning, unpriced = min(call.reasoning or 0, call.output), "output" in rate.missing
            for name, tokens in (("reasoning", reasoning), ("", call.output - reasoning)):
                if tokens:
                    add(Kind.OUTPUT, name, index, tokens, tokens * rate.output, tokens * unpriced)
        for meter, fee in rate.fees_of(call) if call.meters else ():
            add(Kind.FEE, meter.value, index, 0, fee, 0)
    yield from charges.values()
