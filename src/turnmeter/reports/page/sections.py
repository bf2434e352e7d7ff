"""Every figure on the page, in the sections that a live page asks for one at a time."""

from collections.abc import Callable, Mapping, Set
from datetime import date
from functools import cached_property, partial
from typing import Any, Final, TypeAlias

from msgspec.structs import replace

from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import DOLLAR, Money, dollars
from turnmeter.policy.settings import OPTIONS, Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.ranking import advise
from turnmeter.reports.cache import cache_figures, cache_report
from turnmeter.reports.curves import curves
from turnmeter.reports.images.screens import screens
from turnmeter.reports.page.flame import tree
from turnmeter.reports.page.survey import Survey
from turnmeter.reports.recent import recent_if_long
from turnmeter.reports.results import as_dict, cells_of
from turnmeter.reports.tasks.attempts import runs_in
from turnmeter.reports.tasks.bootstrap import FEWEST_UNITS
from turnmeter.reports.tasks.comparison import Side, compare
from turnmeter.reports.tasks.report import figures_of, grouped, notes_on
from turnmeter.reports.usage import UNKNOWN, Report, priced_tallies, report, report_of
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
        selection = self.scope.selection.where(session=(session,) if session != UNKNOWN else ())
        survey = Survey(self.store, replace(self.scope, selection=selection), {session}, unfolded=set())
        return survey.finish().layers(session)

    @cached_property
    def by_session(self) -> Report:
        return report(self.store, self.scope, ("session",))

    @property
    def _floor(self) -> Money:
        """Frames that cost less are folded."""
        total = self.by_session.total
        share = FINEST_SHARE if total["calls"] > CALLS_NEVER_FOLDED else 0
        return round((total["cost_usd"] or 0) * share * DOLLAR)

    def survey(self, sessions_to_draw: Set[str] = frozenset()) -> Survey:
        floor = dollars(self._floor)
        unfolded = {row["session"] for row in self.by_session.rows if (row["cost_usd"] or 0) >= floor}
        return Survey(self.store, self.scope, sessions_to_draw, unfolded)

    def overview(self) -> Section:
        priced = list(priced_tallies(self.store, self.scope, ("day", *_RANKED)))

        def by(*names: str) -> Report:
            return report_of(priced, self.scope.selection, names)

        days = by("day")
        dates = [row["day"] for row in days.rows if row["day"] != UNKNOWN]
        span = (date.fromisoformat(dates[-1]) - date.fromisoformat(dates[0])).days if dates else 0
        period = "day" if span < MOST_DAYS else "week"
        trend = days if period == "day" else by(period)
        spend = by(period, "model").rows
        return {
            "period": period,
            "days": dates,
            "undated_usd": next((row["cost_usd"] for row in days.rows if row["day"] == UNKNOWN), None),
            "trend": [row | {"start": row[period]} for row in trend.rows if row[period] != UNKNOWN],
            "spend": [
                {"start": row[period], "model": row["model"], "cost_usd": row["cost_usd"]}
                for row in spend
                if row[period] != UNKNOWN
            ],
            **{f"{name}s": by(name).rows[:MOST_ROWS] for name in _RANKED},
            "sessions": len(self.by_session.rows),
            "total": days.total,
            "notes": days.notes,
        }

    def profile(self, survey: Survey | None = None) -> Section:
        survey, floor = survey or self.survey().finish(), self._floor
        folded = f"Thinned: frames under ${dollars(floor):,.2f} are folded, and every total stays exact."
        return {
            "by_session": tree(survey.owned, floor),
            "by_content": tree(survey.content, floor),
            "thinned": [folded] if floor else [],
            "notes": self.by_session.notes,
        }

    def sessions(self) -> Section:
        rows = self.by_session.rows
        thinned = _cut("sessions", rows, MOST_SESSIONS)
        listed = [{name: row[name] for name in _SESSION_COLUMNS} for row in rows[:MOST_SESSIONS]]
        return {"rows": listed, "thinned": thinned, "notes": self.by_session.notes}

    def cache(self, survey: Survey | None = None) -> Section:
        store, scope = self.store, self.scope
        figures = cache_figures(survey.findings, store, scope) if survey else cache_report(store, scope)
        thinned = _cut("misses", figures.misses, MOST_ROWS) + _cut("blowups", figures.blowups, MOST_ROWS)
        del figures.misses[MOST_ROWS:], figures.blowups[MOST_ROWS:]
        return {**cells_of(figures), "thinned": thinned}

    def screens(self) -> Section:
        return screens(self.store, self.scope)

    def tasks(self) -> Section:
        runs, _, notes = runs_in(self.store, self.scope)
        tags = sorted({tag for run in runs for tag in run.attempt.tags})
        ways = ["config", "model", "agent", *(f"tag:{tag}" for tag in tags if tag != "config")]
        splits = {by: grouped(runs, [by], self.scope.selection) for by in ways}
        ways = [by for by in ways if len(splits[by]) > 1] or ["model"]
        by = self.choices["by"] if self.choices.get("by") in ways else ways[0]
        rows: list[Section] = [{"side": name} | figures_of(group) for (name,), group in splits[by].items()]
        rows.sort(key=lambda row: -(row["cost_usd"] or 0))
        # The first side is the one that the others are set against.
        base = self.choices.get("base")
        ranks = [(x["side"] != base, x["attempts"] < FEWEST_UNITS, x["side"]) for x in rows[:MOST_SIDES]]
        names = [name for *_, name in sorted(ranks)]
        sides = [Side(name, splits[by][name,], self.store) for name in names]
        return {
            "by": by,
            "ways": ways,
            "rows": rows[:MOST_ROWS],
            "total": figures_of(runs),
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


def _cut(name: str, rows: list[Any], most: int, verb: str = "listed") -> list[str]:
    return (
        [f"Thinned: the costliest {most:,} of {len(rows):,} {name} are {verb}."] if len(rows) > most else []
    )
