"""The records of edits to agents' settings, from which each can be undone.

A record holds one key's values and nothing else of the file, which may contain secrets.
"""

from pathlib import Path
from typing import Final
from urllib.parse import quote

from msgspec import DecodeError, Struct, json

from turnmeter.clients.syntax import Key
from turnmeter.errors import TurnmeterError
from turnmeter.settings import home, private_folder, write_atomically

_FOLDER: Final = "changes"


class Change(Struct, frozen=True, kw_only=True):
    """One key that was set, or one item that was added to a list."""

    agent: str
    path: str
    key: str
    # Values as they are written in the file. None is an absent key.
    before: str | None
    after: str
    title: str
    made_file: bool = False
    applied_at: float = 0  # shared by the changes of one edit
    undone_at: float | None = None
    tables: Key = ()  # those that enclose the key
    is_item: bool = False
    made_levels: int = 0  # how many of the enclosing tables and the list had to be made
    number: int = 0  # its place among the changes of its edit
    by_plugin: bool = False

    @property
    def full_key(self) -> Key:
        return (*self.tables, self.key)

    @property
    def record(self) -> Path:
        """A file for each change, so that two commands at once cannot lose each other's."""
        return home() / _FOLDER / f"{self.applied_at:.6f}-{quote(self.key, safe='')}{self.number or ''}.json"

    def save(self) -> None:
        private_folder(_FOLDER)
        write_atomically(self.record, json.format(json.encode(self)))


def recorded_changes() -> list[Change]:
    """Oldest first."""
    changes = []
    for path in (home() / _FOLDER).glob("[0-9]*.json"):
        try:
            changes.append(json.decode(path.read_bytes(), type=Change))
        except (DecodeError, UnicodeError) as error:
            raise TurnmeterError(f"{path} is damaged ({error}); remove it to forget that change") from None
    return sorted(changes, key=lambda change: (change.applied_at, change.number))
