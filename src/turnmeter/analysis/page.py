"""Every figure on the page, in sections. The live page asks for one at a time, and a file holds them all."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Set
from datetime import date
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Final, TypeAlias

from msgspec import Raw
from msgspec.structs import replace

from turnmeter.analysis.attempts import runs_in
from turnmeter.analysis.books import Books
from turnmeter.analysis.bootstrap import FEWEST_UNITS
from turnmeter.analysis.cache_report import cache_figures, cache_report
from turnmeter.analysis.comparison import Side, compare
from turnmeter.analysis.flame import tree
from turnmeter.analysis.held import HeldBooks
from turnmeter.analysis.recent import LONG_HISTORY_CALLS, recent_if_long
from turnmeter.analysis.replay.advice import advise
from turnmeter.analysis.replay.curves import curves
from turnmeter.analysis.replay.whatif import whatif
from turnmeter.analysis.report import UNKNOWN, Report, priced_tallies, report_of
from turnmeter.analysis.screens import screens
from turnmeter.analysis.selection import Scope
from turnmeter.analysis.survey import Survey
from turnmeter.analysis.tasks import figures_of, grouped, notes_on
from turnmeter.errors import TurnmeterError
from turnmeter.model import DOLLAR, dollars
from turnmeter.rules.policy import OPTIONS, Policy

Section: TypeAlias = dict[str, Any]

SECTIONS: Final = ("profile", "overview", "sessions", "advice", "cache", "screens", "tasks", "curves")
MOST_ROWS: Final = 200
MOST_SESSIONS: Final = 2000
MOST_SIDES: Final = 8
MOST_DAYS: Final = 120  # drawn one by one; more are drawn by week
CALLS_IN_A_FILE: Final = 6000  # of the sessions that it draws call by call
CALLS_OF_ONE_SESSION: Final = 12_000  # the dearest is drawn if it has no more than this
CALLS_REPLAYED: Final = 3000  # by a file, of a long history
CALLS_NEVER_FOLDED: Final = 6000
FINEST_SHARE: Final = 1 / 25_000  # of a larger bill; smaller frames are folded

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
    """`choices` are what the reader has set in a live page: a session, a policy, how to compare."""

    def __init__(self, books: Books, scope: Scope, choices: Mapping[str, str] | None = None) -> None:
        self.books, self.scope, self.choices = books, scope, choices or {}
        self._drawn: Set[str] = frozenset()
        self._thinned: list[str] = []

    def whole(self) -> dict[str, Section]:
        """What a file holds. Of a long history it replays only the latest sessions, to be quick."""
        self._drawn = self._sessions_worth_drawing()
        survey, latest = self._survey, self._latest_sessions()
        replayed = latest or self
        sections = {"advice": replayed.advice(), "curves": replayed.curves()}
        has_tasks = survey.finish().has_tasks
        # A task may span sessions, and is never cut.
        sections["screens"] = (self if has_tasks else replayed).screens()
        sections["tasks"] = self.tasks() if has_tasks else {"rows": []}
        sections |= {name: self.section(name) for name in SECTIONS if name not in sections}
        return sections | {f"session/{name}": self._layers(name) for name in sorted(self._drawn)}

    def section(self, name: str) -> Section:
        if name in (*SECTIONS, "whatif"):
            figures: Section = getattr(self, name)()
            return figures
        if not name.startswith("session/"):
            raise TurnmeterError("the page has no such section")
        session = name.removeprefix("session/")
        selection = replace(self.scope.selection, sessions=(session,) if session != UNKNOWN else ())
        page = Page(self.books, replace(self.scope, selection=selection))
        page._drawn = {session}
        return page._layers(session)

    @cached_property
    def _priced(self) -> list[Any]:
        return list(priced_tallies(self.books, self.scope))

    def _report(self, *by: str) -> Report:
        return report_of(self._priced, self.scope.selection, by)

    @cached_property
    def _sessions(self) -> Report:
        return self._report("session")

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self.books, self.scope, self._drawn)

    def _latest_sessions(self) -> "Page | None":
        selection, rows = self.scope.selection, self._sessions.rows
        if selection.since is not None or self._sessions.total["calls"] <= LONG_HISTORY_CALLS:
            return None
        rows = sorted(rows, key=lambda row: row["started"] or "", reverse=True)
        count = max(1, bisect_right(list(accumulate(row["calls"] for row in rows)), CALLS_REPLAYED))
        names = tuple(row["session"] if row["session"] != UNKNOWN else "" for row in rows[:count])
        threads = self.books.threads(replace(selection, sessions=names))
        page = Page(HeldBooks(thread for thread in threads if thread.session in names), self.scope)
        page._thinned = [
            f"Thinned: this covers the latest {count:,} of {len(rows):,} sessions."
            " For more, give --since or use the live page."
        ]
        return page

    def _sessions_worth_drawing(self) -> set[str]:
        """The dearest, then the latest, then the next dearest for as long as they fit."""
        rows = self._sessions.rows[:MOST_SESSIONS]
        latest = max(rows, key=lambda row: row["started"] or "", default=None)
        chosen, calls = set[str](), 0
        for row in filter(None, (*rows[:1], latest, *rows[1:])):
            room = CALLS_IN_A_FILE if chosen else CALLS_OF_ONE_SESSION
            if row["session"] not in chosen and calls + row["calls"] <= room:
                chosen.add(row["session"])
                calls += row["calls"]
        return chosen

    def _layers(self, session: str) -> Section:
        return {"threads": [Raw(thread.layers) for thread in sorted(self._survey.finish().drawn[session])]}

    def overview(self) -> Section:
        days = self._report("day")
        dates = [row["day"] for row in days.rows if row["day"] != UNKNOWN]
        span = (date.fromisoformat(dates[-1]) - date.fromisoformat(dates[0])).days if dates else 0
        period = "day" if span < MOST_DAYS else "week"
        trend = days if period == "day" else self._report(period)
        spend = self._report(period, "model").rows
        return {
            "period": period,
            "days": dates,
            "trend": [row | {"start": row[period]} for row in trend.rows if row[period] != UNKNOWN],
            "spend": [
                {"start": row[period], "model": row["model"], "cost_usd": row["cost_usd"]}
                for row in spend
                if row[period] != UNKNOWN
            ],
            **{f"{name}s": self._report(name).rows[:MOST_ROWS] for name in ("model", "project", "agent")},
            "sessions": len(self._sessions.rows),
            "total": days.total,
            "notes": days.notes,
        }

    def profile(self) -> Section:
        total, notes = self._sessions.total, self._sessions.notes
        floor = 0 if total["calls"] <= CALLS_NEVER_FOLDED else (total["cost_usd"] or 0) * FINEST_SHARE
        floor = round(floor * DOLLAR)
        folded = f"Thinned: frames under ${dollars(floor):,.2f} are folded, and every total stays exact."
        return {
            "by_session": tree(self._survey.finish().owned, floor),
            "by_content": tree(self._survey.finish().content, floor),
            "thinned": [folded] if floor else [],
            "notes": notes,
        }

    def sessions(self) -> Section:
        rows = self._sessions.rows
        thinned = _cut("sessions", rows, MOST_SESSIONS)
        if self._drawn and len(self._drawn) < len(rows):
            thinned.append(
                f"Thinned: this file draws {len(self._drawn):,} of {len(rows):,} sessions call by call."
                " The live page draws them all."
            )
        listed = [{name: row[name] for name in _SESSION_COLUMNS} for row in rows[:MOST_SESSIONS]]
        return {"rows": listed, "thinned": thinned, "notes": self._sessions.notes}

    def cache(self) -> Section:
        # The live page asks for this alone, and need not wait for attribution.
        if self._drawn:
            report = cache_figures(self._survey.finish().findings, self.books, self.scope)
        else:
            report = cache_report(self.books, self.scope)
        lists = {"misses": report["misses"], "blowups": report["blowups"]}
        thinned = [note for name, rows in lists.items() for note in _cut(name, rows, MOST_ROWS)]
        return report | {name: rows[:MOST_ROWS] for name, rows in lists.items()} | {"thinned": thinned}

    def screens(self) -> Section:
        return screens(self.books, self.scope) | {"thinned": self._thinned}

    def tasks(self) -> Section:
        runs, _, notes = runs_in(self.books, self.scope)
        tags = sorted({tag for run in runs for tag in run.attempt.tags})
        ways = ["config", "model", "agent", *(f"tag:{tag}" for tag in tags if tag != "config")]
        splits = {by: grouped(runs, [by], self.scope.selection) for by in ways}
        ways = [by for by in ways if len(splits[by]) > 1] or ["model"]
        by = self.choices["by"] if self.choices.get("by") in ways else ways[0]
        rows = [{"side": name} | figures_of(group) for (name,), group in splits[by].items()]
        rows.sort(key=lambda row: -(row["cost_usd"] or 0))
        # The first side is the one that the others are set against.
        base = self.choices.get("base")
        ranks = [(x["side"] != base, x["attempts"] < FEWEST_UNITS, x["side"]) for x in rows[:MOST_SIDES]]
        names = [name for *_, name in sorted(ranks)]
        sides = [Side(name, splits[by][name,], self.books) for name in names]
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

    def _replayed(self, replay: Callable[[Books, Scope], Section]) -> Section:
        """Over the period that `advise` would choose."""
        scope, thinned = recent_if_long(self.books, self.scope), self._thinned
        if scope is not self.scope and (since := scope.selection.stamp(scope.selection.since)):
            thinned = [*thinned, f"Thinned: this covers the days since {since[:10]}. Set a start for more."]
        return replay(self.books, scope) | {"thinned": thinned}


def _cut(name: str, rows: list[Any], most: int, verb: str = "listed") -> list[str]:
    return [f"Thinned: the dearest {most:,} of {len(rows):,} {name} are {verb}."] if len(rows) > most else []
