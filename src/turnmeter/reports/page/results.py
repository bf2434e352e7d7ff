"""What the page is sent. web/generate_types.py turns these into its TypeScript types."""

from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from turnmeter.reports.results import MinorNote, Row
from turnmeter.reports.tasks.comparison import Comparison
from turnmeter.reports.tasks.figures import TaskFigures
from turnmeter.reports.usage import Figures, Total
from turnmeter.reports.whatif import WhatIf

F = TypeVar("F", bound=Struct, covariant=True)
S = TypeVar("S", bound=Struct)


class Setting(Struct):
    """A field of the form in which a policy is typed."""

    unit: str
    help: str


class About(Struct, kw_only=True):
    """How the page was asked for."""

    live: bool
    demo: bool
    anonymous: bool
    filters: dict[str, str]  # those of the command
    dimensions: tuple[str, ...]  # by which a live page can filter
    settings: dict[str, Setting]
    sections: list[str] = []  # that the document itself holds


class Section(Struct, Generic[F], frozen=True):
    """Some figures, with what the page says above and below them."""

    figures: F
    thinned: list[str]  # what was left out to keep the page small and quick
    notes: list[str]
    minor_notes: list[str]


def noted(figures: S, notes: Sequence[str] = (), thinned: Sequence[str] = ()) -> Section[S]:
    return Section(
        figures,
        list(thinned),
        [note for note in notes if not isinstance(note, MinorNote)],
        [note for note in notes if isinstance(note, MinorNote)],
    )


class PeriodFigures(Figures):
    start: str


class Spend(Struct):
    """What one model cost in one period."""

    start: str
    model: str
    cost_usd: float | None


class Overview(Struct, kw_only=True):
    period: Literal["day", "week"]
    days: list[str]
    undated_usd: float | None
    trend: list[PeriodFigures]
    spend: list[Spend]
    models: list[Row[Figures]]
    projects: list[Row[Figures]]
    sessions: int
    total: Total


class SessionRow(Struct, kw_only=True):
    session: str
    project: str
    agent: str
    started: str | None
    calls: int
    peak_context: int | None
    cache_hit_rate: float | None
    cost_usd: float | None


class Sessions(Struct):
    rows: list[SessionRow]


class SideRow(TaskFigures):
    side: str


class Tasks(Struct, kw_only=True):
    by: str  # the dimension whose labels are the sides
    ways: list[str]  # the dimensions that could be
    rows: list[SideRow]
    total: TaskFigures
    comparison: Comparison | None


class Replay(Struct):
    """A policy that the reader typed."""

    result: WhatIf
    flags: str  # that give `whatif` the same policy
