"""The first screen: the trend, and where the money went."""

from collections.abc import Callable
from datetime import date, timedelta
from typing import Final

from msgspec import Struct

from turnmeter.query.aggregate import aggregate
from turnmeter.query.dimensions import PERIODS, UNKNOWN
from turnmeter.query.labels import Labeller
from turnmeter.query.selection import Scope
from turnmeter.query.store import Grain, Store
from turnmeter.reports.advice.options import InForce
from turnmeter.reports.advice.results import Advice
from turnmeter.reports.bill import bill
from turnmeter.reports.profile import ContentFigures, HeavyBlock, content, profile_of
from turnmeter.reports.results import Row
from turnmeter.reports.usage import Figures, Total, rows_by, total_of

_MOST_POINTS: Final = 60
_CALLS_ADVISED_AT_ONCE: Final = 10_000  # more would keep the first screen waiting
_CONTENT: Final = ("kind", "tool")


class NoCalls(Struct):
    """The figures of a period with no data: its cost is unknown, not zero."""

    cost_usd: None = None


class Overview(Struct):
    first_day: str | None
    last_day: str | None
    period: str
    sessions: int
    trend: list[Row[Figures | NoCalls]]
    agents: list[Row[Figures]]
    rows: list[Row[ContentFigures]]
    heaviest_blocks: list[HeavyBlock]
    advice: list[Advice]
    total: Total
    notes: list[str]


def overview(store: Store, scope: Scope, in_force: Callable[[], InForce] = InForce) -> Overview:
    billed = bill(store, scope, (*PERIODS, "agent"))
    days = sorted({sample.labels["day"] for sample in billed.samples} - {UNKNOWN})
    span = (date.fromisoformat(days[-1]) - date.fromisoformat(days[0])).days + 1 if days else 0
    period = "day" if span <= _MOST_POINTS else "week" if span <= 7 * _MOST_POINTS else "month"
    profile = profile_of(content(store, scope, _CONTENT), _CONTENT, billed.notes)
    _add_session_shares(profile.heaviest_blocks, store, scope)
    return Overview(
        first_day=days[0] if days else None,
        last_day=days[-1] if days else None,
        period=period,
        sessions=_count_sessions(store, scope),
        trend=_without_holes(rows_by(billed, period), period),
        agents=rows_by(billed, "agent"),
        rows=profile.rows,
        heaviest_blocks=profile.heaviest_blocks,
        advice=_top_advice(store, scope, in_force())
        if 0 < billed.total.usage.calls <= _CALLS_ADVISED_AT_ONCE
        else [],
        total=total_of(billed),
        notes=billed.notes,
    )


def _count_sessions(store: Store, scope: Scope) -> int:
    selection = scope.selection
    heads = store.tallies(selection, Grain(("session",), scope.prices))
    return len({thread.session for thread, tallies in heads if selection.tallies_in(thread, tallies)})


def _add_session_shares(blocks: list[HeavyBlock], store: Store, scope: Scope) -> None:
    theirs = scope.selection.where(session={block.session or UNKNOWN for block in blocks})
    samples = bill(store, Scope(theirs, scope.prices), ["session"]).samples if blocks else []
    costs = {group.labels["session"]: group.cost.usd for group in aggregate(samples, ["session"])}
    for block in blocks:
        block.session_share = block.cost_usd / (costs[block.session or UNKNOWN] or 1)


def _top_advice(store: Store, scope: Scope, in_force: InForce) -> list[Advice]:
    from turnmeter.reports.advice.ranking import advise

    return sorted(advise(store, scope, in_force).advice, key=lambda advice: -advice.saving_usd)[:1]


def _without_holes(rows: list[Row[Figures]], period: str) -> list[Row[Figures | NoCalls]]:
    known: dict[str, Row[Figures | NoCalls]] = {
        x.labels[period]: x for x in rows if x.labels[period] != UNKNOWN
    }
    if not known:
        return []
    first, last = (date.fromisoformat(f"{label}-01"[:10]) for label in (min(known), max(known)))
    label_of = Labeller([period]).of_days[period].label
    labels = dict.fromkeys(label_of(first + timedelta(offset)) for offset in range((last - first).days + 1))
    return [known.get(label) or Row({period: label}, NoCalls()) for label in labels]
