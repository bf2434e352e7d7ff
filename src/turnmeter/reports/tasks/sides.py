"""Finds the attempts that a side of a comparison names: a period, a tag, a model and so on."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Final

from msgspec.structs import replace

from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Selection, period_named
from turnmeter.reports.tasks.attempts import Run, Runs, select
from turnmeter.reports.tasks.groups import namer

_DAY: Final = r"\d{4}-\d\d?(?:-\d\d?)?|\d{8}|\d{1,4}[dw]|today|yesterday"
_PERIOD: Final = re.compile(rf"(?P<first>{_DAY})?(?:(?P<dots>\.\.)(?P<last>{_DAY})?)?", re.IGNORECASE)


def runs_named(name: str, runs: list[Run], selection: Selection) -> Runs:
    """`config=v2`, `model=opus`, `2026-07`, `2026-07-01..2026-07-14`, `7d`, or a bare tag's value."""
    group, equals, value = (part.strip() for part in name.partition("="))
    if equals:
        return select(list(filter(_test(group, value, runs, selection), runs)), selection)
    if tagged := [run for run in runs if name in run.attempt.tags.values()]:
        return select(tagged, selection)
    period = _PERIOD.fullmatch(name)
    if not period or not (period["first"] or period["last"]):
        raise TurnmeterError(
            f"'{name}' is no path, period or tag; write runs/a, 2026-07-01..2026-07-14 or config=v2"
        )
    first, last = period["first"], period["last"]
    if not period["dots"] and not re.fullmatch(r"\d+[dw]", first.lower()):  # 7d runs up to now
        last = first
    starts = [selection.since, period_named(first, selection.zone)[0] if first else None]
    ends = [selection.until, period_named(last, selection.zone)[1] if last else None]
    since, until = max(filter(None, starts), default=None), min(filter(None, ends), default=None)
    return select(runs, replace(selection, since=since, until=until))


def _test(group: str, value: str, runs: list[Run], selection: Selection) -> Callable[[Run], bool]:
    """A full name means only itself. Otherwise it may be a pattern, a word of a model, or a path's end."""
    name_of = namer(group, runs, selection)
    names = set(map(name_of, runs))
    if value in names:
        names = {value}
    elif group == "model":
        names = {name for name in names if Selection().where(model=value).accepts("model", name)}
    else:
        names = {
            name for name in names if fnmatchcase(name, value) or name.endswith((f"/{value}", f"\\{value}"))
        }
    return lambda run: name_of(run) in names
