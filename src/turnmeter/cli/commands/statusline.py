import sys

import click

from turnmeter.render.terminal.statusline import print_status_line


@click.command("statusline")
@click.option("--install", is_flag=True, help="Add it to Claude Code's settings, after asking.")
@click.option("--uninstall", is_flag=True, help="Put back what was there before.")
@click.option("--yes", is_flag=True, help="Do not ask, unless another status line would be replaced.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON, for a line of your own.")
def command(install: bool, uninstall: bool, yes: bool, as_json: bool) -> None:
    """The price of the next turn, in Claude Code's status line.

    Claude Code runs this command, and sends it the session as JSON.

    \b
      turnmeter statusline --install
    """
    if install and uninstall:
        raise click.UsageError("Choose one of --install and --uninstall.")
    if install or uninstall:
        from turnmeter.cli.edits import install_status_line, is_status_line, undo

        return install_status_line(yes) if install else undo(yes, is_status_line)
    if sys.stdin.isatty():
        raise click.UsageError("Claude Code runs this command; set that up with --install.")
    return print_status_line(as_json)
