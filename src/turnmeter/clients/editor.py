"""Edits one key of an agent's settings, and keeps a record from which the edit can be undone.

The record holds that key's values and nothing else of the file, which may contain secrets.
"""

import os
import stat
import time
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path
from typing import Any, Final, NamedTuple

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from turnmeter.clients.agents import AGENTS
from turnmeter.errors import TurnmeterError
from turnmeter.settings import home, private_folder, write_atomically

_BOM: Final = "\ufeff"
_FOLDER: Final = "changes"


class Change(Struct, frozen=True, kw_only=True):
    agent: str
    path: str
    key: str
    # Values as they are written in the file. None is an absent key.
    before: str | None
    after: str
    title: str
    made_file: bool = False
    applied_at: float = 0
    undone_at: float | None = None

    @property
    def record(self) -> Path:
        """A file for each, so that two commands at once cannot lose each other's."""
        return home() / _FOLDER / f"{self.applied_at:.6f}-{self.key}.json"


class SettingsFile(NamedTuple):
    agent: str
    path: Path
    content: bytes | None  # None if there is no such file
    text: str
    settings: dict[str, Any]

    def holds(self, key: str, written: str | None) -> bool:
        syntax = AGENTS[self.agent].syntax
        return self.settings.get(key) == syntax.parse(syntax.put("", key, written)).get(key)


class Edit(NamedTuple):
    file: SettingsFile  # as it was when the difference was worked out
    text: str
    change: Change
    undoes: bool = False

    def difference(self) -> list[str]:
        """Without the lines around it, where a key might stand."""
        lines = unified_diff(self.file.text.splitlines(), self.text.splitlines(), n=0, lineterm="")
        return [line for line in list(lines)[2:] if not line.startswith("@@")]


def open_settings(agent: str, path: Path | None = None) -> SettingsFile:
    path = path or AGENTS[agent].path
    content = _content(path)
    try:
        text = (content or b"").decode().removeprefix(_BOM)
        return SettingsFile(agent, path, content, text, AGENTS[agent].syntax.parse(text))
    except UnicodeError:
        raise TurnmeterError(f"{path} was left as it is: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise TurnmeterError(f"{path} was left as it is, since it does not load: {error}") from None


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def plan(file: SettingsFile, key: str, value: object, title: str) -> Edit:
    syntax = AGENTS[file.agent].syntax
    before, after = syntax.get(file.text, key), syntax.spell(value)
    change = Change(
        agent=file.agent,
        path=str(file.path),
        key=key,
        before=before,
        after=after,
        title=title,
        made_file=file.content is None,
    )
    return Edit(file, _edited(file, key, after), change)


def plan_undo(change: Change) -> Edit | None:
    """None if the key no longer has the value that it was given. Edits to other keys are kept."""
    file = open_settings(change.agent, Path(change.path))
    if not file.holds(change.key, change.after):
        return None
    return Edit(file, _edited(file, change.key, change.before), change, undoes=True)


def is_in_force(change: Change) -> bool:
    """A file that does not load holds nothing."""
    with suppress(OSError, TurnmeterError):
        return not change.undone_at and open_settings(change.agent, Path(change.path)).holds(
            change.key, change.after
        )
    return False


def _edited(file: SettingsFile, key: str, written: str | None) -> str:
    syntax = AGENTS[file.agent].syntax
    text = syntax.put(file.text, key, written)
    with suppress(ValueError):
        edited = file._replace(settings=syntax.parse(text))
        # As text, because a NaN among the other values does not equal itself.
        others = [repr([x for x in each.settings.items() if x[0] != key]) for each in (file, edited)]
        if edited.holds(key, written) and others[0] == others[1]:
            return text
    raise TurnmeterError(f"{file.path} was left as it is: {key} cannot be edited safely there")


def carry_out(edit: Edit) -> None:
    """The record comes first, so that no edit is ever without one."""
    file, target = edit.file, Path(os.path.realpath(edit.file.path))
    if _content(target) != file.content:
        raise TurnmeterError(f"{file.path} changed after the difference was shown; run the command again")
    mode = 0o600 if file.content is None else stat.S_IMODE(target.stat().st_mode)
    if not mode & stat.S_IWUSR:
        raise TurnmeterError(f"{file.path} is read-only, and was left as it is")
    change = edit.change if edit.undoes else _save(replace(edit.change, applied_at=time.time()))
    try:
        if edit.undoes and change.made_file and edit.text.strip() in ("", "{}"):
            target.unlink()
        else:
            target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark = _BOM if (file.content or b"").startswith(_BOM.encode()) else ""
            write_atomically(target, (mark + edit.text).encode(), mode)
            target.chmod(mode)  # the umask may have narrowed it
    except OSError:
        if not edit.undoes:
            change.record.unlink()
        raise
    if edit.undoes:
        close(change)


def close(change: Change) -> None:
    _save(replace(change, undone_at=time.time()))


def _save(change: Change) -> Change:
    private_folder(_FOLDER)
    write_atomically(change.record, json.format(json.encode(change)))
    return change


def recorded_changes() -> list[Change]:
    """Oldest first."""
    changes = []
    for path in (home() / _FOLDER).glob("[0-9]*.json"):
        try:
            changes.append(json.decode(path.read_bytes(), type=Change))
        except (DecodeError, UnicodeError) as error:
            raise TurnmeterError(f"{path} is damaged ({error}); remove it to forget that change") from None
    return sorted(changes, key=lambda change: change.applied_at)
