"""All that is found about the cache in some threads, in a form that adds up across batches."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from typing import Final

from msgspec import Struct, field

from turnmeter.engine.cache.blowups import Blowup, Subagent, blowups_of
from turnmeter.engine.cache.chain import chain_of
from turnmeter.engine.cache.compactions import Measured, compactions_of
from turnmeter.engine.cache.misses import Miss, diagnose
from turnmeter.engine.cache.openings import Opening, misses_between, opening_of
from turnmeter.model.thread import Thread
from turnmeter.query.selection import Scope

GAP_NAMES: Final = ("under 1m", "1m to 5m", "5m to 30m", "30m to 1h", "1h to 12h", "over 12h")
_GAP_LIMITS: Final = (60, 300, 1800, 3600, 43200)


class Findings(Struct):
    misses: list[Miss] = []  # within threads
    openings: list[Opening] = []
    compactions: list[Measured] = []
    blowups: list[Blowup] = []
    subagents: list[Subagent] = []
    gaps: Counter[int] = field(default_factory=Counter)  # calls, by index in GAP_NAMES
    missed_gaps: Counter[int] = field(default_factory=Counter)

    def merge(self, other: "Findings") -> None:
        self.misses += other.misses
        self.openings += other.openings
        self.compactions += other.compactions
        self.blowups += other.blowups
        self.subagents += other.subagents
        self.gaps.update(other.gaps)
        self.missed_gaps.update(other.missed_gaps)

    def every_miss(self) -> list[Miss]:
        """Those within threads and between them, the costliest first."""
        misses = [*self.misses, *misses_between(self.openings)]
        return sorted(misses, key=lambda miss: (-miss.cost, miss.thread, miss.call))


def examine(scope: Scope, threads: Iterable[Thread]) -> Findings:
    findings = Findings()
    bills = scope.selection.bills
    for thread in threads:
        links = chain_of(thread, scope.prices)
        misses = diagnose(thread, scope, links)
        compactions = list(compactions_of(thread, scope))
        findings.misses += misses
        findings.compactions += compactions
        findings.blowups += blowups_of(thread, links, compactions, scope)
        if opening := opening_of(thread, links, scope):
            findings.openings.append(opening)
        if thread.subagent:
            cost = sum(scope.prices.of(call).cost(call) for call in thread.calls if bills(call))
            findings.subagents.append(Subagent(thread.session, thread.id, thread.parent, cost))
        gaps = {
            x.index: bisect_left(_GAP_LIMITS, x.gap) for x in links if x.gap is not None and bills(x.call)
        }
        findings.gaps.update(gaps.values())
        findings.missed_gaps.update(gaps[miss.call] for miss in misses if miss.call in gaps)
    return findings
