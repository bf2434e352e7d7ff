"""Explains the cache: misses by cause, the gaps between calls, compactions and blow-ups."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any, Final

from msgspec import Struct, field

from turnmeter.engine.cache.blowups import PATTERNS, Blowup, blowups_of, swarms
from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.chain import chain_of
from turnmeter.engine.cache.compactions import Measured, compactions_of
from turnmeter.engine.cache.misses import Miss, diagnose
from turnmeter.engine.cache.openings import Opening, misses_between, opening_of
from turnmeter.model.cost import Money, dollars
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.usage import grand_total

_GAP_LIMITS: Final = (60, 300, 1800, 3600, 43200)
_GAP_NAMES: Final = ("under 1m", "1m to 5m", "5m to 30m", "30m to 1h", "1h to 12h", "over 12h")


class Findings(Struct):
    """Those of any two sets of threads add up."""

    misses: list[Miss] = []
    openings: list[Opening] = []
    compactions: list[Measured] = []
    blowups: list[Blowup] = []
    subagents: list[tuple[str, str, str, Money]] = []
    gaps: Counter[int] = field(default_factory=Counter)
    missed_gaps: Counter[int] = field(default_factory=Counter)

    def merge(self, other: "Findings") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name).__iadd__(getattr(other, name)))


def examine(scope: Scope, threads: Iterable[Thread]) -> Findings:
    findings, bills = Findings(), scope.selection.bills
    for thread in threads:
        links = chain_of(thread, scope.prices)
        misses, compactions = diagnose(thread, scope, links), list(compactions_of(thread, scope))
        findings.misses += misses
        findings.compactions += compactions
        findings.blowups += blowups_of(thread, links, compactions, scope)
        if opening := opening_of(thread, links, scope):
            findings.openings.append(opening)
        if thread.subagent:
            cost = sum(scope.prices.of(call).cost(call) for call in thread.calls if bills(call))
            findings.subagents.append((thread.session, thread.id, thread.parent, cost))
        gaps = {
            x.index: bisect_left(_GAP_LIMITS, x.gap) for x in links if x.gap is not None and bills(x.call)
        }
        findings.gaps.update(gaps.values())
        findings.missed_gaps.update(gaps[miss.call] for miss in misses if miss.call in gaps)
    return findings


def cache_report(store: Store, scope: Scope) -> dict[str, Any]:
    findings = Findings()
    for part in store.map(partial(examine, scope), scope.selection):
        findings.merge(part)
    return cache_figures(findings, store, scope)


def cache_figures(findings: Findings, store: Store, scope: Scope) -> dict[str, Any]:
    stamp = scope.selection.stamp
    misses = sorted(
        [*findings.misses, *misses_between(findings.openings)], key=lambda x: (-x.cost, x.thread, x.call)
    )
    bill, cost = grand_total(store, scope), sum(miss.cost for miss in misses)
    unexplained = sum(miss.cost for miss in misses if miss.cause == "unexplained")
    notes = bill.notes()
    if bill.totals.cache_unknown:
        notes.append("Calls without cache counts are neither hits nor misses here.")
    return {
        "total": {
            "misses": len(misses),
            "tokens": sum(miss.tokens for miss in misses),
            "cost_usd": dollars(cost),
            "billed_usd": dollars(bill.totals.cost),
            "unpriced_tokens": bill.totals.unpriced_tokens,
            "cache_hit_rate": bill.totals.hit_rate,
            "unexplained_share": unexplained / cost if cost else None,
        },
        "causes": _causes(misses),
        "misses": [
            {"cause": miss.cause, "reason": miss.reason, "evidence": miss.evidence, "tokens": miss.tokens}
            | {"cost_usd": None if miss.unpriced else dollars(miss.cost), "time": stamp(miss.time)}
            | {"session": miss.session, "thread": miss.thread, "call": miss.call, "model": miss.model}
            | {"detail": miss.detail, "fix": REASONS[miss.reason].fix}
            for miss in misses
        ],
        "gaps": [
            {"gap": name, "calls": findings.gaps[index], "misses": findings.missed_gaps[index]}
            for index, name in enumerate(_GAP_NAMES)
        ],
        "compactions": [
            event._asdict() | {"time": stamp(event.time)}
            for event in sorted(findings.compactions, key=lambda event: (event.time or 0, event.session))
        ],
        "blowups": [
            {"pattern": x.pattern, "summary": PATTERNS[x.pattern], "session": x.session, "times": x.times}
            | {"cost_usd": dollars(x.cost)}
            for x in sorted([*findings.blowups, *swarms(findings.subagents)], key=lambda x: (-x.cost, x))
        ],
        "notes": notes,
    }


def _causes(misses: list[Miss]) -> list[dict[str, Any]]:
    groups: defaultdict[str, list[Miss]] = defaultdict(list)
    for miss in misses:
        groups[miss.reason].append(miss)
    rows = [
        {"cause": REASONS[reason].cause, "reason": reason, "summary": REASONS[reason].summary}
        | {"misses": len(group), "tokens": sum(miss.tokens for miss in group)}
        | {"cost_usd": dollars(sum(miss.cost for miss in group))}
        | {"unpriced_tokens": sum(miss.tokens for miss in group if miss.unpriced)}
        | {"evidence": dict(Counter(miss.evidence for miss in group).most_common())}
        | {"example": group[0].detail, "fix": REASONS[reason].fix}
        for reason, group in groups.items()
    ]
    return sorted(rows, key=lambda row: (-row["cost_usd"], row["reason"]))
