import click

from turnmeter.cli import LEDGER_COMMANDS, LazyGroup


@click.group("ledger", cls=LazyGroup, sections={"Commands": LEDGER_COMMANDS})
def command() -> None:
    """Look after the history that outlives your logs."""
