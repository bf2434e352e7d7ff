import click

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.options.common import filter_options
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope, Selection
from turnmeter.render.terminal.text import counted
from turnmeter.reports.usage import grand_total
from turnmeter.store.ledger.forget import forget


@click.command("forget")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@filter_options
def command(scope: Scope, yes: bool) -> None:
    """Remove a session, a project or a period for good.

    The logs are not touched, and reading them again does not bring these calls back.

    \b
      turnmeter ledger forget --project secret-client
      turnmeter ledger forget --until 2026-06-30
    """
    if scope.selection == Selection(zone=scope.selection.zone):
        raise click.UsageError(
            "Say what to forget: --session, --project, --since, --until, --agent or --model."
        )
    with inputs_of().ledger() as ledger:
        calls = grand_total(ledger, scope).totals.calls
        sessions = {thread.session for thread, _ in ledger.tallies(scope.selection)}
        if not sessions:
            raise TurnmeterError("no call in the ledger matches")
        ledger.end_snapshot()
        if not yes:
            click.confirm(
                f"Forget {counted(calls, 'call')} in {counted(len(sessions), 'session')} for good?",
                abort=True,
                err=True,
            )
        click.echo(f"Forgot {counted(forget(ledger, scope.selection), 'call')}.")
