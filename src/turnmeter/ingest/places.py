"""Turns a source's places, such as `{CODEX_HOME:~/.codex}/sessions`, into paths on this machine."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from glob import escape, glob
from typing import Final

from platformdirs import user_data_dir

from turnmeter.settings import home

_VARIABLE: Final = re.compile(r"\{(\w+):?(.*?)\}")
# Where VS Code and its forks keep their `User` folder, beside each one's own in APP_DATA.
_OTHER_EDITOR_FOLDERS: Final = (
    "{VSCODE_PORTABLE}/user-data",
    "{VSCODE_APPDATA}/*",
    "{VSCODE_AGENT_FOLDER}/data",
    "~/.*-server*/data",  # SSH, WSL and dev containers: .vscode-server, .cursor-server, …
    "~/.vscode-remote*/data",  # Codespaces
    "{XDG_DATA_HOME:~/.local/share}/code-server",
    "~/.var/app/*/config/*",  # Flatpak
)
_GUARDED_BY_MACOS: Final = "AddressBook"  # looking into it makes macOS ask for access to the contacts


def paths_of(place: str) -> Iterator[str]:
    """A place with a `*` gives only the paths that exist."""
    variable = _VARIABLE.match(place)
    if variable:
        roots, rest = _values_of(variable[1], variable[2]), place[variable.end() :]
    else:
        roots, rest = ["~"], place.removeprefix("~")
    for root in map(os.path.expanduser, roots):
        paths = sorted(glob(escape(root) + rest)) if "*" in rest else [root + rest]
        yield from map(os.path.abspath, paths)


def _values_of(variable: str, default: str) -> list[str]:
    if variable in _WORKED_OUT:
        return _WORKED_OUT[variable]()
    given = os.environ.get(variable) or default
    return [given] if os.path.isdir(given) else [root.strip() for root in given.split(",") if root.strip()]


def _app_data() -> list[str]:
    if sys.platform == "darwin":
        return ["~/Library/Application Support"]
    return [os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME") or "~/.config"]


def _editors() -> list[str]:
    """The `User` folder of each editor. Forks of VS Code are many, so they are known by that folder."""
    folders = [folder for folder in paths_of("{APP_DATA}/*") if not folder.endswith(_GUARDED_BY_MACOS)]
    folders += [folder for place in _OTHER_EDITOR_FOLDERS for folder in paths_of(place)]
    return list(filter(os.path.isdir, (os.path.join(folder, "User") for folder in folders)))


def _opencode_database() -> list[str]:
    name = os.environ.get("OPENCODE_DB", "")
    folders = paths_of("{XDG_DATA_HOME:~/.local/share}/opencode") if name not in ("", ":memory:") else ()
    return [os.path.join(folder, name) for folder in folders]


def _folders_in_settings(place: str, key: str) -> list[str]:
    """What the settings files at a place give for one key. They may hold comments, so they are searched."""
    setting = re.compile(rf'^(?!\s*//).*?"{key}"\s*:\s*("(?:[^"\\]|\\.)*")', re.MULTILINE)
    folders = []
    for path in filter(os.path.isfile, paths_of(place)):
        with suppress(OSError, ValueError), open(path, encoding="utf-8-sig", errors="replace") as file:
            folders += [json.loads(value) for value in setting.findall(file.read())]
    # A relative folder lies in each project, where it cannot be found from here.
    return [folder for folder in folders if os.path.isabs(os.path.expanduser(folder))]


# The names in places that are not environment variables, or that need more than their value.
_WORKED_OUT: Final[dict[str, Callable[[], list[str]]]] = {
    "TURNMETER_HOME": lambda: [str(home())],
    "APP_DATA": _app_data,
    "EDITOR_DATA": _editors,
    "INSPECT_DATA": lambda: [user_data_dir("inspect_ai")],
    "OPENCODE_DB": _opencode_database,
    "customStoragePath": lambda: _folders_in_settings(
        "{EDITOR_DATA}/settings.json", r"roo-[\w-]+\.customStoragePath"
    ),
    "sessionDir": lambda: _folders_in_settings(
        "{PI_CODING_AGENT_DIR:~/.pi/agent}/settings.json", "sessionDir"
    ),
}
