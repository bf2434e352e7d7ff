"""Every figure on the page, in the sections that a live page asks for one at a time."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cached_property, partial
from typing import Any, Final, TypeAlias

from msgspec import Raw

from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import DOLLAR
from turnmeter.policy.settings import OPTIONS, Policy
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.ranking import advise
from turnmeter.reports.bill import bill
from turnmeter.reports.cache import cache_report
from turnmeter.reports.curves import curves
from turnmeter.reports.images.screens import screens
from turnmeter.reports.page.flame import flames
from turnmeter.reports.page.layers import drawn_sessions
from turnmeter.reports.recent import recent_if_long
from turnmeter.reports.results import Row, as_dict, cells_of
from turnmeter.reports.tasks.attempts import runs_in
from turnmeter.reports.tasks.bootstrap import FEWEST_UNITS
from turnmeter.reports.tasks.comparison import Side, compare
from turnmeter.reports.tasks.figures import TaskFigures, notes_on
from turnmeter.reports.tasks.groups import grouped
from turnmeter.reports.usage import Report, SessionFigures, report_sessions, rows_by, total_of
from turnmeter.reports.whatif import whatif

Section: TypeAlias = dict[str, Any]

_SECTIONS: Final = (
    "overview",
    "profile",
    "sessions",
    "advice",
    "cache",
    "screens",
    "tasks",
    "curves",
    "whatif",
)
MOST_ROWS: Final = 200
MOST_SESSIONS: Final = 2000
MOST_SIDES: Final = 8
MOST_DAYS: Final = 120  # drawn one by one; more are drawn by week
CALLS_NEVER_FOLDED: Final = 6000
FINEST_SHARE: Final = 1 / 25_000  # of a larger bill; smaller frames are folded

_RANKED: Final = ("model", "project", "agent")
_SESSION_COLUMNS: Final = (
    "session",
    "project",
    "agent",
    "started",
    "calls",
    "peak_context",
    "cache_hit_rate",
    "cost_usd",
)


class Page:
    """`choices` are what the reader has set in a live page: a policy, or how to compare."""

    def __init__(self, store: Store, scope: Scope, choices: Mapping[str, str] | None = None) -> None:
        self.store, self.scope, self.choices = store, scope, choices or {}

    def section(self, name: str) -> Section:
        if name in _SECTIONS:
            figures: Section = getattr(self, name)()
            return figures
        if not name.startswith("session/"):
            raise TurnmeterError("the page has no such section")
        session = name.removeprefix("session/")
        return {
            "threads": [Raw(thread) for thread in drawn_sessions(self.store, self.scope, [session])[session]]
        }

    @cached_property
    def by_session(self) -> Report[SessionFigures]:
        return report_sessions(self.store, self.scope)

    def overview(self) -> Section:
        billed = bill(self.store, self.scope, ("day", "week", *_RANKED))
        days = {row.labels["day"]: row.figures for row in rows_by(billed, "day")}
        undated = days.pop(UNKNOWN, None)
        span = (date.fromisoformat(max(days)) - date.fromisoformat(min(days))).days if days else 0
        period = "day" if span < MOST_DAYS else "week"
        return {
            "period": period,
            "days": list(days),
            "undated_usd": undated and undated.cost_usd,
            "trend": [
                Row({**row.labels, "start": row.labels[period]}, row.figures)
                for row in rows_by(billed, period)
                if row.labels[period] != UNKNOWN
            ],
            "spend": [
                {"start": row.labels[period], "model": row.labels["model"], "cost_usd": row.figures.cost_usd}
                for row in rows_by(billed, period, "model")
                if row.labels[period] != UNKNOWN
            ],
            **{f"{name}s": rows_by(billed, name)[:MOST_ROWS] for name in _RANKED},
            "sessions": len(self.by_session.rows),
            "total": total_of(billed),
            "notes": billed.notes,
        }

    def profile(self) -> Section:
        total = self.by_session.total
        floor = (total.cost_usd or 0) * FINEST_SHARE if total.calls > CALLS_NEVER_FOLDED else 0
        large = {
            row.labels["session"] for row in self.by_session.rows if (row.figures.cost_usd or 0) >= floor
        }
        are_many = len(self.by_session.rows) > MOST_SESSIONS
        trees = flames(self.store, self.scope, round(floor * DOLLAR), large if floor and are_many else None)
        folded = f"Thinned: frames under ${floor:,.2f} are folded, and every total stays exact."
        return {**cells_of(trees), "thinned": [folded] if floor else [], "notes": self.by_session.notes}

    def sessions(self) -> Section:
        rows = self.by_session.rows
        thinned = _cut("sessions", rows, MOST_SESSIONS)
        listed = [{name: x[name] for name in _SESSION_COLUMNS} for x in map(cells_of, rows[:MOST_SESSIONS])]
        return {"rows": listed, "thinned": thinned, "notes": self.by_session.notes}

    def cache(self) -> Section:
        figures = cache_report(self.store, self.scope)
        thinned = _cut("misses", figures.misses, MOST_ROWS) + _cut("blowups", figures.blowups, MOST_ROWS)
        del figures.misses[MOST_ROWS:], figures.blowups[MOST_ROWS:]
        return {**cells_of(figures), "thinned": thinned}

    def screens(self) -> Section:
        return dict(cells_of(screens(self.store, self.scope)))

    def tasks(self) -> Section:
        runs, _, notes = runs_in(self.store, self.scope)
        tags = sorted({tag for run in runs for tag in run.attempt.tags})
        ways = ["config", "model", "agent", *(f"tag:{tag}" for tag in tags if tag != "config")]
        splits = {by: grouped(runs, [by], self.scope.selection) for by in ways}
        ways = [by for by in ways if len(splits[by]) > 1] or ["model"]
        by = self.choices["by"] if self.choices.get("by") in ways else ways[0]
        rows = [Row({"side": name}, TaskFigures.of(group)) for (name,), group in splits[by].items()]
        rows.sort(key=lambda row: -(row.figures.cost_usd or 0))
        # The first side is the one that the others are set against.
        base = self.choices.get("base")
        attempts = {row.labels["side"]: row.figures.attempts for row in rows[:MOST_SIDES]}
        names = sorted(attempts, key=lambda name: (name != base, attempts[name] < FEWEST_UNITS, name))
        sides = [Side(name, splits[by][name,], self.store) for name in names]
        return {
            "by": by,
            "ways": ways,
            "rows": rows[:MOST_ROWS],
            "total": TaskFigures.of(runs),
            "comparison": compare(sides, self.scope) if len(sides) > 1 else None,
            "thinned": _cut("sides", rows, MOST_SIDES, "compared"),
            "notes": [*notes, *notes_on(runs)],
        }

    def advice(self) -> Section:
        return self._replayed(advise)

    def curves(self) -> Section:
        return self._replayed(curves)

    def whatif(self) -> Section:
        policy = Policy.of({name: value for name, value in self.choices.items() if name in OPTIONS and value})
        return self._replayed(partial(whatif, policy=policy)) | {"flags": policy.flags()}

    def _replayed(self, replay: Callable[[Store, Scope], object]) -> Section:
        """Over the period that `advise` would choose."""
        scope, thinned = recent_if_long(self.store, self.scope), []
        if scope is not self.scope and (since := scope.selection.stamp(scope.selection.since)):
            thinned = [f"Thinned: this covers the days since {since[:10]}. Set a start for more."]
        return {**as_dict(replay(self.store, scope)), "thinned": thinned}


def _cut(name: str, rows: Sequence[object], most: int, verb: str = "listed") -> list[str]:
    return (
        [f"Thinned: the costliest {most:,} of {len(rows):,} {name} are {verb}."] if len(rows) > most else []
    )
