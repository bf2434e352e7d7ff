import gc
import os
import shutil
from pathlib import Path

import click

from turnmeter.cli.inputs import inputs_of
from turnmeter.cli.options.amounts import DOLLARS
from turnmeter.cli.output import notice
from turnmeter.errors import TurnmeterError
from turnmeter.query.selection import Scope, Selection
from turnmeter.render.terminal import text
from turnmeter.render.terminal.profile import profile_table
from turnmeter.reports.bill import bill
from turnmeter.reports.profile import profile
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

_NOT_FOUND = 127  # as in a shell
_INTERRUPTED = 130
_ROWS = 6


def _tags(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, object]:
    pairs = [pair.partition("=") for pair in given]
    if not all(name and value for name, _, value in pairs):
        raise click.BadParameter("write it as NAME=VALUE, such as config=v2")
    return {name: value for name, _, value in pairs}


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option("--task", metavar="NAME", help="Make the run an attempt at this task; exit code 0 is success.")
@click.option("--tag", "tags", multiple=True, metavar="NAME=VALUE", callback=_tags, help="Such as config=v2.")
@click.option("--budget", type=DOLLARS, metavar="USD", help="Refuse further calls once they have cost this.")
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND [ARG]...")
def command(
    task: str | None, tags: dict[str, object], budget: float | None, program: tuple[str, ...]
) -> None:
    """Run a program in any language, and record its model calls.

    They pass through a proxy on this machine. No text or key is kept.

    \b
      turnmeter record -- node agent.js
      turnmeter record --task fix-login --budget 5 -- claude -p "fix the login"
    """
    from turnmeter.capture.launch import Launch, agent_of
    from turnmeter.capture.proxy import Proxy
    from turnmeter.capture.recorder import Recorder
    from turnmeter.capture.tasks import RunningAttempt

    if not shutil.which(program[0]):
        notice(f"{program[0]}: no such program, or it is not executable")
        raise click.exceptions.Exit(_NOT_FOUND)
    gc.set_threshold(10_000)  # unlike other commands, this one may run for days
    scope = Scope(Selection(), Prices(load_settings()))
    file, attempt = Recorder(agent_of(program)), None
    try:
        if task is not None or tags or budget is not None:
            attempt = RunningAttempt(
                Path(program[0]).stem if task is None else task, tags, budget, to=lambda: file
            )
        proxy = Proxy(file, attempt)
        launch = Launch(program, os.environ, proxy)
        with proxy.serving():
            code = launch.run()
    except (TurnmeterError, OSError):
        if next(file.numbers) == 1:  # it never ran
            file.discard()
        raise

    if attempt and attempt.stopped:
        attempt.outcome(False, "over budget")
        notice(f"Stopped: {attempt.stopped}.")
    elif attempt and code != _INTERRUPTED:
        attempt.outcome(code == 0, "exit code")
    if not _show_profile(file.path, scope):
        notice("No model call was recorded.")
        for reason in (
            [] if attempt and attempt.stopped else launch.bypasses or [_likely_reason(proxy.requests, code)]
        ):
            notice(reason)
        if not attempt:
            file.discard()
    raise click.exceptions.Exit(code)


def _show_profile(path: Path, scope: Scope) -> bool:
    """On stderr, since stdout is the program's. False if there were no calls."""
    with inputs_of((str(path),)).store() as store:
        total = bill(store, scope).total.usage
        if not total.calls:
            return False
        result = profile(store, scope, ("kind",))
    calls = text.counted(total.calls, "call") + f", {total.failed:,} failed" * bool(total.failed)
    parts = [
        text.heading(f"Recorded {calls}"),
        profile_table(result, ("kind",), _ROWS) if result.rows else "",
        text.notes(result.notes),
        text.style(text.safe(f"More: turnmeter profile --by tool {path}"), dim=True),
    ]
    click.echo("\n" + "\n".join(filter(None, parts)), err=True)
    return True


def _likely_reason(requests: int, code: int) -> str:
    if requests:
        return "The program reached the proxy, but only to list models, open a WebSocket or the like."
    if code:
        return f"The program ended with code {code} before it reached the proxy."
    return (
        "If it made any, its base URL is set in its code or its settings, or it uses Bedrock or Vertex. "
        "Let it read ANTHROPIC_BASE_URL, OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL; "
        "in Python, turnmeter.meter() needs none of them."
    )
