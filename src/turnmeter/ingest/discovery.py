"""Finds the files to read: in the agents' usual places, or under the paths that the user names."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from glob import escape
from typing import Final, NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats import SOURCES, Source
from turnmeter.ingest.places import paths_of
from turnmeter.model.thread import Problem

COMPRESSED: Final = (".gz", ".zst", ".xz", ".bz2")

# What compressing, and rotating as logrotate does, add to a file's name.
_ADDED_SUFFIX: Final = re.compile(rf"(?:\.\d{{1,3}})?(?:{'|'.join(map(re.escape, COMPRESSED))})?$")
_SKIPPED_FOLDERS: Final = frozenset((".git", "node_modules", ".venv", "__pycache__"))


class Found(NamedTuple):
    path: str
    size: int
    stamp: str  # changes whenever the file does
    source: Source | None = None  # known from its place; otherwise its content decides
    named: bool = False  # the user asked for this very file


def places_of(source: Source) -> list[str]:
    """The folders and files in which a source's logs are looked for."""
    return list(dict.fromkeys(path for place in source.places for path in paths_of(place)))


class Search:
    """A search for files to read. It visits each folder once, however many links lead there."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._folders: set[tuple[int, int | str]] = set()

    def usual_places(self) -> Iterator[Found]:
        for source in SOURCES:
            for place in places_of(source):
                if os.path.isdir(place):
                    yield from self._logs_in(place, source)
                elif os.path.isfile(place):
                    yield from self._found(place, source)

    def _logs_in(self, folder: str, source: Source) -> Iterator[Found]:
        is_wanted, is_ignored = _matcher(source.names), _matcher(source.ignored)
        for entry in self._files(folder):
            path = entry.path.replace(os.sep, "/")
            if (is_wanted(path) or is_wanted(original_path(path))) and not is_ignored(path):
                yield from self._found(entry.path, source)

    def paths(self, paths: Iterable[str]) -> Iterator[Found]:
        for given in paths:
            path = os.path.abspath(os.path.expanduser(given))
            if os.path.isdir(path):
                for entry in self._files(path):
                    yield from self._found(entry.path, None)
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

    def _found(self, path: str, source: Source | None) -> Iterator[Found]:
        try:
            facts = os.stat(path)  # on Windows the listing lags behind a file that is being written
        except OSError as error:
            if source or isinstance(error, PermissionError):
                self.problems.append(Problem(path, 0, error.strerror or "cannot be read"))
        else:
            if stat.S_ISREG(facts.st_mode) and facts.st_size:
                yield Found(path, facts.st_size, _stamp(facts), source)


def original_path(path: str) -> str:
    """The path that a file had before it was compressed or rotated."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + _ADDED_SUFFIX.sub("", name, 1)


def plain_or_compressed(path: str) -> str | None:
    """The path under which a file now exists."""
    return next(filter(os.path.isfile, (path + suffix for suffix in ("", *COMPRESSED))), None)


def _matcher(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)").match


def _stamp(facts: os.stat_result) -> str:
    return f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"


def full_stamp(found: Found, source: Source | None) -> str:
    """The file's stamp, with all else that decides what reading it gives."""
    if source is None:
        return f"{found.stamp} of {sum(known.version for known in SOURCES)}"
    stamp = f"{found.stamp} v{source.version}"
    for name in source.companions:
        stamps = [_stamp(os.stat(path)) for path in _companions_of(found.path, name)]
        stamp += f" {' '.join(stamps) or '-'}"
    return stamp


def _companions_of(path: str, name: str) -> list[str]:
    folder, own_name = os.path.split(path)
    if name.startswith("{"):
        return list(paths_of(name.replace("NAME", escape(own_name))))
    present = plain_or_compressed(os.path.join(folder, name) if "/" in name else path + name)
    return [present] if present else []
