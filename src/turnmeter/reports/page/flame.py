"""The bill as a tree, for a flame graph: who spent it, then on which kind of content, tool and target."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Final

from msgspec import Struct

from turnmeter.engine.samples import block_samples
from turnmeter.model.cost import Money, dollars
from turnmeter.model.sample import Sample
from turnmeter.model.thread import Thread
from turnmeter.query.aggregate import RunningAggregate, aggregate
from turnmeter.query.labels import Labeller
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store

OWNERS: Final = ("project", "session", "subagent")
CONTENT: Final = ("kind", "tool", "target")
LEVELS: Final = (*OWNERS, *CONTENT)
_FOLDED: Final = "folded"


class Node(Struct, array_like=True, gc=False):
    """One box of the graph. Its figures include its children's, and what has no name at their level."""

    level: str
    name: str
    cost_usd: float
    entry_usd: float
    carry_usd: float
    rebuild_usd: float
    tokens: int
    unpriced_tokens: int
    children: list["Node"]


class Flames(Struct):
    by_session: Node
    by_content: Node


def flames(store: Store, scope: Scope, floor: Money, large_sessions: Collection[str] | None) -> Flames:
    """Nodes that cost less than `floor` are folded. Only `large_sessions` can reach it; None is all."""
    if large_sessions is None:
        (samples,) = _samples(store, scope, [LEVELS])
        return Flames(_root(samples, LEVELS, floor), _root(samples, CONTENT, floor))
    content, owners = _samples(store, scope, [CONTENT, OWNERS])
    of_large = Scope(scope.selection.where(session=sorted(large_sessions)), scope.prices)
    (detailed,) = _samples(store, of_large, [LEVELS]) if large_sessions else [[]]
    samples = [
        *(sample for sample in detailed if sample.labels["session"] in large_sessions),
        *(sample for sample in owners if sample.labels["session"] not in large_sessions),
    ]
    return Flames(_root(samples, LEVELS, floor), _root(content, CONTENT, floor))


def _samples(store: Store, scope: Scope, groupings: list[tuple[str, ...]]) -> list[list[Sample]]:
    """Aggregated in each of several ways, from one pass over the threads."""
    totals = [RunningAggregate(by) for by in groupings]
    for part in store.analyse(partial(_samples_of, groupings), scope):
        for total, samples in zip(totals, part, strict=True):
            total.add(samples)
    return [total.groups() for total in totals]


def _samples_of(
    groupings: list[tuple[str, ...]], scope: Scope, threads: Iterable[Thread]
) -> list[list[Sample]]:
    labeller = Labeller(LEVELS)
    samples = [sample for thread in threads for sample in block_samples(thread, scope, labeller)]
    return [aggregate(samples, by) for by in groupings]


def _root(samples: list[Sample], levels: Sequence[str], floor: Money) -> Node:
    total, children = _tree(samples, levels, floor)
    return _node("all", "all", total, children)


def _tree(samples: list[Sample], levels: Sequence[str], floor: Money) -> tuple[Sample, list[Node]]:
    """The samples' sum, and a node for each name that they have at the first level where they have one."""
    groups: defaultdict[tuple[int, str], list[Sample]] = defaultdict(list)
    parts = []
    for sample in samples:
        if place := _place_of(sample, levels):
            groups[place].append(sample)
        else:
            parts.append(sample)
    nodes, small = [], []
    for (depth, name), members in groups.items():
        if sum([member.cost.amount for member in members]) < floor:
            small.append((levels[depth], name, members))
            continue
        total, children = _tree(members, levels[depth + 1 :], floor)
        parts.append(total)
        nodes.append(_node(levels[depth], name, total, children))
    nodes.sort(key=lambda node: (-node.cost_usd, -node.unpriced_tokens, node.name))
    if small:
        level, name = small[0][:2] if len(small) == 1 else (_FOLDED, f"{len(small):,} smaller")
        parts.append(Sample.sum([member for *_, members in small for member in members]))
        nodes.append(_node(level, name, parts[-1], []))
    return Sample.sum(parts), nodes


def _place_of(sample: Sample, levels: Sequence[str]) -> tuple[int, str] | None:
    """The first level at which it has a name. A block with no tool or target has its kind in brackets."""
    for depth, level in enumerate(levels):
        name = sample.labels.get(level)
        if name and name != f"({sample.labels.get('kind')})":
            return depth, name
    return None


def _node(level: str, name: str, sample: Sample, children: list[Node]) -> Node:
    cost = sample.cost
    return Node(
        level,
        name,
        dollars(cost.amount),
        dollars(cost.entry),
        dollars(cost.carry),
        dollars(cost.rebuild),
        sample.usage.block_tokens,
        cost.unpriced_tokens,
        children,
    )
