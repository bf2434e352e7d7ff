"""The team's secret, and the keyed hash through which names and fingerprints leave the machine."""

import os
import re
import secrets
from hashlib import blake2b
from pathlib import Path
from typing import Final

from turnmeter.errors import TurnmeterError
from turnmeter.settings import home, private_folder, write_atomically

VARIABLE: Final = "TURNMETER_TEAM_KEY"
HIDDEN: Final = re.compile(r"h-[0-9a-f]{16}")

_MIN_LENGTH: Final = 20


class TeamKey:
    def __init__(self, secret: str | None = None) -> None:
        """With no secret, a new one."""
        self._secret = secret or secrets.token_urlsafe(32)
        self._keyed = blake2b(key=blake2b(self._secret.encode()).digest(), digest_size=8)
        self.id = self._hash(b"id").hex()[:8]

    def _hash(self, content: bytes) -> bytes:
        keyed = self._keyed.copy()
        keyed.update(content)
        return keyed.digest()

    def digest(self, content: bytes) -> int:
        """63 bits, since not every warehouse has unsigned numbers."""
        return int.from_bytes(self._hash(b"digest " + content)) >> 1

    def number(self, fingerprint: int) -> int:
        return fingerprint and self.digest(fingerprint.to_bytes(8))

    def name(self, name: str) -> str:
        return name and "h-" + self._hash(b"name " + name.encode(errors="replace")).hex()

    def project(self, path: str) -> str:
        """By its last folder, so that one repository is one project wherever it is checked out."""
        return self.name(re.split(r"[/\\]", path.rstrip("/\\"))[-1].lower() or path)

    def save(self) -> None:
        write_atomically(private_folder() / key_path().name, f"{self._secret}\n".encode())


def key_path() -> Path:
    return home() / "team.key"


def load_key() -> TeamKey | None:
    origin, secret = VARIABLE, os.environ.get(VARIABLE)
    if not secret:
        if not key_path().exists():
            return None
        origin, content = str(key_path()), key_path().read_bytes()
        is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # as PowerShell's > writes it
        secret = content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    if len(secret.strip()) < _MIN_LENGTH:
        raise TurnmeterError(f"{origin} must hold at least {_MIN_LENGTH} characters, or names can be guessed")
    return TeamKey(secret.strip())


def key_of_team(key_id: str, need: str) -> TeamKey:
    """The user's key, which must be the one with this id. `need` says what it is needed for."""
    key = load_key()
    if key and key.id == key_id:
        return key
    have = f"yours is {key.id}" if key else "you have none"
    raise TurnmeterError(
        f"{need} needs the team key {key_id}, and {have}; put it in {VARIABLE} or {key_path()}"
    )
