"""The first screen: the trend, and where the money went."""

from datetime import date, timedelta
from typing import Any, Final

from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.ranking import advise
from turnmeter.reports.profile import profile
from turnmeter.reports.usage import UNKNOWN, date_of, priced_tallies, report_of

_MOST_POINTS: Final = 60
_CALLS_ADVISED_AT_ONCE: Final = 10_000  # more would keep the first screen waiting


def overview(store: Store, scope: Scope) -> dict[str, Any]:
    priced = list(priced_tallies(store, scope))
    days = sorted({date_of(tally.time, scope.selection) for _, tally, _ in priced if tally.time})
    span = (days[-1] - days[0]).days + 1 if days else 0
    period = "day" if span <= _MOST_POINTS else "week" if span <= 7 * _MOST_POINTS else "month"
    trend = report_of(priced, scope.selection, (period,))
    sessions = {row["session"]: row for row in report_of(priced, scope.selection, ("session",)).rows}
    content = profile(store, scope, ("kind", "tool")).figures()
    for block in content["heaviest_blocks"]:
        block["session_share"] = block["cost_usd"] / (sessions[block["session"]]["cost_usd"] or 1)
    advice = []
    if 0 < trend.total["calls"] <= _CALLS_ADVISED_AT_ONCE:
        advice = sorted(advise(store, scope)["advice"], key=lambda entry: -entry["saving_usd"])
    return {
        "first_day": days[0].isoformat() if days else None,
        "last_day": days[-1].isoformat() if days else None,
        "period": period,
        "sessions": len(sessions),
        "trend": _without_holes(trend.rows, period),
        "agents": report_of(priced, scope.selection, ("agent",)).rows,
        "rows": content["rows"],
        "heaviest_blocks": content["heaviest_blocks"],
        "advice": advice[:1],
        "total": trend.total,
        "notes": trend.notes,
    }


def _without_holes(rows: list[dict[str, Any]], period: str) -> list[dict[str, Any]]:
    """A period with no data has no cost: it is unknown, not zero."""
    known = {row[period]: row for row in rows if row[period] != UNKNOWN}
    if not known:
        return []
    first, last = (date.fromisoformat(f"{label}-01"[:10]) for label in (min(known), max(known)))
    days = (
        first + timedelta(offset)
        for offset in range(0, (last - first).days + 1, 7 if period == "week" else 1)
    )
    labels = dict.fromkeys(day.isoformat()[: len(min(known))] for day in days)
    return [known.get(label, {period: label, "cost_usd": None}) for label in labels]
