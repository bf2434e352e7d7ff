"""Chooses what a page holds as a file, which must be small and quick to write however long the history."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from math import ceil
from typing import Final

from msgspec import Struct

from turnmeter.query.dimensions import UNKNOWN
from turnmeter.reports.page.layers import drawn_sessions
from turnmeter.reports.page.results import Section, noted
from turnmeter.reports.page.sections import MOST_SESSIONS, Page
from turnmeter.reports.recent import recent_if_long
from turnmeter.reports.results import Row
from turnmeter.reports.usage import SessionFigures
from turnmeter.store.memory import MemoryStore

CALLS_DRAWN: Final = 6000  # of the sessions that are drawn call by call
CALLS_OF_THE_FIRST: Final = 12_000
BYTES_DRAWN: Final = 5_000_000
CALLS_REPLAYED: Final = 3000  # of a long history


def all_sections(page: Page) -> dict[str, Section[Struct]]:
    rows = page.by_session.rows
    sample, count = _sampled(page)
    chosen = drawn_sessions(page.store, page.scope, _worth_drawing(rows[:MOST_SESSIONS]))
    sizes = accumulate(sum(map(len, session.threads)) for session in chosen.values())
    fitting = list(chosen)[: bisect_right(list(sizes), BYTES_DRAWN)]
    drawn = {f"session/{name}": noted(chosen[name]) for name in fitting}
    sessions = page.sessions()
    whole: dict[str, Section[Struct]] = {
        "profile": page.profile(),
        "cache": page.cache(),
        "screens": page.screens(),
        "tasks": page.tasks(),
    }
    narrowed: dict[str, Section[Struct]] = {"advice": sample.advice(), "curves": sample.curves()}
    for section in narrowed.values() if sample is not page else ():
        section.thinned.append(
            f"Thinned: this covers a sample of {count:,} recent sessions, of {len(rows):,} in all."
            " For more, give --since or use the live page."
        )
    if len(drawn) < len(rows):
        sessions.thinned.append(
            f"Thinned: this file draws {len(drawn):,} of {len(rows):,} sessions call by call."
            " The live page draws them all."
        )
    return {"overview": page.overview(), "sessions": sessions, **whole, **narrowed, **drawn}


def _worth_drawing(sessions: Sequence[Row[SessionFigures]]) -> list[str]:
    """The costliest, then the latest, then the next costliest for as long as they fit."""
    latest = sorted(sessions, key=lambda row: row.figures.started or "")[-1:]
    chosen: list[str] = []
    calls = 0
    for row in (*sessions[:1], *latest, *sessions[1:]):
        room = CALLS_DRAWN if chosen else CALLS_OF_THE_FIRST
        if row.labels["session"] not in chosen and calls + row.figures.calls <= room:
            chosen.append(row.labels["session"])
            calls += row.figures.calls
    return chosen


def _sampled(page: Page) -> tuple[Page, int]:
    """Of a long history, a page of a few recent sessions alone; and how many those are."""
    recent = Page(page.store, recent_if_long(page.store, page.scope), page.in_force)
    if recent.scope is page.scope:
        return page, len(page.by_session.rows)
    # Every n-th by cost, so that the few expensive sessions that decide the result have their share.
    rows = recent.by_session.rows
    stride = max(1, ceil(recent.by_session.total.calls / CALLS_REPLAYED))
    chosen = rows[min(stride, len(rows)) // 2 :: stride]
    names = {row.labels["session"] for row in chosen}
    threads = page.store.threads(page.scope.selection.where(session=names))
    sample = MemoryStore(thread for thread in threads if (thread.session or UNKNOWN) in names)
    return Page(sample, page.scope, page.in_force), len(chosen)
