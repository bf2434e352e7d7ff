import click

from turnmeter.cli.inputs import inputs_of
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Selection
from turnmeter.render.terminal.repair import draw_repair
from turnmeter.store.ledger.repair import repair, unreadable_tables
from turnmeter.store.ledger.store import ledger_path


@click.command("repair")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def command(yes: bool) -> None:
    """Rebuild a damaged ledger from all that can be read of it.

    The damaged file is kept, and the logs that still exist are read again.
    """
    path = ledger_path()
    if not path.exists():
        raise TurnmeterError(f"there is no ledger at {path}")
    unreadable = unreadable_tables(path)
    if unreadable is None:
        click.echo(f"{path} is sound, and was left as it is.")
        return
    if not yes:
        click.confirm(f"{path} is damaged. Rebuild it, and keep the damaged file?", abort=True, err=True)
    outcome = repair(path, unreadable)
    with inputs_of().ledger() as ledger:
        billed = [thread for thread, _ in ledger.tallies(Selection())]
        click.echo(draw_repair(outcome.less(billed), ledger.count_calls()))
