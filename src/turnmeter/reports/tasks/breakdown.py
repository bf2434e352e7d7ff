"""Explains a difference in cost: by the lines of the bill, and by the content that carried it."""

from collections.abc import Iterable, Set
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from turnmeter.engine.samples import block_samples
from turnmeter.model.cost import Money, dollars
from turnmeter.model.sample import Labels, Sample
from turnmeter.model.thread import Thread
from turnmeter.query.aggregate import aggregate
from turnmeter.query.labels import Labeller
from turnmeter.query.marks import by_attempt
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.tasks.attempts import Key, Run, attempt_or_session
from turnmeter.reports.tasks.figures import spent_on

_BY = ("kind", "tool")


class Part(NamedTuple):
    """For one attempt, on average. Content's tokens count once, however many calls carried them."""

    cost_usd: float = 0
    tokens: float = 0


Parts: TypeAlias = dict[str, Part]


class Change(Struct):
    """One part of an average attempt, on two sides."""

    name: str
    before_usd: float
    after_usd: float
    change_usd: float
    before_tokens: float
    after_tokens: float


def bill_lines_of(runs: list[Run]) -> Parts:
    spent = spent_on(runs)
    cost, usage = spent.cost, spent.usage
    lines = {
        "input": (cost.input, usage.input),
        "cache write": (cost.cache_write, usage.cache_write),
        "cache read": (cost.cache_read, usage.cache_read),
        "output": (cost.output, usage.output),
        "tool fees": (cost.tool_fees, 0),
    }
    lines["audio and image rates"] = cost.amount - sum(amount for amount, _ in lines.values()), 0
    return {name: _average(amount, tokens, runs) for name, (amount, tokens) in lines.items()}


def content_of(store: Store, scope: Scope, runs: list[Run]) -> Parts:
    """Empty if the sources show no content. Its parts add up to the cost of an attempt."""
    if not any(run.has_content for run in runs):
        return {}
    keys = {key for run in runs for key in (run.key, *run.included)}
    parts = store.map(partial(_samples_of, keys, Scope(Selection(), scope.prices)), Selection())
    groups = aggregate(chain.from_iterable(parts), _BY)
    return {_name(x.labels): _average(x.cost.amount, x.usage.block_tokens, runs) for x in groups}


def _samples_of(keys: Set[Key], scope: Scope, threads: Iterable[Thread]) -> list[Sample]:
    labeller = Labeller(_BY)
    parts = ((part, attempt_or_session(part)) for thread in threads for part in by_attempt(thread))
    wanted = (part for part, attempt in parts if (attempt.task, attempt.id) in keys)
    return aggregate((sample for part in wanted for sample in block_samples(part, scope, labeller)), _BY)


def _name(labels: Labels) -> str:
    kind, tool = labels["kind"], labels["tool"]
    return kind if tool == f"({kind})" else f"{kind}: {tool}"


def _average(amount: Money, tokens: int, runs: list[Run]) -> Part:
    return Part(dollars(amount) / len(runs), tokens / len(runs))


def difference(before: Parts, after: Parts) -> list[Change]:
    """The largest change first."""
    pairs = [(name, before.get(name, Part()), after.get(name, Part())) for name in sorted(before | after)]
    changes = [
        Change(name, old.cost_usd, new.cost_usd, new.cost_usd - old.cost_usd, old.tokens, new.tokens)
        for name, old, new in pairs
        if any(old) or any(new)
    ]
    return sorted(changes, key=lambda change: -abs(change.change_usd))
