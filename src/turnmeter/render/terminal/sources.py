"""Draws what the ledger has read."""

from typing import Final

from turnmeter.model.thread import Problem
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, table
from turnmeter.reports.results import cells_of
from turnmeter.store.ledger.inventory import Inventory

_COLUMNS: Final = (
    Column("source", "source"),
    Column("files", "files", text.whole),
    Column("files_gone", "since deleted", text.whole),
    Column("bytes", "bytes", text.count),
    Column("calls", "calls", text.whole),
    Column("skipped", "lines skipped", text.whole),
)
_FOLDERS_SHOWN: Final = 3


def draw_sources(inventory: Inventory) -> str:
    found = [row for row in inventory.rows if row.files]
    parts = [table(_COLUMNS, list(map(cells_of, found)))]
    for row in found:
        folders = [f"  {text.shorten(text.safe(x), text.screen_width() - 2)}" for x in row.found_in]
        if len(folders) > _FOLDERS_SHOWN:
            folders[_FOLDERS_SHOWN:] = [f"  and {text.counted(len(folders) - _FOLDERS_SHOWN, 'more folder')}"]
        blind = text.paragraph(f"Does not show {row.cannot_show}.", "  ", dim=True)
        parts.append("\n".join([text.heading(row.source), *folders, blind]))
    if absent := [place for row in inventory.rows if not row.files for place in row.looked_in]:
        parts.append(draw_places("Nothing found in", absent))
    if inventory.problems:
        skipped = (
            text.safe(Problem(problem.path, problem.line, problem.reason)) for problem in inventory.problems
        )
        parts.append("\n".join([text.heading("Skipped"), *skipped]))
    if inventory.unknown_files:
        parts.append(
            text.notes([f"In no known format: {text.counted(inventory.unknown_files, 'other file')}."])
        )
    return "\n\n".join(filter(None, parts))


def draw_places(title: str, places: list[str]) -> str:
    lines = (f"  {text.shorten(text.safe(place), text.screen_width() - 2)}" for place in places)
    return "\n".join([text.heading(title), *lines])
