from typing import Any

import click

from turnmeter.cli.commands.marks import COMMANDS
from turnmeter.cli.options.common import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.query.dimensions import OF_CALLS
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.tasks import draw_tasks
from turnmeter.reports.tasks.report import tasks
from turnmeter.store.inputs import Inputs


class _Tasks(click.Command):
    """A click group would take the first path for the name of a subcommand."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        if args and args[0] in COMMANDS:
            return COMMANDS[args[0]].make_context(f"{info_name} {args[0]}", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command("tasks", cls=_Tasks)
@click.option(
    "--by",
    multiple=True,
    default=["model"],
    metavar="NAMES",
    help=f"Group by {', '.join(OF_CALLS)} or any tag.  [default: model]",
)
@click.option(
    "--top", type=click.IntRange(1), default=40, metavar="N", show_default=True, help="Rows to draw."
)
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, by: tuple[str, ...], top: int) -> None:
    """What a completed task costs, failed attempts included.

    \b
      turnmeter tasks runs/ --by config
      turnmeter tasks mark fix-login --branch fix-login --success
      turnmeter tasks marks
      turnmeter tasks unmark fix-login
    """
    by = tuple(dict.fromkeys(name.strip() for names in by for name in names.split(",")))
    with inputs.store() as store:
        result = tasks(store, scope, by)
    output.emit(result, result.rows, lambda: draw_tasks(result, by, top))
