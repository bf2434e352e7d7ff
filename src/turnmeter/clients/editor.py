"""Plans, makes and undoes edits to an agent's settings file."""

import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from turnmeter.clients.agents import AGENTS, lookup
from turnmeter.clients.changes import Change
from turnmeter.clients.files import write_for_owner
from turnmeter.clients.syntax import Key, Syntax
from turnmeter.errors import TurnmeterError

_BOM: Final = "\ufeff"
_HARMLESS_VALUE: Final = re.compile(r'[\w.+-]{1,12}|"[\w.-]{0,12}"')  # too short to be a key or a command


class Setting(NamedTuple):
    """A value for a key, or with `is_item` one more item for the list under that key."""

    key: Key
    value: object
    is_item: bool = False


class SettingsFile(NamedTuple):
    agent: str
    path: Path
    content: bytes | None  # None if there is no such file
    text: str
    settings: dict[str, Any]

    @property
    def syntax(self) -> Syntax:
        return AGENTS[self.agent].syntax_of(self.path)

    def has(self, setting: Setting) -> bool:
        found = lookup(self.settings, setting.key)
        if setting.is_item:
            return isinstance(found, list) and setting.value in found
        if isinstance(found, dict) and isinstance(setting.value, dict) and "command" in found:
            return bool(found["command"] == setting.value.get("command"))  # the user may tune its options
        return bool(found == setting.value)

    def holds(self, change: Change) -> bool:
        return self.has(Setting(change.full_key, self.syntax.value_of(change.after), change.is_item))

    def with_text(self, text: str) -> "SettingsFile":
        return self._replace(text=text, settings=self.syntax.parse(text))


class Edit(NamedTuple):
    file: SettingsFile  # as it was when the edit was planned
    text: str
    changes: list[Change]
    undoes: bool = False

    def difference(self) -> Iterator[str]:
        """Built from the changes and not from the file's lines, which may hold secrets."""
        old_sign, new_sign = "+-" if self.undoes else "-+"
        for change in self.changes:
            if change.before is not None:
                before = change.before if _HARMLESS_VALUE.fullmatch(change.before) else "(your own value)"
                yield f"{old_sign}  {self.file.syntax.entry(change.full_key, before)}"
            after = f"[…, {change.after}]" if change.is_item else change.after
            yield f"{new_sign}  {self.file.syntax.entry(change.full_key, after)}"


def open_settings(agent: str, path: Path | None = None) -> SettingsFile:
    """The user's own settings, unless another file is named."""
    path = path or AGENTS[agent].path
    content = _content(path)
    try:
        text = (content or b"").decode().removeprefix(_BOM)
        return SettingsFile(agent, path, content, "", {}).with_text(text)
    except UnicodeError:
        raise TurnmeterError(f"{path} was left as it is: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise TurnmeterError(f"{path} was left as it is, since it does not load: {error}") from None


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def plan(file: SettingsFile, settings: Sequence[Setting], title: str, by_plugin: bool = False) -> Edit:
    """Settings that the file has already are left out."""
    edited = file
    changes: list[Change] = []
    for setting in settings:
        if edited.has(setting):
            continue
        change = Change(
            agent=file.agent,
            path=str(file.path),
            tables=setting.key[:-1],
            key=setting.key[-1],
            made_levels=_missing_levels(edited, setting),
            before=None if setting.is_item else file.syntax.get(edited.text, setting.key),
            after=file.syntax.spell(setting.value),
            is_item=setting.is_item,
            title=title,
            made_file=file.content is None,
            number=len(changes),
            by_plugin=by_plugin,
        )
        edited = _checked(edited, change, undoes=False)
        changes.append(change)
    return Edit(file, edited.text, changes)


def _missing_levels(file: SettingsFile, setting: Setting) -> int:
    levels = setting.key if setting.is_item else setting.key[:-1]
    for depth in range(len(levels)):
        found = lookup(file.settings, levels[: depth + 1])
        if found is None:
            return len(levels) - depth
        is_list = setting.is_item and depth + 1 == len(levels)
        if not isinstance(found, list if is_list else dict):
            kind = "list" if is_list else "table"
            raise TurnmeterError(f"{file.path} was left as it is: {levels[depth]} is not a {kind}")
    return 0


def plan_undo(changes: Sequence[Change]) -> Edit:
    """Takes back the changes of one edit. Those that the user has overwritten since are left out."""
    file = edited = open_settings(changes[0].agent, Path(changes[0].path))
    standing = [change for change in changes if file.holds(change)]
    for change in reversed(standing):
        edited = _checked(edited, change, undoes=True)
    return Edit(file, edited.text, standing, undoes=True)


def is_in_force(change: Change) -> bool:
    """A file that does not load holds nothing."""
    with suppress(OSError, TurnmeterError):
        return not change.undone_at and open_settings(change.agent, Path(change.path)).holds(change)
    return False


def _checked(file: SettingsFile, change: Change, undoes: bool) -> SettingsFile:
    """The file with the change made or undone, after checking that nothing else has changed."""
    with suppress(ValueError):
        edited = file.with_text(_undone(file, change) if undoes else _made(file, change))
        if (undoes or edited.holds(change)) and _others(file, change) == _others(edited, change):
            return edited
    raise TurnmeterError(f"{file.path} was left as it is: {change.key} cannot be edited safely there")


def _made(file: SettingsFile, change: Change) -> str:
    if not change.is_item:
        return file.syntax.put(file.text, change.full_key, change.after)
    text = file.syntax.put(file.text, change.full_key, "[]") if change.made_levels else file.text
    return file.syntax.add_item(text, change.full_key, change.after)


def _undone(file: SettingsFile, change: Change) -> str:
    syntax, key = file.syntax, change.full_key
    if change.is_item:
        index = lookup(file.settings, key).index(syntax.value_of(change.after))
        text = syntax.remove_item(file.text, key, index)
    else:
        text = syntax.put(file.text, key, change.before)
        key = change.tables
    for _ in range(change.made_levels):
        if lookup(syntax.parse(text), key) in ({}, []):
            text = syntax.put(text, key, None)
        key = key[:-1]
    return text


def _others(file: SettingsFile, change: Change) -> list[str]:
    """Every value but the changed one. As text, because a NaN does not equal itself."""
    return sorted(repr(leaf) for leaf in _leaves(file.settings, (), change.full_key))


def _leaves(value: object, key: Key, skipped: Key) -> Iterator[tuple[Key, object]]:
    if key == skipped:
        return
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*key, name), skipped)
    else:
        yield key, value


def carry_out(edit: Edit) -> None:
    """The records are written first, so that no edit is ever without one."""
    file, target = edit.file, Path(os.path.realpath(edit.file.path))
    if _content(target) != file.content:
        raise TurnmeterError(f"{file.path} changed after the difference was shown; run the command again")
    mode = 0o600 if file.content is None else stat.S_IMODE(target.stat().st_mode)
    if not mode & stat.S_IWUSR:
        raise TurnmeterError(f"{file.path} is read-only, and was left as it is")
    if edit.undoes:
        if edit.changes[0].made_file and edit.text.strip() in ("", "{}"):
            target.unlink()
        else:
            _write(edit, target, mode)
        return
    now = time.time()
    changes = [replace(change, applied_at=now) for change in edit.changes]
    for change in changes:
        change.save()
    try:
        _write(edit, target, mode)
    except OSError:
        for change in changes:
            change.record.unlink()
        raise


def remove_key(file: SettingsFile, key: Key) -> None:
    """For a key that the agent itself wrote about turnmeter. No record is kept."""
    if lookup(file.settings, key) is not None:
        target = Path(os.path.realpath(file.path))
        _write(
            Edit(file, file.syntax.put(file.text, key, None), []), target, stat.S_IMODE(target.stat().st_mode)
        )


def _write(edit: Edit, target: Path, mode: int) -> None:
    mark = _BOM if (edit.file.content or b"").startswith(_BOM.encode()) else ""
    write_for_owner(target, (mark + edit.text).encode(), mode)


def close(changes: Sequence[Change]) -> None:
    """Notes that the changes no longer stand. The plugin leaves no trace, so its records go."""
    for change in changes:
        if change.by_plugin:
            change.record.unlink()
        else:
            replace(change, undone_at=time.time()).save()
