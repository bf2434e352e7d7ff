"""Finds the files to read: in the agents' usual places, or under the paths that the user names."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from fnmatch import translate
from typing import Final, NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.model.thread import Problem
from turnmeter.settings import home

_VARIABLE: Final = re.compile(r"\{(\w+):?(.*?)\}")
_SKIPPED_FOLDERS: Final = frozenset((".git", "node_modules", ".venv", "__pycache__"))


class Found(NamedTuple):
    path: str
    size: int
    stamp: str  # changes whenever the file does
    source: Source | None = None  # known from its place; otherwise its content decides
    named: bool = False  # the user asked for this very file


def places_of(source: Source) -> Iterator[str]:
    for place in source.places:
        variable = _VARIABLE.match(place)
        roots = _roots(variable[1], variable[2]) if variable else [""]
        for root in roots:
            yield os.path.abspath(os.path.expanduser(root + place[variable.end() if variable else 0 :]))


def _roots(variable: str, default: str) -> list[str]:
    if variable == "TURNMETER_HOME":
        return [str(home())]
    if variable == "APP_DATA":
        if sys.platform == "darwin":
            return ["~/Library/Application Support"]
        return [os.environ.get("APPDATA" if sys.platform == "win32" else "XDG_CONFIG_HOME") or "~/.config"]
    given = os.environ.get(variable) or default
    return [given] if os.path.isdir(given) else [root for root in given.split(",") if root]


class Search:
    """One search. It meets each folder once, however many links lead there."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._folders: set[tuple[int, int | str]] = set()

    def usual_places(self) -> Iterator[Found]:
        for source in SOURCES:
            for place in filter(os.path.isdir, places_of(source)):
                wanted = re.compile("|".join(map(translate, source.names))).match
                for entry in self._files(place):
                    if wanted(entry.path.replace(os.sep, "/")):
                        yield from self._found(entry, source)

    def paths(self, paths: Iterable[str]) -> Iterator[Found]:
        for given in paths:
            path = os.path.abspath(os.path.expanduser(given))
            if os.path.isdir(path):
                for entry in self._files(path):
                    yield from self._found(entry, None)
            elif os.path.isfile(path):
                facts = os.stat(path)
                yield Found(path, facts.st_size, _stamp(facts), named=True)
            else:
                raise TurnmeterError(f"{given} is not a file or a folder")

    def _files(self, top: str) -> Iterator[os.DirEntry[str]]:
        folders = [top]
        while folders:
            folder = folders.pop()
            try:
                facts = os.stat(folder)
                # Some network and cloud drives on Windows number every folder 0.
                identity = facts.st_dev, facts.st_ino or os.path.realpath(folder)
                if identity in self._folders:
                    continue
                self._folders.add(identity)
                entries = list(os.scandir(folder))
            except OSError as error:
                self.problems.append(Problem(folder, 0, error.strerror or "cannot be listed"))
                continue
            for entry in entries:
                if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
                    yield entry
                elif entry.name not in _SKIPPED_FOLDERS:
                    folders.append(entry.path)

    def _found(self, entry: os.DirEntry[str], source: Source | None) -> Iterator[Found]:
        try:
            facts = os.stat(entry.path)  # on Windows the listing lags behind a file that is being written
        except OSError as error:
            if source or isinstance(error, PermissionError):
                self.problems.append(Problem(entry.path, 0, error.strerror or "cannot be read"))
        else:
            if stat.S_ISREG(facts.st_mode) and facts.st_size:
                yield Found(entry.path, facts.st_size, _stamp(facts), source)


def _stamp(facts: os.stat_result) -> str:
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def full_stamp(found: Found, source: Source | None) -> str:
    """The file's stamp, with all else that decides what reading it gives."""
    if source is None:
        return f"{found.stamp} of {sum(known.version for known in SOURCES)}"
    stamp = f"{found.stamp} v{source.version}"
    for name in source.companions:
        path = os.path.join(os.path.dirname(found.path), name) if "/" in name else found.path + name
        stamp += f" {_stamp(os.stat(path)) if os.path.exists(path) else '-'}"
    return stamp
