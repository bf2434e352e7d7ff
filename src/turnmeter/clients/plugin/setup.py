"""Plans and carries out the plugin's installation in an agent, and finds what keeps it from working."""

import json
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from turnmeter.clients.agents import AGENTS, PLUGIN, TRIMMING, blocker
from turnmeter.clients.changes import Change, recorded_changes
from turnmeter.clients.editor import (
    Edit,
    Setting,
    carry_out,
    close,
    is_in_force,
    open_settings,
    plan,
    plan_undo,
    remove_key,
)
from turnmeter.clients.files import write_for_owner
from turnmeter.clients.plugin.installation import (
    Installation,
    installation_of,
    is_shim,
    python_command,
    remove_installation,
    save_installation,
    shim_files,
)
from turnmeter.errors import TurnmeterError
from turnmeter.policy.settings import Policy

_HOOK_SECONDS: Final = 5
_TITLE: Final = "turnmeter's plugin"


class Setup(NamedTuple):
    """An installation that has been planned, and not yet made."""

    agent: str
    installation: Installation
    edits: Sequence[Edit] = ()
    outdated: Sequence[Change] = ()  # of an earlier installation; they are taken back


def plan_setup(agent: str, policy: Policy, holdout: float) -> Setup:
    if agent == "codex":
        return _plan_codex(policy)
    folder = AGENTS[agent].path.parent / "skills" / "turnmeter"  # Claude Code loads plugins from here
    if folder.exists() and not is_shim(folder):
        raise TurnmeterError(f"{folder} holds something else, and was left as it is")
    earlier = installation_of(agent)
    if earlier and earlier.folder != str(folder):
        raise TurnmeterError(f"the plugin is installed in {earlier.folder}; uninstall it first")
    made = earlier.made_folders if earlier else tuple(str(x) for x in folder.parents if not x.exists())
    return Setup(agent, Installation(policy, holdout, time.time(), str(folder), made))


def _plan_codex(policy: Policy) -> Setup:
    config = AGENTS["codex"].path
    command = shlex.join(python_command("turnmeter.clients.plugin.codex_hook"))
    hook = {"hooks": [{"type": "command", "command": command, "timeout": _HOOK_SECONDS}]}
    settings = {config.with_name("hooks.json"): Setting(("hooks", "UserPromptSubmit"), hook, is_item=True)}
    if policy.tool_output_limit:
        settings[config] = Setting(("tool_output_token_limit",), policy.tool_output_limit)
    edits = [plan(open_settings("codex", path), [x], _TITLE, by_plugin=True) for path, x in settings.items()]
    outdated = [
        change
        for change in plugin_changes("codex")
        if Path(change.path) not in settings or (change.is_item and json.loads(change.after) != hook)
    ]
    return Setup("codex", Installation(policy, 0, time.time()), [x for x in edits if x.changes], outdated)


def install(setup: Setup) -> None:
    """The installation is saved first, so that `uninstall` finds whatever a failure leaves."""
    save_installation(setup.agent, setup.installation)
    if setup.outdated:
        _take_back(setup.outdated)
        setup = _plan_codex(setup.installation.policy)  # the same edits, on the files as they are now
    for edit in setup.edits:
        carry_out(edit)
    for name, content in shim_files().items() if setup.installation.folder else ():
        path = Path(setup.installation.folder, name)
        if not (path.exists() and path.read_bytes() == content):  # a write makes open sessions reload it
            write_for_owner(path, content)


def plugin_changes(agent: str) -> list[Change]:
    """Newest first."""
    return [change for change in reversed(recorded_changes()) if change.by_plugin and change.agent == agent]


def _take_back(changes: Sequence[Change]) -> None:
    for change in changes:
        edit = plan_undo([change])
        if edit.changes:
            carry_out(edit)
        close([change])


def uninstall(agent: str, installation: Installation) -> None:
    _take_back(plugin_changes(agent))
    remove_installation(agent, installation)
    if installation.folder:
        with suppress(OSError, TurnmeterError):  # it is only a counter
            _remove_usage_count(Path(installation.folder).parents[1])


def _remove_usage_count(config_folder: Path) -> None:
    """Claude Code counts each plugin's uses in its own state file, which is in that folder or beside it."""
    for path in (config_folder / ".claude.json", config_folder.with_suffix(".json")):
        remove_key(open_settings("claude-code", path), ("pluginUsage", "turnmeter@skills-dir"))


def obstacles(agent: str, policy: Policy) -> Iterator[str]:
    """The user's settings that would keep the plugin from working."""
    if agent != "claude-code":
        return
    try:
        settings = open_settings(agent).settings
    except TurnmeterError:
        settings = {}  # Claude Code ignores such a file too
    if reason := blocker((PLUGIN,), settings):
        yield f"Claude Code will not run the plugin, because of {reason}."
    if policy.trim and (reason := blocker((TRIMMING,), settings)):
        yield f"The history cannot be trimmed, because of {reason}."


def damage(agent: str, installation: Installation) -> Iterator[str]:
    """What is no longer as it was installed."""
    files = shim_files() if installation.folder else {}
    paths = {os.path.join(installation.folder, name): content for name, content in files.items()}
    if any(not os.path.isfile(path) or Path(path).read_bytes() != content for path, content in paths.items()):
        yield "Its files are not those of this turnmeter; run `turnmeter plugin install` again."
    latest = {change.full_key: change for change in reversed(plugin_changes(agent))}
    for change in latest.values():
        if not is_in_force(change):
            yield f"{change.key} in {change.path} has been changed since."
