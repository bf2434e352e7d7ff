"""The conversation around an edit to an agent's settings: show the difference, ask, and say what happened."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Final, NamedTuple

import click

from turnmeter.cli.output import notice
from turnmeter.clients.agents import AGENTS, STATUS_LINE, blocker, distrust, exceptions
from turnmeter.clients.changes import Change, recorded_changes
from turnmeter.clients.editor import Edit, Setting, carry_out, close, open_settings, plan, plan_undo
from turnmeter.errors import TurnmeterError
from turnmeter.render.terminal import text

_REFRESH_SECONDS: Final = 10  # the countdown moves, and a long transcript is read, while the session is idle


class Proposal(NamedTuple):
    """Settings that are shown, agreed to and undone together."""

    agent: str
    title: str
    settings: Sequence[Setting]
    project: Path | None = None  # None is the user's own settings


class Failures:
    """Lets the other edits go on when one file is unusable, and fails the command at the end."""

    def __init__(self) -> None:
        self._reasons: dict[str, None] = {}

    @contextmanager
    def collected(self) -> Iterator[None]:
        try:
            yield
        except (TurnmeterError, OSError) as error:
            self._reasons[str(error)] = None
            say("Left out; the reason is at the end.")

    def raise_any(self) -> None:
        if self._reasons:
            raise TurnmeterError("\n".join(self._reasons))


def apply_proposals(proposals: Sequence[Proposal], yes: bool) -> None:
    failures, applied = Failures(), False
    for proposal in proposals:
        with failures.collected():
            applied |= _offer(proposal, yes)
    click.echo()
    if applied:
        say("New sessions use it. `turnmeter advise` will report what it did; `--undo` takes it back.")
    elif not proposals:
        say("No advice is a setting of Claude Code or Codex, so nothing was changed.")
    failures.raise_any()


def install_status_line(yes: bool) -> None:
    # By its full path: Claude Code's shell may have another PATH. -P keeps the project's files from being
    # imported, and forward slashes suit the shell that it uses on Windows too.
    command = shlex.join([Path(sys.executable).as_posix(), "-P", "-m", "turnmeter", "statusline"])
    line = Setting(
        (STATUS_LINE,), {"type": "command", "command": command, "refreshInterval": _REFRESH_SECONDS}
    )
    file = open_settings("claude-code")
    is_taken = file.settings.get(STATUS_LINE) is not None and not file.has(line)
    title = "Replace the present status line with turnmeter's" if is_taken else "Add turnmeter's status line"
    if _offer(Proposal("claude-code", title, [line]), yes and not is_taken):
        say("`turnmeter statusline --uninstall` takes it back.")


def is_advice(change: Change) -> bool:
    return not (change.by_plugin or is_status_line(change))


def is_status_line(change: Change) -> bool:
    return change.full_key == (STATUS_LINE,)


def undo(yes: bool, is_meant: Callable[[Change], bool] = is_advice, agents: Sequence[str] = ()) -> None:
    """Offers each standing edit back, newest first."""
    changes = [x for x in recorded_changes() if not x.undone_at and is_meant(x)]
    changes = [change for change in changes if not agents or change.agent in agents]
    if not changes:
        say("turnmeter has made no such change, so there is nothing to undo.")
    edits = [list(group) for _, group in groupby(changes, lambda change: (change.applied_at, change.path))]
    failures = Failures()
    kept: set[object] = set()
    for edit in reversed(edits):
        places = {(change.path, change.full_key) for change in edit if not change.is_item}
        if places & kept:  # it lies under a later edit that stays
            continue
        with failures.collected():
            if not _offer_undo(edit, yes):
                kept |= places
    failures.raise_any()


def _offer_undo(changes: list[Change], yes: bool) -> bool:
    announce(f"Undo: {changes[0].title}", changes[0].agent)
    edit = plan_undo(changes)
    for change in changes:
        if change not in edit.changes:
            notice(f"{change.key} in {change.path} has been changed since, and was left as it is.")
    if edit.changes and not _confirm(edit, yes):
        return False
    close(changes)
    return True


def _offer(proposal: Proposal, yes: bool) -> bool:
    announce(proposal.title, proposal.agent)
    agent = AGENTS[proposal.agent]
    file = open_settings(proposal.agent, proposal.project and agent.project_path(proposal.project))
    for setting in proposal.settings:
        if reason := blocker(setting.key, file.settings) or _why_ignored(proposal):
            notice(f"Left out: {'.'.join(setting.key)} would have no effect, because of {reason}.")
            return False
        if not (proposal.project or setting.is_item):  # the agents join the lists of all their files
            for exception in exceptions(agent, setting.key, file.settings):
                notice(exception)
    edit = plan(file, proposal.settings, proposal.title)
    if not edit.changes:
        say(f"The file has this already: {file.path}")
        return False
    return _confirm(edit, yes)


def _why_ignored(proposal: Proposal) -> str:
    if proposal.project and not proposal.project.is_dir():
        return f"{proposal.project} not being a folder on this machine"
    if proposal.project and proposal.agent == "codex":
        return distrust(proposal.project, open_settings("codex").settings)
    return ""


def _confirm(edit: Edit, yes: bool) -> bool:
    show_difference(edit)
    agreed = yes or click.confirm("Make this change?", err=True)
    if agreed:
        carry_out(edit)
    say("Done." if agreed else "Left as it is.")
    return agreed


def show_difference(edit: Edit) -> None:
    click.echo(text.safe(edit.file.path))
    for line in edit.difference():
        click.echo(text.style(text.safe(line), fg="green" if line[0] == "+" else "red"))


def announce(title: str, agent: str) -> None:
    click.echo(f"\n{text.heading(f'{title} [{agent}]')}")


def say(message: str) -> None:
    click.echo(text.paragraph(message))
