"""A file that the model writes, and is shown again whenever its history starts afresh."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from os import PathLike
from pathlib import Path
from typing import Final

from turnmeter.agent.tools import Tool
from turnmeter.errors import TurnmeterError
from turnmeter.settings import write_atomically

MOST_CHARACTERS: Final = 20_000


class Notes:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise TurnmeterError(f"{path}: notes need a file in a folder that exists")
        self.tool = Tool(self.write_notes, allowed_callers=["direct"])

    def read(self) -> str:
        data = self.path.read_bytes() if self.path.exists() else b""
        try:
            text = data.decode("utf-16" if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig")
        except UnicodeError:
            raise TurnmeterError(f"{self.path}: save it as UTF-8") from None
        return text.replace("\r\n", "\n").strip()

    def write_notes(self, text: str, replace: bool = False) -> str:
        """Adds to your notes, or replaces them. They outlast this conversation's history, which may be
        summarised or cleared: keep findings, decisions and what is left to do in them."""
        notes = text if replace else f"{self.read()}\n{text}".lstrip()
        if len(notes) > MOST_CHARACTERS:
            raise TurnmeterError(f"notes hold {MOST_CHARACTERS:,} characters; replace them with shorter ones")
        write_atomically(self.path, f"{notes}\n".encode())
        return "Saved."
