import click

from turnmeter.analysis.selection import Selection
from turnmeter.cli.inputs import read_paths
from turnmeter.ledger.store import Ledger, open_ledger


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
def command(paths: tuple[str, ...]) -> None:
    """Add files or folders to the ledger for good. A call counts once."""
    with open_ledger() as ledger:
        before = _calls_in(ledger)
        files = sum(1 for result in read_paths(ledger, paths) if result.source)
        click.echo(f"Read {files:,} new or changed files, and added {_calls_in(ledger) - before:,} calls.")


def _calls_in(ledger: Ledger) -> int:
    return sum(tally.calls for _, tallies in ledger.tallies(Selection()) for tally in tallies)
