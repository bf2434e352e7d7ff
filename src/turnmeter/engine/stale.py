"""What file reads cost to carry after they had gone out of date."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from turnmeter.engine.attribution import Attribution, Charge
from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Kind, Trait


def stale_reads(attribution: Attribution) -> Iterator[tuple[str, Money]]:
    """Each such read's file, and an estimate of that cost at the rate of cache reads."""
    carried: list[Money] = []  # what one token cost to carry through the first so many calls
    for read, outdated_at in _outdated(attribution.charges):
        carried = carried or [0, *accumulate(x.cache_read if x else 0 for x in attribution.rates)]
        leaves = len(carried) - 1 if read.block.leaves is None else read.block.leaves
        cost = min(read.tokens * (carried[leaves] - carried[outdated_at]), read.cost)
        if cost > 0:
            yield read.block.target, cost


def _outdated(charges: list[Charge]) -> Iterator[tuple[Charge, int]]:
    """The reads whose file was edited, or read again in the same way, and the call at which it was."""
    arguments: dict[str, int] = {}
    current: defaultdict[str, list[Charge]] = defaultdict(list)

    def replaces(later: Block, read: Block) -> bool:
        is_same_read = arguments.get(read.tool_call_id) == arguments.get(later.tool_call_id)
        return bool(later.traits & Trait.EDITS) or (is_same_read and read.enters != later.enters)

    for charge in charges:
        block = charge.block
        if not (block.traits & (Trait.READS | Trait.EDITS) and block.target):
            continue
        if block.kind is Kind.TOOL_CALL:
            arguments[block.tool_call_id] = block.fingerprint
        elif block.kind is Kind.TOOL_RESULT and not block.traits & Trait.ERROR:
            reads = current[block.target]
            yield from ((read, block.enters) for read in reads if replaces(block, read.block))
            reads[:] = [read for read in reads if not replaces(block, read.block)]
            if block.traits & Trait.READS:
                reads.append(charge)
