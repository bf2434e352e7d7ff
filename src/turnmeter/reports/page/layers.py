"""A thread's context as layers: where each block lies in every prompt, and what happened between calls."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Literal

from msgspec import Raw, Struct, json

from turnmeter.engine.attribution import Attribution, Charge, attribute
from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.findings import examine
from turnmeter.engine.cache.misses import Miss
from turnmeter.engine.samples import cost_of
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Kind, Thread
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.timeline import IDLE_SECONDS, gap_between, is_compacted_between


class Layer(Struct, array_like=True, gc=False):
    """A block of context. Layers and steps are lists in JSON, since there are many."""

    kind: Kind
    tool: str
    target: str
    cost_usd: float
    entry_usd: float
    carry_usd: float
    rebuild_usd: float
    tokens: int
    unpriced_tokens: int
    calls: int


class Step(Struct, array_like=True, gc=False):
    time: str | None
    stretch: int
    context: int
    cache_read: int
    output: int
    cost_usd: float | None


class Stretch(Struct):
    """The layers that some steps in a row share, from the bottom up."""

    layers: Sequence[int]
    tokens: Sequence[int]


class Mark(Struct, omit_defaults=True):
    """Something that happened at a step, or just before it."""

    step: int
    mark: Literal["miss", "gap", "compaction"]
    seconds: float | None = None  # of a gap; the rest are of a miss
    about: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None


class DrawnThread(Struct, kw_only=True):
    thread: str
    subagent: str
    cost_usd: float
    unpriced_tokens: int
    layers: list[Layer]
    stretches: list[Stretch]
    steps: list[Step]
    marks: list[Mark]


class DrawnSession(Struct):
    threads: list[Annotated[Raw, DrawnThread]]  # encoded by the workers that drew them


def drawn_sessions(store: Store, scope: Scope, sessions: Collection[str]) -> dict[str, DrawnSession]:
    """A session's main threads come first, and then the others by time."""
    drawn = {session: DrawnSession([]) for session in sessions}
    parts = store.map(partial(_drawn, scope, set(sessions)), scope.selection.where(session=sessions))
    for session, *_, layers in sorted(chain.from_iterable(parts if sessions else ())):
        drawn[session].threads.append(Raw(layers))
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


def layers_of(thread: Thread, attribution: Attribution, misses: list[Miss], scope: Scope) -> DrawnThread:
    layout, charges = attribution.layout, attribution.charges
    steps: list[Step] = []
    marks: list[Mark] = []
    missed = {miss.call: miss for miss in misses}
    previous = -1
    for number, stretch in enumerate(layout.stretches):
        for index, _ in stretch.steps:
            call, rates = thread.calls[index], attribution.rates[index]
            if rates:
                marks += _marks_between(thread, previous, index, len(steps))
                if miss := missed.get(index):
                    marks.append(_mark_of(miss, len(steps)))
                cost = cost_of(call, rates).usd
                time = scope.selection.stamp(call.time)
                steps.append(Step(time, number, call.prompt, call.cache_read, call.output, cost))
            previous = index
    return DrawnThread(
        thread=thread.id,
        subagent=thread.subagent,
        cost_usd=dollars(sum(charge.cost for charge in charges)),
        unpriced_tokens=sum(charge.unpriced_tokens for charge in charges),
        layers=[_layer(charge) for charge in charges[: len(layout.blocks)]],
        stretches=[Stretch(stretch.slots, stretch.tokens) for stretch in layout.stretches],
        steps=steps,
        marks=marks,
    )


def _layer(charge: Charge) -> Layer:
    return Layer(
        charge.block.kind,
        charge.block.tool,
        charge.block.target,
        dollars(charge.cost),
        dollars(charge.entry),
        dollars(charge.carry),
        dollars(charge.rebuild),
        charge.tokens,
        charge.unpriced_tokens,
        charge.calls,
    )


def _mark_of(miss: Miss, step: int) -> Mark:
    about = f"{REASONS[miss.reason].summary} ({miss.detail})"
    cost = None if miss.unpriced else dollars(miss.cost)
    return Mark(step, "miss", about=about, tokens=miss.tokens, cost_usd=cost)


def _marks_between(thread: Thread, previous: int, index: int, step: int) -> Iterator[Mark]:
    if is_compacted_between(thread, previous, index):
        yield Mark(step, "compaction")
    if (gap := gap_between(thread, previous, index)) and gap > IDLE_SECONDS:
        yield Mark(step, "gap", seconds=gap)
