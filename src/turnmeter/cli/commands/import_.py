import click

from turnmeter.cli.inputs import TERMINAL
from turnmeter.query.selection import Selection
from turnmeter.render.terminal.text import counted
from turnmeter.store.inputs import read_paths
from turnmeter.store.ledger.store import Ledger, open_ledger


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
def command(paths: tuple[str, ...]) -> None:
    """Add files or folders to the ledger for good. A call counts once."""
    with open_ledger() as ledger:
        before = _calls_in(ledger)
        files = sum(1 for result in read_paths(ledger, paths, TERMINAL) if result.source)
        added = counted(_calls_in(ledger) - before, "call")
        click.echo(f"Read {counted(files, 'new or changed file')}, and added {added}.")


def _calls_in(ledger: Ledger) -> int:
    return sum(tally.calls for _, tallies in ledger.tallies(Selection()) for tally in tallies)
