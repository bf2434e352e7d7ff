"""The file that `Transcript.save` writes: the conversation, and all that its next request depends on."""

from os import PathLike
from pathlib import Path
from typing import Literal, Self

from msgspec import DecodeError, Struct, json

from turnmeter.agent.tools import ToolCall
from turnmeter.agent.transcript.context_policy import Counters
from turnmeter.agent.transcript.history import ContextSize, Entry
from turnmeter.agent.transcript.prefix import Prefix
from turnmeter.errors import TurnmeterError
from turnmeter.providers.wire import Json
from turnmeter.settings import write_atomically


class SavedTranscript(Struct, kw_only=True):
    """A transcript's state. Request parameters are left out, since their headers may hold keys."""

    format: Literal[1] = 1
    model: str
    entries: list[Entry]
    seen: int
    context: ContextSize
    counters: Counters
    prefix: Prefix | None
    api: Json
    spilled: list[tuple[int, str]]
    calls: list[ToolCall]
    failed_toolsets: set[str]
    text: str
    stop: str
    unfinished: bool
    notes_are_due: bool

    def write(self, path: str | PathLike[str]) -> None:
        try:
            write_atomically(Path(path).expanduser().resolve(), json.encode(self), mode=0o600)
        except OSError as error:
            raise TurnmeterError(f"{path}: {error.strerror}") from None

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        try:
            return json.decode(Path(path).expanduser().read_text("utf-8-sig"), type=cls)
        except OSError as error:
            raise TurnmeterError(f"{path}: {error.strerror}") from None
        except (DecodeError, UnicodeError) as error:
            raise TurnmeterError(
                f"{path} is not a file that Transcript.save wrote ({error}); give other messages as a list"
            ) from None
