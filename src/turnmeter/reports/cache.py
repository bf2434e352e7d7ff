"""Explains the cache: misses by cause, the gaps between calls, compactions and blow-ups."""

from collections import Counter, defaultdict

from msgspec import Struct

from turnmeter.engine.cache.blowups import PATTERNS, swarms
from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.compactions import Measured
from turnmeter.engine.cache.findings import GAP_NAMES, Findings, examine
from turnmeter.engine.cache.misses import Miss
from turnmeter.model.cost import dollars
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill


class CacheTotal(Struct):
    misses: int
    tokens: int
    cost_usd: float  # over what hits would have cost
    billed_usd: float
    unpriced_tokens: int
    cache_hit_rate: float | None
    unexplained_share: float | None


class FixRow(Struct):
    fix: str
    misses: int
    cost_usd: float
    example: str


class CauseRow(Struct):
    cause: str
    reason: str
    summary: str
    misses: int
    tokens: int
    cost_usd: float
    unpriced_tokens: int
    evidence: dict[str, int]
    example: str
    fix: str  # all of `fixes`, as one text
    fixes: list[FixRow]


class MissRow(Struct, gc=False):
    cause: str
    reason: str
    evidence: str
    tokens: int
    cost_usd: float | None
    time: str | None
    session: str
    thread: str
    call: int
    model: str
    detail: str
    fix: str


class GapRow(Struct):
    gap: str
    calls: int
    misses: int


class CompactionRow(Struct):
    session: str
    time: str | None
    trigger: str
    before: int | None
    after: int
    kept: int | None
    summary: int | None
    seconds: float | None
    reread_tokens: int
    reread_calls: int


class BlowupRow(Struct):
    pattern: str
    summary: str
    session: str
    times: int
    cost_usd: float


class CacheReport(Struct):
    total: CacheTotal
    causes: list[CauseRow]
    misses: list[MissRow]
    gaps: list[GapRow]
    compactions: list[CompactionRow]
    blowups: list[BlowupRow]
    notes: list[str]


def cache_report(store: Store, scope: Scope) -> CacheReport:
    findings = Findings()
    for part in store.analyse(examine, scope):
        findings.merge(part)
    return cache_figures(findings, store, scope)


def cache_figures(findings: Findings, store: Store, scope: Scope) -> CacheReport:
    misses = findings.every_miss()
    billed = bill(store, scope)
    cost = sum(miss.cost for miss in misses)
    unexplained = sum(miss.cost for miss in misses if miss.reason == "unexplained")
    notes = list(billed.notes)
    if billed.total.usage.cache_unknown:
        notes.append("Calls without cache counts are neither hits nor misses here.")
    compactions = sorted(findings.compactions, key=lambda event: (event.time or 0, event.session))
    blowups = sorted([*findings.blowups, *swarms(findings.subagents)], key=lambda x: (-x.cost, x))
    return CacheReport(
        total=CacheTotal(
            misses=len(misses),
            tokens=sum(miss.tokens for miss in misses),
            cost_usd=dollars(cost),
            billed_usd=dollars(billed.total.cost.amount),
            unpriced_tokens=billed.total.cost.unpriced_tokens,
            cache_hit_rate=billed.total.usage.hit_rate,
            unexplained_share=unexplained / cost if cost else None,
        ),
        causes=causes_of(misses),
        misses=[_miss_row(miss, scope.selection) for miss in misses],
        gaps=[GapRow(name, findings.gaps[at], findings.missed_gaps[at]) for at, name in enumerate(GAP_NAMES)],
        compactions=[_compaction_row(event, scope.selection) for event in compactions],
        blowups=[
            BlowupRow(x.pattern, PATTERNS[x.pattern], x.session, x.times, dollars(x.cost)) for x in blowups
        ],
        notes=notes,
    )


def _miss_row(miss: Miss, selection: Selection) -> MissRow:
    return MissRow(
        cause=miss.cause,
        reason=miss.reason,
        evidence=miss.evidence,
        tokens=miss.tokens,
        cost_usd=None if miss.unpriced else dollars(miss.cost),
        time=selection.stamp(miss.time),
        session=miss.session,
        thread=miss.thread,
        call=miss.call,
        model=miss.model,
        detail=miss.detail,
        fix=miss.fix.text,
    )


def _compaction_row(event: Measured, selection: Selection) -> CompactionRow:
    fields = event._asdict()
    fields["time"] = selection.stamp(event.time)
    return CompactionRow(**fields)


def causes_of(misses: list[Miss]) -> list[CauseRow]:
    """From misses that come costliest first, so that each example is its group's costliest."""
    groups = defaultdict[str, list[Miss]](list)
    for miss in misses:
        groups[miss.reason].append(miss)
    return sorted(map(_cause_row, groups.values()), key=lambda row: (-row.cost_usd, row.reason))


def _cause_row(misses: list[Miss]) -> CauseRow:
    costliest = misses[0]
    fixes = _fixes(misses)
    each = " ".join(f"For {row.misses} of them: {row.fix}" for row in fixes)
    return CauseRow(
        cause=costliest.cause,
        reason=costliest.reason,
        summary=REASONS[costliest.reason].summary,
        misses=len(misses),
        tokens=sum(miss.tokens for miss in misses),
        cost_usd=dollars(sum(miss.cost for miss in misses)),
        unpriced_tokens=sum(miss.tokens for miss in misses if miss.unpriced),
        evidence=dict(Counter(miss.evidence for miss in misses).most_common()),
        example=costliest.detail,
        fix=each if len(fixes) > 1 else fixes[0].fix,
        fixes=fixes,
    )


def _fixes(misses: list[Miss]) -> list[FixRow]:
    groups = defaultdict[str, list[Miss]](list)
    for miss in misses:
        groups[miss.fix.text].append(miss)
    rows = [
        FixRow(fix, len(group), dollars(sum(miss.cost for miss in group)), group[0].detail)
        for fix, group in groups.items()
    ]
    return sorted(rows, key=lambda row: -row.cost_usd)
