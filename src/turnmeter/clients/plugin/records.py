"""The plugin's record of each session: how it started, what was removed and what was fetched back.

A record is one file of JSON lines. It holds sizes and tools' names, and no text of the conversation.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import quote, unquote

from msgspec import DecodeError, Struct, json

from turnmeter.policy.settings import Policy
from turnmeter.settings import home, private_folder

PLUGIN_FOLDER: Final = "plugin"
_FOLDER: Final = (PLUGIN_FOLDER, "sessions")


class Group(StrEnum):
    TREATED = "treated"
    UNTOUCHED = "untouched"  # held out at random, for comparison
    JOINED = "joined"  # it began without the plugin, so it keeps its start and is not compared
    UNSUPPORTED = "unsupported"  # an unknown client, or a session that could not fetch text back


class Action(StrEnum):
    DEFERRED = "deferred"
    LISTED = "listed"
    SHORTENED = "shortened"
    TRIMMED = "trimmed"
    FETCHED = "fetched"


class Opening(Struct, frozen=True):
    """The first line of a record. It fixes the policy for the session's whole life."""

    time: float
    group: Group
    policy: Policy
    holdout: float
    version: str
    transcript: str


class Event(Struct, frozen=True, omit_defaults=True):
    time: float
    action: Action
    tokens: int  # removed, or fetched back
    agent_id: str = ""
    name: str = ""  # of the tool or listing
    # Of a trim:
    size_before: int = 0
    was_cold: bool = False
    compacts_at: int = 0  # the size at which the client would summarise


class SessionRecord(NamedTuple):
    session: str
    opening: Opening

    @classmethod
    def create(cls, session: str, opening: Opening) -> "SessionRecord":
        private_folder(*_FOLDER)
        _path_of(session).write_bytes(json.encode(opening) + b"\n")
        return cls(session, opening)

    @classmethod
    def find(cls, session: str) -> "SessionRecord | None":
        with suppress(FileNotFoundError, DecodeError), open(_path_of(session), "rb") as file:
            return cls(session, json.decode(file.readline(), type=Opening))
        return None

    def add(self, event: Event) -> None:
        with open(_path_of(self.session), "ab", buffering=0) as file:
            file.write(json.encode(event) + b"\n")

    def events(self) -> list[Event]:
        """The client asks about its start again after a resume or a trim; only the first answer counts."""
        events: dict[object, Event] = {}
        for number, line in enumerate(_path_of(self.session).read_bytes().splitlines()[1:]):
            with suppress(DecodeError):
                event = json.decode(line, type=Event)
                is_of_start = event.action in (Action.DEFERRED, Action.LISTED)
                events.setdefault((event.agent_id, event.name) if is_of_start else number, event)
        return list(events.values())


def _path_of(session: str) -> Path:
    return home().joinpath(*_FOLDER, f"{quote(session, safe='')}.jsonl")


def session_records() -> Iterator[SessionRecord]:
    for path in sorted(home().joinpath(*_FOLDER).glob("*.jsonl")):
        if record := SessionRecord.find(unquote(path.stem)):
            yield record
