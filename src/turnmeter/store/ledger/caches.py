"""The folders in turnmeter's home that only save time, but may hold copies of what a ledger holds."""

import shutil
from typing import Final

from turnmeter.settings import home

_FOLDERS: Final = ("cache", "checkpoints", "places", "statusline")


def delete_caches() -> None:
    for name in _FOLDERS:
        shutil.rmtree(home() / name, ignore_errors=True)  # another process may be deleting from it too
