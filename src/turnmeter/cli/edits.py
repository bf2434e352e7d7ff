"""The conversation around an edit to an agent's settings: show the difference, ask, and say what happened."""

import shlex
import sys
from pathlib import Path
from typing import Any, Final

import click

from turnmeter.cli.output import notice
from turnmeter.clients.agents import AGENTS, STATUS_LINE, blocker, exceptions
from turnmeter.clients.editor import Edit, carry_out, close, open_settings, plan, plan_undo, recorded_changes
from turnmeter.render.terminal import text

_REFRESH_SECONDS: Final = 10  # the countdown moves, and a long transcript is read, while the session is idle


def apply_advice(advice: list[dict[str, Any]], yes: bool) -> None:
    settings = [entry for entry in advice if entry["setting"]]
    applied = [
        _offer(entry["agent"], entry["setting"]["key"], entry["setting"]["value"], entry["change"], yes)
        for entry in settings
    ]
    click.echo()
    if any(applied):
        _say("New sessions use it. `turnmeter advise` will report what it did; `--undo` takes it back.")
    elif not settings:
        _say("No advice is a setting of Claude Code or Codex, so nothing was changed.")


def install_status_line(yes: bool) -> None:
    # By its full path: Claude Code's shell may have another PATH. -P keeps the project's files from being
    # imported, and forward slashes suit the shell that it uses on Windows too.
    command = shlex.join([Path(sys.executable).as_posix(), "-P", "-m", "turnmeter", "statusline"])
    line = {"type": "command", "command": command, "refreshInterval": _REFRESH_SECONDS}
    is_taken = open_settings("claude-code").settings.get(STATUS_LINE) not in (None, line)
    title = "Replace the present status line with turnmeter's" if is_taken else "Add turnmeter's status line"
    if _offer("claude-code", STATUS_LINE, line, title, yes and not is_taken):
        _say("`turnmeter statusline --uninstall` takes it back.")


def undo(yes: bool, status_line: bool = False, agents: tuple[str, ...] = ()) -> None:
    """Offers each standing change, newest first."""
    changes = [x for x in recorded_changes() if not x.undone_at and (x.key == STATUS_LINE) == status_line]
    changes = [change for change in changes if not agents or change.agent in agents]
    if not changes:
        _say("turnmeter has made no such change, so there is nothing to undo.")
    kept = set()
    for change in reversed(changes):
        if (change.path, change.key) in kept:  # it lies under a later change that stays
            continue
        _announce(f"Undo: {change.title}", change.agent)
        edit = plan_undo(change)
        if edit is None:
            notice(f"{change.key} in {change.path} has been changed since, and was left as it is.")
            close(change)
        elif not _confirm(edit, yes):
            kept.add((change.path, change.key))


def _offer(agent: str, key: str, value: object, title: str, yes: bool) -> bool:
    _announce(title, agent)
    file = open_settings(agent)
    if reason := blocker(key, file.settings):
        notice(f"Left out: {key} would have no effect, because of {reason}.")
        return False
    for exception in exceptions(AGENTS[agent], key, file.settings):
        notice(exception)
    if file.settings.get(key) == value:
        _say(f"The file has this already: {file.path}")
        return False
    return _confirm(plan(file, key, value, title), yes)


def _confirm(edit: Edit, yes: bool) -> bool:
    click.echo(text.safe(edit.file.path))
    for line in edit.difference():
        click.echo(text.style(text.safe(line.expandtabs(4)), fg="green" if line[0] == "+" else "red"))
    agreed = yes or click.confirm("Make this change?", err=True)
    if agreed:
        carry_out(edit)
    _say("Done." if agreed else "Left as it is.")
    return agreed


def _announce(title: str, agent: str) -> None:
    click.echo(f"\n{text.heading(f'{title} [{agent}]')}")


def _say(message: str) -> None:
    click.echo(text.paragraph(message))
