"""Chooses what a page holds as a file, which must be small and quick to write however long the history."""

from bisect import bisect_right
from itertools import accumulate
from math import ceil
from typing import Final

from turnmeter.reports.page.sections import MOST_SESSIONS, Page, Section
from turnmeter.reports.recent import recent_if_long
from turnmeter.reports.usage import UNKNOWN
from turnmeter.store.memory import MemoryStore

CALLS_DRAWN: Final = 6000  # of the sessions that are drawn call by call
CALLS_OF_THE_FIRST: Final = 12_000
BYTES_DRAWN: Final = 5_000_000
CALLS_REPLAYED: Final = 3000  # of a long history


def all_sections(page: Page) -> dict[str, Section]:
    wanted, rows = _worth_drawing(page.by_session.rows[:MOST_SESSIONS]), page.by_session.rows
    survey, (sample, count) = page.survey(set(wanted)), _sampled(page)
    if sample is page:
        survey.finish()  # its replays need the workers too
    overview, sessions = page.overview(), page.sessions()
    narrowed = {"advice": sample.advice(), "curves": sample.curves()}
    has_tasks = survey.finish().has_tasks
    sizes = accumulate(sum(len(thread.layers) for thread in survey.drawn[name]) for name in wanted)
    drawn = {f"session/{x}": survey.layers(x) for x in wanted[: bisect_right(list(sizes), BYTES_DRAWN)]}
    surveyed = {"profile": page.profile(survey), "cache": page.cache(survey)}
    del survey  # the passes below need its memory
    if has_tasks:  # a task may span sessions, and must not be cut
        sections = {"screens": page.screens(), "tasks": page.tasks()}
    else:
        narrowed["screens"], sections = sample.screens(), {"tasks": {"rows": []}}
    for section in narrowed.values() if sample is not page else ():
        section.setdefault("thinned", []).append(
            f"Thinned: this covers a sample of {count:,} recent sessions, of {len(rows):,} in all."
            " For more, give --since or use the live page."
        )
    if len(drawn) < len(rows):
        sessions["thinned"].append(
            f"Thinned: this file draws {len(drawn):,} of {len(rows):,} sessions call by call."
            " The live page draws them all."
        )
    return {"overview": overview, **surveyed, "sessions": sessions, **narrowed, **sections, **drawn}


def _worth_drawing(sessions: list[Section]) -> list[str]:
    """The costliest, then the latest, then the next costliest for as long as they fit."""
    latest = sorted(sessions, key=lambda row: row["started"] or "")[-1:]
    chosen, calls = list[str](), 0
    for row in (*sessions[:1], *latest, *sessions[1:]):
        room = CALLS_DRAWN if chosen else CALLS_OF_THE_FIRST
        if row["session"] not in chosen and calls + row["calls"] <= room:
            chosen.append(row["session"])
            calls += row["calls"]
    return chosen


def _sampled(page: Page) -> tuple[Page, int]:
    """Of a long history, a page of a few recent sessions alone; and how many those are."""
    recent = Page(page.store, recent_if_long(page.store, page.scope))
    if recent.scope is page.scope:
        return page, len(page.by_session.rows)
    # Every n-th by cost, so that the few dear sessions that decide the result have their share.
    rows = recent.by_session.rows
    stride = max(1, ceil(recent.by_session.total["calls"] / CALLS_REPLAYED))
    chosen = rows[min(stride, len(rows)) // 2 :: stride]
    names = tuple(row["session"] if row["session"] != UNKNOWN else "" for row in chosen)
    threads = page.store.threads(page.scope.selection.where(session=names))
    return Page(MemoryStore(thread for thread in threads if thread.session in names), page.scope), len(chosen)
