import gc
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.options.amounts import DOLLARS
from turnmeter.cli.output import notice
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope, Selection
from turnmeter.render.terminal import text
from turnmeter.render.terminal.profile import profile_table
from turnmeter.reports.bill import bill
from turnmeter.reports.profile import profile
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

if TYPE_CHECKING:
    from turnmeter.capture.program import Recorded

_NOT_FOUND = 127  # as in a shell
_ROWS = 6


def _tags(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, object]:
    pairs = [pair.partition("=") for pair in given]
    if not all(name and value for name, _, value in pairs):
        raise click.BadParameter("write it as NAME=VALUE, such as config=v2")
    return {name: value for name, _, value in pairs}


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option("--task", metavar="NAME", help="Make the run an attempt at this task; exit code 0 is success.")
@click.option("--tag", "tags", multiple=True, metavar="NAME=VALUE", callback=_tags, help="Such as config=v2.")
@click.option("--budget", type=DOLLARS, metavar="USD", help="Refuse further calls once they have cost this.")
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND [ARG]...")
def command(
    task: str | None, tags: dict[str, object], budget: float | None, program: tuple[str, ...]
) -> None:
    """Run a program in any language, and record its model calls.

    They pass through a proxy on this machine. No text or key is kept.

    \b
      turnmeter record -- node agent.js
      turnmeter record --task fix-login --budget 5 -- claude -p "fix the login"
    """
    from turnmeter.capture.program import record_program

    if not shutil.which(program[0]):
        notice(f"{program[0]}: no such program, or it is not executable")
        raise click.exceptions.Exit(_NOT_FOUND)
    gc.set_threshold(10_000)  # unlike other commands, this one may run for days
    scope = Scope(Selection(), Prices(load_settings()))
    recorded = record_program(program, task, tags, budget)
    with suppress(OSError):  # stderr itself may be on a full disk, and the exit code is the program's
        _tell(recorded, scope)
    raise click.exceptions.Exit(recorded.exit_code)


def _tell(recorded: "Recorded", scope: Scope) -> None:
    if recorded.stopped:
        notice(f"Stopped: {recorded.stopped}.")
    if recorded.calls and not recorded.path:
        notice(f"The program made {text.counted(recorded.calls, 'call')}, and not all could be saved.")
        return
    try:
        if recorded.path and _show_profile(recorded.path, scope):
            return
    except (OSError, TurnmeterError, sqlite3.Error) as error:
        notice(f"Recorded {text.counted(recorded.calls, 'call')}, but their profile cannot be shown: {error}")
        return
    for line in ("No model call was recorded.", *recorded.hints):
        notice(line)


def _show_profile(path: Path, scope: Scope) -> bool:
    """On stderr, since stdout is the program's. False if there were no calls."""
    with inputs_of((str(path),)).store() as store:
        total = bill(store, scope).total.usage
        if not total.calls:
            return False
        result = profile(store, scope, ("kind",))
    calls = text.counted(total.calls, "call") + f", {total.failed:,} failed" * bool(total.failed)
    parts = [
        text.heading(f"Recorded {calls}"),
        profile_table(result, ("kind",), _ROWS) if result.rows else "",
        text.notes(result.notes),
        text.style(text.safe(f"More: turnmeter profile --by tool {path}"), dim=True),
    ]
    click.echo("\n" + "\n".join(filter(None, parts)), err=True)
    return True
