"""Explains a difference in cost: by the lines of the bill, and by the content that carried it."""

from collections.abc import Iterable, Set
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from turnmeter.model.cost import dollars
from turnmeter.model.thread import Thread
from turnmeter.query.marks import by_attempt
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.profile import Profile, profile_threads
from turnmeter.reports.tasks.attempts import Key, Run, Spend, attempt_or_session

_BY = ("kind", "tool")


class Part(NamedTuple):
    """For one attempt, on average. Content's tokens count once, however many calls carried them."""

    cost_usd: float = 0
    tokens: float = 0


Parts: TypeAlias = dict[str, Part]


def bill_of(runs: list[Run]) -> Parts:
    spend = Spend.of([run.spend for run in runs])
    lines = {
        "input": (spend.input_cost, spend.input),
        "cache write": (spend.write_cost, spend.cache_write),
        "cache read": (spend.read_cost, spend.cache_read),
        "output": (spend.output_cost, spend.output),
        "tool fees": (spend.fees, 0),
    }
    lines["audio and image rates"] = spend.cost - sum(cost for cost, _ in lines.values()), 0
    return {
        name: Part(dollars(cost) / len(runs), tokens / len(runs)) for name, (cost, tokens) in lines.items()
    }


def content_of(store: Store, scope: Scope, runs: list[Run]) -> Parts:
    """Empty if the sources show no content. Its parts add up to the cost of an attempt."""
    if not any(run.has_content for run in runs):
        return {}
    everything, profile = Scope(Selection(), scope.prices), Profile(_BY)
    keys = {key for run in runs for key in (run.key, *run.included)}
    for part in store.map(partial(_profile, everything, keys), everything.selection):
        profile.merge(part)
    return {
        kind if tool == f"({kind})" else f"{kind}: {tool}": Part(
            dollars(share.cost) / len(runs), share.tokens / len(runs)
        )
        for (kind, tool), share in profile.groups.items()
    }


def _profile(scope: Scope, keys: Set[Key], threads: Iterable[Thread]) -> Profile:
    parts = ((part, attempt_or_session(part)) for thread in threads for part in by_attempt(thread))
    return profile_threads(
        scope, _BY, (part for part, attempt in parts if (attempt.task, attempt.id) in keys)
    )


def difference(before: Parts, after: Parts) -> list[dict[str, Any]]:
    """The largest change first."""
    pairs = [(name, before.get(name, Part()), after.get(name, Part())) for name in sorted(before | after)]
    return [
        {
            "name": name,
            "before_usd": old.cost_usd,
            "after_usd": new.cost_usd,
            "change_usd": new.cost_usd - old.cost_usd,
            "before_tokens": old.tokens,
            "after_tokens": new.tokens,
        }
        for name, old, new in sorted(pairs, key=lambda pair: -abs(pair[2].cost_usd - pair[1].cost_usd))
        if any(old) or any(new)
    ]
