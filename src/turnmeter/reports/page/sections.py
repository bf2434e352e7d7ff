"""Every figure on the page, in the sections that a live page asks for one at a time."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import cached_property
from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import asdict

from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import DOLLAR
from turnmeter.policy.settings import OPTIONS, Policy
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.options import InForce
from turnmeter.reports.advice.ranking import advise
from turnmeter.reports.advice.results import AdviceReport
from turnmeter.reports.bill import bill
from turnmeter.reports.cache import CacheReport, cache_report
from turnmeter.reports.curves import Curves, curves
from turnmeter.reports.images.screens import Screens, screens
from turnmeter.reports.page.flame import Flames, flames
from turnmeter.reports.page.layers import drawn_sessions
from turnmeter.reports.page.menus import Menus, menus
from turnmeter.reports.page.results import (
    Overview,
    PeriodFigures,
    Replay,
    Section,
    SessionRow,
    Sessions,
    SideRow,
    Spend,
    Tasks,
    noted,
)
from turnmeter.reports.recent import recent_if_long
from turnmeter.reports.results import Row
from turnmeter.reports.tasks.attempts import runs_in
from turnmeter.reports.tasks.bootstrap import FEWEST_UNITS
from turnmeter.reports.tasks.comparison import Side, compare
from turnmeter.reports.tasks.figures import TaskFigures, notes_on
from turnmeter.reports.tasks.groups import grouped
from turnmeter.reports.usage import Report, SessionFigures, report_sessions, rows_by, total_of
from turnmeter.reports.whatif import whatif

SECTIONS: Final = (
    "menus",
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


class Page:
    """The figures of one scope.

    `in_force` finds the advice that is already applied, which is not given again.
    `choices` are what the reader has set in a live page: a policy, or how to compare.
    """

    def __init__(
        self,
        store: Store,
        scope: Scope,
        in_force: Callable[[], InForce],
        choices: Mapping[str, str] | None = None,
    ) -> None:
        self.store = store
        self.scope = scope
        self.in_force = in_force
        self.choices = choices or {}

    def section(self, name: str) -> Section[Struct]:
        if name in SECTIONS:
            section: Section[Struct] = getattr(self, name)()
            return section
        if not name.startswith("session/"):
            raise TurnmeterError("the page has no such section")
        session = name.removeprefix("session/")
        return noted(drawn_sessions(self.store, self.scope, [session])[session])

    @cached_property
    def by_session(self) -> Report[SessionFigures]:
        return report_sessions(self.store, self.scope)

    def menus(self) -> Section[Menus]:
        return noted(menus(self.store, self.scope))

    def overview(self) -> Section[Overview]:
        billed = bill(self.store, self.scope, ("day", "week", "model", "project"))
        days = {row.labels["day"]: row.figures for row in rows_by(billed, "day")}
        undated = days.pop(UNKNOWN, None)
        span = (date.fromisoformat(max(days)) - date.fromisoformat(min(days))).days if days else 0
        period: Literal["day", "week"] = "day" if span < MOST_DAYS else "week"
        figures = Overview(
            period=period,
            days=list(days),
            undated_usd=undated.cost_usd if undated else None,
            trend=[
                PeriodFigures(**asdict(row.figures), start=row.labels[period])
                for row in rows_by(billed, period)
                if row.labels[period] != UNKNOWN
            ],
            spend=[
                Spend(row.labels[period], row.labels["model"], row.figures.cost_usd)
                for row in rows_by(billed, period, "model")
                if row.labels[period] != UNKNOWN
            ],
            models=rows_by(billed, "model")[:MOST_ROWS],
            projects=rows_by(billed, "project")[:MOST_ROWS],
            sessions=len(self.by_session.rows),
            total=total_of(billed),
        )
        return noted(figures, billed.notes)

    def profile(self) -> Section[Flames]:
        total = self.by_session.total
        floor = (total.cost_usd or 0) * FINEST_SHARE if total.calls > CALLS_NEVER_FOLDED else 0
        large = {
            row.labels["session"] for row in self.by_session.rows if (row.figures.cost_usd or 0) >= floor
        }
        are_many = len(self.by_session.rows) > MOST_SESSIONS
        trees = flames(self.store, self.scope, round(floor * DOLLAR), large if floor and are_many else None)
        folded = f"Thinned: frames under ${floor:,.2f} are folded, and every total stays exact."
        return noted(trees, self.by_session.notes, [folded] if floor else [])

    def sessions(self) -> Section[Sessions]:
        rows = self.by_session.rows
        listed = Sessions([_session_row(row) for row in rows[:MOST_SESSIONS]])
        return noted(listed, self.by_session.notes, _cut("sessions", rows, MOST_SESSIONS))

    def cache(self) -> Section[CacheReport]:
        figures = cache_report(self.store, self.scope)
        thinned = _cut("misses", figures.misses, MOST_ROWS) + _cut("blowups", figures.blowups, MOST_ROWS)
        del figures.misses[MOST_ROWS:], figures.blowups[MOST_ROWS:]
        return noted(figures, figures.notes, thinned)

    def screens(self) -> Section[Screens]:
        figures = screens(self.store, self.scope)
        return noted(figures, figures.notes)

    def tasks(self) -> Section[Tasks]:
        runs, _, notes = runs_in(self.store, self.scope)
        tags = sorted({tag for run in runs for tag in run.attempt.tags})
        ways = ["config", "model", "agent", *(f"tag:{tag}" for tag in tags if tag != "config")]
        splits = {by: grouped(runs, [by], self.scope.selection) for by in ways}
        ways = [by for by in ways if len(splits[by]) > 1] or ["model"]
        by = self.choices["by"] if self.choices.get("by") in ways else ways[0]
        rows = [SideRow.of(group, side=name) for (name,), group in splits[by].items()]
        rows.sort(key=lambda row: -(row.cost_usd or 0))
        # The first side is the one that the others are set against.
        base = self.choices.get("base")
        attempts = {row.side: row.attempts for row in rows[:MOST_SIDES]}
        names = sorted(attempts, key=lambda name: (name != base, attempts[name] < FEWEST_UNITS, name))
        sides = [Side(name, splits[by][name,], self.store) for name in names]
        figures = Tasks(
            by=by,
            ways=ways,
            rows=rows[:MOST_ROWS],
            total=TaskFigures.of(runs),
            comparison=compare(sides, self.scope) if len(sides) > 1 else None,
        )
        return noted(figures, [*notes, *notes_on(runs)], _cut("sides", rows, MOST_SIDES, "compared"))

    def advice(self) -> Section[AdviceReport]:
        scope, thinned = self._recent()
        figures = advise(self.store, scope, self.in_force())
        return noted(figures, figures.notes, thinned)

    def curves(self) -> Section[Curves]:
        scope, thinned = self._recent()
        figures = curves(self.store, scope)
        return noted(figures, figures.notes, thinned)

    def whatif(self) -> Section[Replay]:
        policy = Policy.of({name: value for name, value in self.choices.items() if name in OPTIONS and value})
        scope, thinned = self._recent()
        result = whatif(self.store, scope, policy)
        return noted(Replay(result, policy.flags()), result.notes, thinned)

    def _recent(self) -> tuple[Scope, list[str]]:
        """The period that `advise` would choose, and a line that says so if it is not the whole."""
        scope = recent_if_long(self.store, self.scope)
        if scope is not self.scope and (since := scope.selection.stamp(scope.selection.since)):
            return scope, [f"Thinned: this covers the days since {since[:10]}. Set a start for more."]
        return scope, []


def _session_row(row: Row[SessionFigures]) -> SessionRow:
    figures = row.figures
    return SessionRow(
        session=row.labels["session"],
        project=figures.project,
        agent=figures.agent,
        started=figures.started,
        calls=figures.calls,
        peak_context=figures.peak_context,
        cache_hit_rate=figures.cache_hit_rate,
        cost_usd=figures.cost_usd,
    )


def _cut(name: str, rows: Sequence[object], most: int, verb: str = "listed") -> list[str]:
    return (
        [f"Thinned: the costliest {most:,} of {len(rows):,} {name} are {verb}."] if len(rows) > most else []
    )
