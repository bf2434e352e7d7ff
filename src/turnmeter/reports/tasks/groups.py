"""Groups attempts by dimensions and tags. An attempt is never split; it goes where most of its work is."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.query.dimensions import OF_CALLS, PERIODS, TAG, UNKNOWN
from turnmeter.query.labels import Labeller
from turnmeter.query.selection import Selection
from turnmeter.reports.tasks.attempts import Run
from turnmeter.reports.tasks.figures import TaskFigures

# A bare name means a tag where attempts have one of that name, except for these.
_NEVER_TAGS: Final = ("model", "task", "attempt", "outcome", "agent", "project", *PERIODS)


def grouped(runs: list[Run], by: Sequence[str], selection: Selection) -> dict[tuple[str, ...], list[Run]]:
    columns = [list(map(namer(group, runs, selection), runs)) for group in by]
    groups: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
    for key, run in zip(zip(*columns, strict=True), runs, strict=True):
        groups[key].append(run)
    return dict(sorted(groups.items()))


def namer(group: str, runs: list[Run], selection: Selection) -> Callable[[Run], str]:
    """Gives an attempt's label in a dimension, or the value of one of its tags."""
    tag = group.removeprefix(TAG)
    is_tag = group not in _NEVER_TAGS and any(tag in run.attempt.tags for run in runs)
    if group in OF_CALLS and not is_tag:
        labeller = Labeller([group], selection.zone)
        if labeller.of_threads:
            return lambda run: labeller.thread(run.head())[group]
        return lambda run: labeller.call(run.head(), run.leading_call())[group]
    if runs and not is_tag:
        known = sorted({name for run in runs for name in run.attempt.tags} - {*OF_CALLS})
        raise TurnmeterError(f"no attempt has the tag '{tag}'; use {', '.join([*OF_CALLS, *known])}")
    if group in TaskFigures.__struct_fields__:
        raise TurnmeterError(f"'{group}' is also the name of a figure; write {TAG}{group}")
    return lambda run: run.attempt.tags.get(tag) or UNKNOWN
