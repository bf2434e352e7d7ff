"""The tasks report: what a completed task costs, with every failed attempt, retry and fee on its bill."""

from collections.abc import Sequence

from msgspec import Struct

from turnmeter.query.dimensions import PERIODS
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.results import LIST_PRICES, Row
from turnmeter.reports.tasks.attempts import all_runs, outermost, select
from turnmeter.reports.tasks.figures import TaskFigures, notes_on
from turnmeter.reports.tasks.groups import grouped


class Tasks(Struct):
    rows: list[Row[TaskFigures]]
    total: TaskFigures
    notes: list[str]


def tasks(store: Store, scope: Scope, by: Sequence[str] = ("model",)) -> Tasks:
    every, _, notes = select(all_runs(store, scope), scope.selection, nested_apart=True)
    runs = outermost(every)
    lists_nested = not {"task", "attempt"}.isdisjoint(by) and any(run.nested for run in every)
    if lists_nested:
        notes.append("A task's row includes the tasks nested in it. The total counts each call once.")
    rows = [
        Row(dict(zip(by, key, strict=True)), TaskFigures.of(outermost(group) if lists_nested else group))
        for key, group in grouped(every if lists_nested else runs, by, scope.selection).items()
    ]
    periods = [name for name in by if name in PERIODS]
    rows.sort(key=lambda row: ([row.labels[name] for name in periods], -(row.figures.cost_usd or 0)))
    return Tasks(rows, TaskFigures.of(runs), [*notes, *notes_on(runs), LIST_PRICES] if runs else notes)
