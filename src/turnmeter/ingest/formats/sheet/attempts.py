"""Groups a table's rows into attempts, and those into threads."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from turnmeter.ingest.formats.sheet.cells import Cells
from turnmeter.ingest.formats.sheet.columns import TAG
from turnmeter.ingest.formats.sheet.grid import Table
from turnmeter.ingest.formats.sheet.rows import calls_of
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Attempt, Call, Depth, Thread


class _Row(NamedTuple):
    line: int
    call: Call | None
    outcome: bool | None
    task: str
    attempt: str
    step: str
    session: str
    thread: str
    project: str
    criterion: str


@dataclass
class _Try:
    task: str
    name: str
    tags: dict[str, str]
    rows: list[_Row] = field(default_factory=list)

    def is_over_at(self, row: _Row) -> bool:
        """Steps that start again begin a new try, unless it has the same number and model."""
        first, last = self.rows[0], self.rows[-1]
        again = row.step and row.step == first.step and (last.step != row.step or last.outcome is not None)
        other_model = row.call and first.call and row.call.setup.model != first.call.setup.model
        return bool(again and not row.session and not row.thread and (not self.name or other_model))


def threads_of(table: Table, log: Log) -> Iterator[Thread]:
    cells = Cells(table, log)
    for number, attempt in enumerate(_tries(cells)):
        yield from _threads(attempt, f"{table.tab}:{number}", cells)


def _tries(cells: Cells) -> list[_Try]:
    tags = {name[len(TAG) :]: cells.names(name) for name in cells.columns if name.startswith(TAG)}
    names = map(cells.names, _Row._fields[3:])
    rows = map(_Row._make, zip(cells.lines, calls_of(cells), cells.outcomes(), *names, strict=True))
    tries: list[_Try] = []
    latest: dict[tuple[object, ...], _Try] = {}
    current = _Try("", "", {})
    for index, row in enumerate(rows):
        if row.call is None and row.outcome is None:
            if row.task and not cells.texts("output")[index]:  # a heading over its rows
                current = _Try(row.task, row.attempt, {})
            continue
        # A blank cell repeats the one above, as merged cells do. A row with a session stands for itself.
        above = _Try("", "", {}) if row.session else current
        task = row.task or above.task
        name = row.attempt or (above.name if task == above.task else "")
        inherited = above.tags if (task, name) == (above.task, above.name) else {}
        tagged = inherited | {tag: values[index] for tag, values in tags.items() if values[index]}
        key = (task, name, "" if task and name else row.session, *sorted(tagged.items()))
        if key not in latest or latest[key].is_over_at(row):
            latest[key] = _Try(task, name, tagged)
            tries.append(latest[key])
        current = latest[key]
        current.rows.append(row)
    return tries


def _threads(found: _Try, prefix: str, cells: Cells) -> Iterator[Thread]:
    rows = found.rows
    outcomes = {row.outcome for row in rows} - {None}
    if len(outcomes) > 1:
        cells.report(
            rows[-1].line, "one attempt both passes and fails, so its outcome is unknown; number each try"
        )
    if all(row.step.isdecimal() for row in rows):
        rows = sorted(rows, key=lambda row: int(row.step))
    first = next((row.call for row in rows if row.call), None)
    if first is None:
        cells.report(rows[0].line, "the row gives an outcome for an attempt that has no calls")
        return
    # Every sheet numbers its attempts from 1, so the number alone would join those of different runs.
    name = found.name if "#" in found.name else f"{found.name or 1}#{first.keys[0] & 0xFFFFFFFF:08x}"
    criterion = next((row.criterion for row in rows if row.criterion), "")
    success = outcomes.pop() if len(outcomes) == 1 else None
    attempt = Attempt(found.task, name, success, criterion, tags=found.tags) if found.task else None
    threads: dict[tuple[str, str], Thread] = {}
    for row in rows:
        if row.call:
            if not (thread := threads.get((row.session, row.thread))):
                session = row.session or f"{found.task or 'sheet'}/{name}"
                thread = Thread(f"{prefix}:{len(threads)}", "sheet", session, Depth.COUNTS, row.call.time)
                thread.project, thread.attempt = row.project, attempt
                threads[row.session, row.thread] = thread
            thread.calls.append(row.call)
    yield from threads.values()
