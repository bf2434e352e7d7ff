"""The text that the plugin removes, kept where the model can read it back.

It lies under the session's own `tool-results` folder, which Claude Code reads without asking for permission.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Final
from urllib.parse import quote

from turnmeter.clients.plugin.records import PLUGIN_FOLDER
from turnmeter.settings import home, private_folder

KEPT_DAYS: Final = 30  # as long as Claude Code keeps a session by default
FOLDER_NAME: Final = "set-aside"
_MARKERS: Final = (PLUGIN_FOLDER, "aside")  # a file for each folder: its path, dated by its last use


class Aside:
    """One session's folder of removed text."""

    def __init__(self, transcript: str) -> None:
        self._session_folder = Path(transcript).with_suffix("")
        self.folder = self._session_folder / "tool-results" / FOLDER_NAME
        self._marker_name = quote(self._session_folder.name, safe="")
        self._is_open = False

    def new_path(self, suffix: str = ".txt") -> Path:
        """A short name, since every pointer repeats it."""
        while (path := self.folder / f"{os.urandom(4).hex()}{suffix}").exists():
            pass
        return path

    def save(self, path: Path, content: bytes) -> None:
        if not self._is_open:
            (private_folder(*_MARKERS) / self._marker_name).write_bytes(bytes(self.folder))
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._is_open = True
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)

    def renew(self) -> None:
        with suppress(FileNotFoundError):
            os.utime(home().joinpath(*_MARKERS, self._marker_name))


def fetches_text(arguments: dict[str, Any]) -> bool:
    """Whether a tool call with this input reads or searches text that was set aside."""
    places = (str(arguments.get(name, "")).replace("\\", "/") for name in ("file_path", "path", "command"))
    return any(f"tool-results/{FOLDER_NAME}" in place for place in places)


def remove_unused_since(time: float) -> None:
    for marker in home().joinpath(*_MARKERS).glob("*"):
        with suppress(FileNotFoundError):  # another session may be removing it too
            if marker.stat().st_mtime < time:
                _remove(Path(os.fsdecode(marker.read_bytes())))
                marker.unlink()


def _remove(folder: Path) -> None:
    if folder.name == FOLDER_NAME:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):  # the client may have files of its own there
            folder.parent.rmdir()
            folder.parent.parent.rmdir()
