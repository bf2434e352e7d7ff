"""Writes files in another program's folder, so that they stay its user's even when root runs the command."""

import os
from pathlib import Path

from turnmeter.settings import replacing


def write_for_owner(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Replaces the file in one step. A new file or folder belongs to the owner of the folder above it."""
    _make_folder(path.parent)
    owner = (path if path.exists() else path.parent).stat()
    with replacing(path, mode) as file:
        file.write(content)
        _give(Path(file.name), owner)
    path.chmod(mode)  # the umask may have narrowed it


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        _give(folder, folder.parent.stat())


def _give(path: Path, owner: os.stat_result) -> None:
    if os.name == "posix" and os.geteuid() == 0:
        os.chown(path, owner.st_uid, owner.st_gid)
