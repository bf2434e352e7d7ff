from pathlib import Path

import click

from turnmeter.cli.inputs import TERMINAL
from turnmeter.ingest.formats.statements import refuse_statement
from turnmeter.render.terminal.text import counted
from turnmeter.store.inputs import read_paths
from turnmeter.store.ledger.merge import merge
from turnmeter.store.ledger.schema import is_ledger
from turnmeter.store.ledger.store import open_ledger


@click.command("import")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
@click.option("--replace", is_flag=True, help="Let a sheet replace its earlier rows, and those it overlaps.")
def command(paths: tuple[str, ...], replace: bool) -> None:
    """Add files, folders or another ledger for good. A call counts once.

    \b
      turnmeter ledger import runs/ july.csv
      turnmeter ledger import laptop/ledger.sqlite
    """
    ledgers = [path for path in paths if is_ledger(Path(path).expanduser())]
    files = [path for path in paths if path not in ledgers]
    for path in paths:
        refuse_statement(path)
    with open_ledger() as ledger:
        before = ledger.count_calls()
        done, forgotten = [], 0
        if files:
            results = read_paths(ledger, files, TERMINAL, replace)
            done.append(counted(sum(1 for result in results if result.source), "new or changed file"))
        if ledgers:
            forgotten = sum(merge(ledger.database, Path(path).expanduser()) for path in ledgers)
            done.append(counted(len(ledgers), "ledger"))
        change = ledger.count_calls() - before + forgotten
    verb = "removed" if change < 0 else "added"
    click.echo(f"Read {' and '.join(done)}, and {verb} {counted(abs(change), 'call')}.")
    if forgotten:
        click.echo(
            f"Forgot {counted(forgotten, 'call')}, as the other ledger had; see `ledger forget --undo`."
        )
