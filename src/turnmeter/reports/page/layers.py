"""A thread's context as layers: where each block lies in every prompt, and what happened between calls."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from msgspec import json

from turnmeter.engine.attribution import Attribution, Charge, attribute
from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.findings import examine
from turnmeter.engine.cache.misses import Miss
from turnmeter.engine.samples import cost_of
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Thread
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.timeline import IDLE_SECONDS, gap_between, is_compacted_between


def drawn_sessions(store: Store, scope: Scope, sessions: Collection[str]) -> dict[str, list[bytes]]:
    """Each session's threads as JSON: the main ones first, then by time."""
    drawn: dict[str, list[bytes]] = {session: [] for session in sessions}
    parts = store.map(partial(_drawn, scope, set(sessions)), scope.selection.where(session=sessions))
    for session, *_, layers in sorted(chain.from_iterable(parts if sessions else ())):
        drawn[session].append(layers)
    return drawn


def _drawn(
    scope: Scope, sessions: set[str], threads: Iterable[Thread]
) -> list[tuple[str, bool, float, bytes]]:
    drawn = []
    for thread in threads:
        session = thread.session or UNKNOWN
        if session in sessions and any(map(scope.selection.bills, thread.calls)):
            layers = layers_of(thread, attribute(thread, scope), examine(scope, [thread]).misses, scope)
            drawn.append((session, bool(thread.subagent), thread.started or 0, json.encode(layers)))
    return drawn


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
                cost = cost_of(call, rates).usd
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
    if is_compacted_between(thread, previous, index):
        yield {"mark": "compaction"}
    if (gap := gap_between(thread, previous, index)) and gap > IDLE_SECONDS:
        yield {"mark": "gap", "seconds": gap}
