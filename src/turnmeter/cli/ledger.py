import click

from turnmeter.cli import LazyGroup

COMMANDS = {"Commands": ("sources", "import", "sql", "forget", "export", "reconcile", "push")}


@click.group("ledger", cls=LazyGroup, sections=COMMANDS)
def command() -> None:
    """Look after the history that outlives your logs."""
