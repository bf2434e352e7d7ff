import click

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.options.common import filter_options
from turnmeter.cli.output import notice
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope, Selection
from turnmeter.render.terminal.text import counted
from turnmeter.store.ledger.forget import choose, forget
from turnmeter.store.ledger.forgotten import undo_last_forget
from turnmeter.store.ledger.repair import damaged_copies
from turnmeter.store.ledger.store import ledger_path


@click.command("forget")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@click.option("--undo", is_flag=True, help="Take back the last forget, as far as the logs still exist.")
@filter_options
def command(scope: Scope, yes: bool, undo: bool) -> None:
    """Remove a session, a project or a period.

    The calls leave the ledger and turnmeter's recordings. The agents' logs are not touched, and reading
    them again does not bring these calls back.

    \b
      turnmeter ledger forget --project secret-client
      turnmeter ledger forget --until 2026-06-30
      turnmeter ledger forget --undo
    """
    has_filters = scope.selection != Selection(zone=scope.selection.zone)
    if undo and has_filters:
        raise click.UsageError("--undo takes back the whole of the last forget, so it takes no filters.")
    if undo:
        _undo()
    elif has_filters:
        _forget(scope.selection, yes)
    else:
        raise click.UsageError("Say what to forget, with filters such as --session, --project or --until.")


def _forget(selection: Selection, yes: bool) -> None:
    with inputs_of().ledger() as ledger:
        choice = choose(ledger, selection)
        if not choice.sessions:
            raise TurnmeterError("no call in the ledger matches")
        ledger.end_snapshot()
        if not yes:
            what = f"{counted(choice.billed, 'call')} in {counted(len(choice.sessions), 'session')}"
            warning = "Recorded calls cannot be brought back. " if choice.has_recordings else ""
            click.confirm(f"{warning}Forget {what}?", abort=True, err=True)
        forget(ledger, choice)
    click.echo(f"Forgot {counted(choice.billed, 'call')}.")
    notice("`turnmeter ledger forget --undo` brings back those whose logs still exist.")
    for copy in damaged_copies(ledger_path()):
        notice(f"{copy} may still hold them; delete it if you no longer need it.")


def _undo() -> None:
    with inputs_of().ledger() as ledger:
        before = ledger.count_calls()
        with ledger.transaction():
            if not undo_last_forget(ledger.database):
                raise TurnmeterError("nothing is forgotten")
    with inputs_of().ledger() as ledger:
        click.echo(f"Brought back {counted(ledger.count_calls() - before, 'call')}.")
    notice("Calls that came from `ledger import` return when you import their files again.")
