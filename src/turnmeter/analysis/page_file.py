"""Chooses what a page holds as a file, which must be small and quick to write however long the history."""

from bisect import bisect_right
from itertools import accumulate
from typing import Final

from msgspec.structs import replace

from turnmeter.analysis.held import HeldBooks
from turnmeter.analysis.page import MOST_SESSIONS, Page, Section
from turnmeter.analysis.recent import LONG_HISTORY_CALLS
from turnmeter.analysis.report import UNKNOWN
from turnmeter.analysis.survey import Survey

CALLS_DRAWN: Final = 6000  # of the sessions that are drawn call by call
CALLS_OF_THE_FIRST: Final = 12_000
BYTES_DRAWN: Final = 5_000_000
CALLS_REPLAYED: Final = 3000  # of a long history


def all_sections(page: Page) -> dict[str, Section]:
    wanted, rows = _worth_drawing(page.by_session.rows[:MOST_SESSIONS]), page.by_session.rows
    survey, (latest, count) = Survey(page.books, page.scope, set(wanted)), _latest(page)
    if latest is page:
        survey.finish()  # its replays need the workers too
    narrowed = {"advice": latest.advice(), "curves": latest.curves()}
    if survey.finish().has_tasks:  # a task may span sessions, and must not be cut
        sections = {"screens": page.screens(), "tasks": page.tasks()}
    else:
        narrowed["screens"], sections = latest.screens(), {"tasks": {"rows": []}}
    for section in narrowed.values() if latest is not page else ():
        section.setdefault("thinned", []).append(
            f"Thinned: this covers the latest {count:,} of {len(rows):,} sessions."
            " For more, give --since or use the live page."
        )
    sizes = accumulate(sum(len(thread.layers) for thread in survey.drawn[name]) for name in wanted)
    drawn = wanted[: bisect_right(list(sizes), BYTES_DRAWN)]
    sessions = page.sessions()
    if len(drawn) < len(rows):
        sessions["thinned"].append(
            f"Thinned: this file draws {len(drawn):,} of {len(rows):,} sessions call by call."
            " The live page draws them all."
        )
    return {
        "overview": page.overview(),
        "profile": page.profile(survey),
        "cache": page.cache(survey),
        "sessions": sessions,
        **narrowed,
        **sections,
        **{f"session/{name}": survey.layers(name) for name in drawn},
    }


def _worth_drawing(sessions: list[Section]) -> list[str]:
    """The dearest, then the latest, then the next dearest for as long as they fit."""
    latest = sorted(sessions, key=lambda row: row["started"] or "")[-1:]
    chosen, calls = list[str](), 0
    for row in (*sessions[:1], *latest, *sessions[1:]):
        room = CALLS_DRAWN if chosen else CALLS_OF_THE_FIRST
        if row["session"] not in chosen and calls + row["calls"] <= room:
            chosen.append(row["session"])
            calls += row["calls"]
    return chosen


def _latest(page: Page) -> tuple[Page, int]:
    """Of a long history, a page of the latest sessions alone; and how many those are."""
    selection, rows = page.scope.selection, page.by_session.rows
    if selection.since is not None or page.by_session.total["calls"] <= LONG_HISTORY_CALLS:
        return page, len(rows)
    rows = sorted(rows, key=lambda row: row["started"] or "", reverse=True)
    count = max(1, bisect_right(list(accumulate(row["calls"] for row in rows)), CALLS_REPLAYED))
    names = tuple(row["session"] if row["session"] != UNKNOWN else "" for row in rows[:count])
    threads = page.books.threads(replace(selection, sessions=names))
    return Page(HeldBooks(thread for thread in threads if thread.session in names), page.scope), count
