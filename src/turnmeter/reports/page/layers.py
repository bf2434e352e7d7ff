"""A thread's context as layers: where each block lies in every prompt, and what happened between calls."""

from collections.abc import Iterator
from typing import Any

from turnmeter.engine.attribution import Attribution, Charge
from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.misses import Miss
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Scope
from turnmeter.reports.timeline import IDLE_SECONDS


def layers_of(thread: Thread, attribution: Attribution, misses: list[Miss], scope: Scope) -> dict[str, Any]:
    """Layers and steps are lists, since there are many: web/src/figures.ts names the places."""
    layout, charges = attribution.layout, attribution.charges
    steps, marks = list[tuple[Any, ...]](), list[dict[str, Any]]()
    missed = {miss.call: miss for miss in misses}
    previous = -1
    for number, stretch in enumerate(layout.stretches):
        for index, _ in stretch.steps:
            call, rates = thread.calls[index], attribution.rates[index]
            if rates:
                found = list(_events(thread, previous, index))
                if miss := missed.get(index):
                    cost = None if miss.unpriced else dollars(miss.cost)
                    about = f"{REASONS[miss.reason].summary} ({miss.detail})"
                    found.append({"mark": "miss", "about": about, "tokens": miss.tokens, "cost_usd": cost})
                marks += [{"step": len(steps)} | mark for mark in found]
                cost = None if rates.unpriced_tokens(call) else dollars(rates.cost(call))
                time = scope.selection.stamp(call.time)
                steps.append((time, number, call.prompt, call.cache_read, call.output, cost))
            previous = index
    return {
        "thread": thread.id,
        "subagent": thread.subagent,
        "cost_usd": dollars(sum(charge.cost for charge in charges)),
        "unpriced_tokens": sum(charge.unpriced_tokens for charge in charges),
        "layers": [_layer(charge) for charge in charges[: len(layout.blocks)]],
        "stretches": [{"layers": stretch.slots, "tokens": stretch.tokens} for stretch in layout.stretches],
        "steps": steps,
        "marks": marks,
    }


def _layer(charge: Charge) -> tuple[Any, ...]:
    block, costs = charge.block, (charge.cost, charge.entry, charge.carry, charge.rebuild)
    counts = charge.tokens, charge.unpriced_tokens, charge.calls
    return block.kind, block.tool, block.target, *map(dollars, costs), *counts


def _events(thread: Thread, previous: int, index: int) -> Iterator[dict[str, Any]]:
    """What happened between two steps."""
    if any(previous < event.before_call <= index for event in thread.compactions):
        yield {"mark": "compaction"}
    before, now = thread.calls[previous].time, thread.calls[index].time
    if previous >= 0 and before and now and now - before > IDLE_SECONDS:
        yield {"mark": "gap", "seconds": now - before}
