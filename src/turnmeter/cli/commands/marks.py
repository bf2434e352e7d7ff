"""`turnmeter tasks mark`, `marks` and `unmark`: the user's own tasks and outcomes."""

import os
from pathlib import Path
from typing import Final

import click
from msgspec import Struct
from msgspec.structs import replace

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.output import Output, notice, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Attempt
from turnmeter.query.dimensions import OUTCOMES
from turnmeter.query.marks import Mark, without_places
from turnmeter.query.selection import Scope, Selection
from turnmeter.query.store import Store
from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, table
from turnmeter.reports.results import cells_of
from turnmeter.reports.timeline import choose_session
from turnmeter.rules.prices.lookup import Prices
from turnmeter.store.ledger.marks import load_marks, save_marks
from turnmeter.store.ledger.store import open_ledger

_SUCCESS: Final = {name: success for success, name in OUTCOMES.items()}


class MarkRow(Struct):
    task: str
    attempt: str
    outcome: str
    criterion: str
    tags: list[str]
    sessions: tuple[str, ...]
    branch: str
    projects: tuple[str, ...]


class Marks(Struct):
    rows: list[MarkRow]


def _tags(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [tag.partition("=") for tag in given]
    if not all(name.strip() and equals for name, equals, _ in pairs):
        raise click.BadParameter("write NAME=VALUE, as in config=v2.")
    return {name.strip(): value.strip() for name, _, value in pairs}


@click.command("mark")
@click.argument("task")
@click.option(
    "--session", "sessions", multiple=True, metavar="ID", help="A session's id, its start, or `last`."
)
@click.option("--branch", default="", metavar="NAME", help="The calls made on this Git branch.")
@click.option("--project", "projects", multiple=True, metavar="NAME", help="Where to look for either.")
@click.option("--success", is_flag=True, help="The attempt succeeded.")
@click.option("--failure", is_flag=True, help="It failed.")
@click.option("--unknown", is_flag=True, help="Take its outcome back.")
@click.option("--criterion", metavar="TEXT", help="What counts as success, such as `merged`.")
@click.option("--tag", "tags", multiple=True, metavar="NAME=VALUE", callback=_tags, help="Such as config=v2.")
def mark(
    task: str,
    sessions: tuple[str, ...],
    branch: str,
    projects: tuple[str, ...],
    criterion: str | None,
    tags: dict[str, str],
    **outcomes: bool,
) -> None:
    """Name sessions or a branch as one attempt at TASK, and set its outcome.

    With neither, the attempt at TASK that was marked last is changed.

    \b
      turnmeter tasks mark fix-login --session last --tag config=v2
      turnmeter tasks mark fix-login --success --criterion merged
    """
    chosen = [name for name, given in outcomes.items() if given]
    if len(chosen) > 1:
        raise click.UsageError("Choose one of --success, --failure and --unknown.")
    if sessions and branch:
        raise click.UsageError("Choose one of --session and --branch.")
    if not (task := task.strip()):
        raise click.UsageError("The task needs a name.")
    with inputs_of().ledger() as ledger:
        within = Selection().where(project=projects)
        new = Mark(Attempt(task, os.urandom(4).hex()), branch=branch)
        new.sessions = tuple(dict.fromkeys(_session_named(name, ledger, within) for name in sessions))
        new.projects = _projects_with(branch, ledger, within) if branch else ()
        with ledger.transaction():
            marks = load_marks(ledger.database)
            new = _continued(new, marks)
            new.attempt = replace(
                new.attempt,
                success=_SUCCESS[chosen[0]] if chosen else new.attempt.success,
                criterion=new.attempt.criterion if criterion is None else criterion,
                tags={name: value for name, value in (new.attempt.tags | tags).items() if value},
            )
            save_marks(ledger.database, [*without_places(marks, new), new])
    for other in marks:
        if other.attempt.id != new.attempt.id and _overlap(other, new):
            notice(f"Taken from an attempt at '{other.attempt.task}' ({OUTCOMES[other.attempt.success]}).")
    click.echo(_draw([_row(new)]))


def _overlap(one: Mark, other: Mark) -> bool:
    return without_places([one], other) != [one]


def _continued(new: Mark, marks: list[Mark]) -> Mark:
    """Naming a part of an attempt at the same task again changes that attempt, and adds the rest to it."""
    placed = new.sessions or new.projects
    same = [x for x in marks if x.attempt.task == new.attempt.task and (not placed or _overlap(x, new))]
    if not same and not placed:
        raise click.UsageError(f"Nothing is marked as '{new.attempt.task}' yet; give --session or --branch.")
    old = same[-1] if same else new
    sessions = dict.fromkeys(old.sessions + new.sessions)
    projects = dict.fromkeys(old.projects + new.projects)
    return replace(old, sessions=tuple(sessions), projects=tuple(projects))


def _session_named(name: str, store: Store, within: Selection) -> str:
    known = {thread.session for thread, _ in store.tallies(within)}
    if name == "last" and known:
        return choose_session(store, Scope(within, Prices()))
    found = [name] if name in known else [session for session in known if name and session.startswith(name)]
    if len(found) != 1:
        said = f"{len(found):,} sessions start" if found else "no session starts"
        raise TurnmeterError(f"{said} with '{name}'; `turnmeter report --by session` lists them")
    return found[0]


def _projects_with(branch: str, store: Store, within: Selection) -> tuple[str, ...]:
    """All that --project names; otherwise the only one, or the one we are in."""
    found = sorted(
        {x.project for x, tallies in store.tallies(within) if any(y.setup.branch == branch for y in tallies)}
    )
    if not found:
        raise TurnmeterError(f"no call was made on '{branch}'; `turnmeter report --by branch` lists them")
    if within.named("project") or len(found) == 1:
        return tuple(found)
    if around := [project for project in found if project and Path.cwd().is_relative_to(project)]:
        return (max(around, key=len),)
    raise TurnmeterError(
        f"several projects have a branch '{branch}'; name one with --project: {', '.join(found)}"
    )


@click.command("marks")
@output_options
def marks(output: Output) -> None:
    """List the marked attempts."""
    with open_ledger() as ledger:
        rows = list(map(_row, load_marks(ledger.database)))
    output.emit(Marks(rows), rows, lambda: _draw(rows) or "No marks.")


@click.command("unmark")
@click.argument("task")
@click.option("--attempt", metavar="ID", help="Only this attempt, as `turnmeter tasks marks` names it.")
def unmark(task: str, attempt: str | None) -> None:
    """Remove the marks of TASK. Its calls stay in the ledger."""
    with open_ledger() as ledger, ledger.transaction():
        marks = load_marks(ledger.database)
        gone = [x for x in marks if x.attempt.task == task and attempt in (None, x.attempt.id)]
        if not gone:
            raise TurnmeterError(f"no such attempt at '{task}' is marked; `turnmeter tasks marks` lists them")
        save_marks(ledger.database, [x for x in marks if x not in gone])
    click.echo(f"{text.heading('Removed')}\n{_draw(list(map(_row, gone)))}")


def _row(mark: Mark) -> MarkRow:
    return MarkRow(
        task=mark.attempt.task,
        attempt=mark.attempt.id,
        outcome=OUTCOMES[mark.attempt.success],
        criterion=mark.attempt.criterion,
        tags=[f"{name}={value}" for name, value in mark.attempt.tags.items()],
        sessions=mark.sessions,
        branch=mark.branch,
        projects=mark.projects,
    )


def _draw(rows: list[MarkRow]) -> str:
    columns = [Column(name, name, spare=int(name == "criterion")) for name in MarkRow.__struct_fields__]
    cells = [
        {name: value if isinstance(value, str) else ", ".join(value) for name, value in cells_of(row).items()}
        for row in rows
    ]
    return table(columns, cells)


COMMANDS: Final = {"mark": mark, "marks": marks, "unmark": unmark}
