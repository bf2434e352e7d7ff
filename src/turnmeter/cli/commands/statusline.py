import sys
import time

import click
from msgspec import DecodeError, json

from turnmeter.clients.statusline import status_of
from turnmeter.errors import TurnmeterError
from turnmeter.render.terminal import text
from turnmeter.render.terminal.statusline import draw_status
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings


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
    # Claude Code hides the line when the command fails, so a failure is shown in the line itself.
    try:
        sent = json.decode(sys.stdin.buffer.read().decode("utf-8-sig", "replace"), type=dict)
        prices = Prices(load_settings())
        status = status_of(sent, prices, time.time())
        prices.catalog.save()
        line = json.encode(status).decode() if as_json else draw_status(status)
    except Exception as error:
        line = json.encode({"error": _reason(error)}).decode() if as_json else f"turnmeter: {_reason(error)}"
    return click.echo(line, color=True)


def _reason(error: Exception) -> str:
    if isinstance(error, DecodeError):
        return "the input is not Claude Code's status JSON"
    # Another error's message could quote the transcript.
    return text.safe(error) if isinstance(error, TurnmeterError | OSError) else type(error).__name__
