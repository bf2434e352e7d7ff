"""Every figure on the page, in sections. The live page asks for one at a time, and a file holds them all."""

from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cached_property, partial
from typing import Any, Final, TypeAlias

from msgspec import Raw, Struct, json, msgpack
from msgspec.structs import replace

from turnmeter.analysis.attempts import runs_in
from turnmeter.analysis.attribution import attribute
from turnmeter.analysis.books import Books
from turnmeter.analysis.cache_report import cache_report
from turnmeter.analysis.comparison import Side, compare
from turnmeter.analysis.flame import Frame, content_frames, merged, owned, tree
from turnmeter.analysis.layers import layers_of
from turnmeter.analysis.recent import recent_if_long
from turnmeter.analysis.replay.advice import advise
from turnmeter.analysis.replay.curves import curves
from turnmeter.analysis.replay.whatif import whatif
from turnmeter.analysis.report import UNKNOWN, Report, priced_tallies, report_of
from turnmeter.analysis.screens import screens
from turnmeter.analysis.selection import Scope
from turnmeter.analysis.tasks import figures_of, grouped, notes_on
from turnmeter.errors import TurnmeterError
from turnmeter.model import DOLLAR, Kind, Thread, dollars
from turnmeter.rules.policy import OPTIONS, Policy

Section: TypeAlias = dict[str, Any]

SECTIONS: Final = ("profile", "overview", "sessions", "advice", "cache", "screens", "tasks", "curves")
MOST_ROWS: Final = 200
MOST_SESSIONS: Final = 2000
MOST_SIDES: Final = 8
MOST_DAYS: Final = 120  # drawn one by one; more are drawn by week
CALLS_IN_A_FILE: Final = 6000  # of the sessions that it draws call by call
CALLS_OF_ONE_SESSION: Final = 12_000  # the dearest is drawn if it has no more than this
CALLS_NEVER_FOLDED: Final = 6000
FINEST_SHARE: Final = 1 / 10_000  # of a larger bill; smaller frames are folded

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


class _Survey(Struct):
    """All that needs attribution, which is the dear part and so is done once."""

    owned: list[Frame] = []
    content: list[Frame] = []
    drawn: list[tuple[str, bool, float, bytes]] = []  # a thread's session, its rank there, and its layers


def _survey(scope: Scope, drawn: Set[str], threads: Iterable[Thread]) -> bytes:
    """Packed, since pickling so many frames would take longer than making them."""
    owners, content, layers = [], [], []
    for thread in threads:
        if any(map(scope.selection.bills, thread.calls)):
            attribution = attribute(thread, scope)
            content += (frames := content_frames(attribution.charges))
            owners.append(owned(thread, frames))
            if (session := thread.session or UNKNOWN) in drawn:
                figures = json.encode(layers_of(thread, attribution, scope))
                layers.append((session, bool(thread.subagent), thread.started or 0, figures))
    return msgpack.encode(_Survey(owners, merged(content), layers))


class Page:
    """`choices` are what the reader has set in a live page: a session, a policy, how to compare."""

    def __init__(self, books: Books, scope: Scope, choices: Mapping[str, str] | None = None) -> None:
        self.books, self.scope, self.choices = books, scope, choices or {}
        self._drawn: Set[str] = frozenset()

    def whole(self) -> Iterator[tuple[str, Section]]:
        """What a file holds."""
        self._drawn = self._sessions_worth_drawing()
        yield from ((name, getattr(self, name)()) for name in SECTIONS)
        yield from ((f"session/{name}", self._layers(name)) for name in sorted(self._drawn))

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
    def _surveyed(self) -> _Survey:
        whole = _Survey()
        for packed in self.books.map(partial(_survey, self.scope, self._drawn), self.scope.selection):
            part = msgpack.decode(packed, type=_Survey)
            whole.owned += part.owned
            whole.content += part.content
            whole.drawn += part.drawn
        return whole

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
        threads = sorted((x for x in self._surveyed.drawn if x[0] == session), key=lambda x: x[1:3])
        return {"threads": [Raw(figures) for *_, figures in threads]}

    def overview(self) -> Section:
        days = self._report("day")
        period = "day" if len(days.rows) <= MOST_DAYS else "week"
        trend = days if period == "day" else self._report(period)
        spend = self._report(period, "model").rows
        return {
            "period": period,
            "days": [row["day"] for row in days.rows if row["day"] != UNKNOWN],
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
            "by_session": tree(self._surveyed.owned, floor),
            "by_content": tree(self._surveyed.content, floor),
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
        report = cache_report(self.books, self.scope)
        lists = {"misses": report["misses"], "blowups": report["blowups"]}
        thinned = [note for name, rows in lists.items() for note in _cut(name, rows, MOST_ROWS)]
        return report | {name: rows[:MOST_ROWS] for name, rows in lists.items()} | {"thinned": thinned}

    def screens(self) -> Section:
        return screens(self.books, self.scope)

    def tasks(self) -> Section:
        runs, _, notes = runs_in(self.books, self.scope)
        tags = sorted({tag for run in runs for tag in run.attempt.tags})
        ways = ["config", "model", "agent", *(f"tag:{tag}" for tag in tags if tag != "config")]
        splits = {by: grouped(runs, [by], self.scope.selection) for by in ways}
        ways = [by for by in ways if len(splits[by]) > 1] or ["model"]
        by = self.choices["by"] if self.choices.get("by") in ways else ways[0]
        rows = [{"side": name} | figures_of(group) for (name,), group in splits[by].items()]
        rows.sort(key=lambda row: -(row["cost_usd"] or 0))
        names = sorted(
            (row["side"] for row in rows[:MOST_SIDES]), key=lambda x: (x != self.choices.get("base"), x)
        )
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

    @cached_property
    def _recent(self) -> "Page":
        scope = recent_if_long(self.books, self.scope)
        return self if scope is self.scope else Page(self.books, scope)

    def _narrowing(self) -> Section:
        since = self._recent.scope.selection.stamp(self._recent.scope.selection.since) or ""
        note = f"Thinned: the history is long, so this covers the days since {since[:10]}. Set a start to widen it."
        return {"thinned": [] if self._recent is self else [note]}

    def advice(self) -> Section:
        return advise(self.books, self._recent.scope) | self._narrowing()

    def curves(self) -> Section:
        recent = self._recent
        threads = self.books.threads(recent.scope.selection)
        has_images = any(block.kind is Kind.IMAGE for thread in threads for block in thread.blocks)
        peak = max((tally.peak for _, tally, _ in recent._priced), default=0)
        return {"curves": list(curves(self.books, recent.scope, peak, has_images))} | self._narrowing()

    def whatif(self) -> Section:
        policy = Policy.of({name: value for name, value in self.choices.items() if name in OPTIONS and value})
        return whatif(self.books, self._recent.scope, policy) | {"flags": policy.flags()} | self._narrowing()


def _cut(name: str, rows: list[Any], most: int, verb: str = "listed") -> list[str]:
    return [f"Thinned: the dearest {most:,} of {len(rows):,} {name} are {verb}."] if len(rows) > most else []
