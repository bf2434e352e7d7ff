"""Maps a worktree to its repository's main checkout, so that the two are one project.

Only git's own files are read, and git is never run. Where the folder is gone, its path may still tell.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Final

_LONGEST_PATH: Final = 4096

# These paths start with the main checkout: shop/.claude/worktrees/fix, shop.worktrees/fix.
_BESIDE_CHECKOUT: Final = re.compile(r"(?:/\.(?:claude|gemini)/|/\.|(?<=[^/])\.)worktrees/[^/]+")
# These hold only its name: ~/.codex/worktrees/1f0c/shop, ~/.cursor/worktrees/shop/fix.
_IN_AGENTS_FOLDER: Final = (
    re.compile(r"(?P<folder>.*/(?:\.codex/worktrees|worktrees(?=/\*/)))/[^/]+/(?P<name>[^/]+)"),
    re.compile(r"(?P<folder>.*/\.(?:cursor/|claude-)worktrees)/(?P<name>[^/*]+)/[^/]+"),
)
_OF_UNKNOWN_CHECKOUT: Final = re.compile(r"worktrees[/\\]\*[/\\](?P<name>[^/\\]+)")


@cache
def project_of(folder: str) -> str:
    """The same folder in the main checkout. If only its name is known, `~/.codex/worktrees/*/NAME`."""
    return _by_git_files(folder) or _by_path(folder)


def merged_projects(folders: Collection[str]) -> dict[str, str]:
    """The project of each folder that is a worktree.

    A worktree that is gone and left only its repository's name joins the one other project of that name.
    """
    projects = {folder: project_of(folder) for folder in folders}
    checkouts: defaultdict[str, set[str]] = defaultdict(set)
    for project in projects.values():
        if not _OF_UNKNOWN_CHECKOUT.search(project):
            checkouts[project.replace("\\", "/").rpartition("/")[2]].add(project)
    for folder, project in projects.items():
        if (found := _OF_UNKNOWN_CHECKOUT.search(project)) and len(checkouts[found["name"]]) == 1:
            (checkout,) = checkouts[found["name"]]
            projects[folder] = checkout + project[found.end() :]
    return {folder: project for folder, project in projects.items() if project != folder}


def is_local_folder(path: str) -> bool:
    return _is_local(path) and os.path.isdir(path)


def _is_local(path: str) -> bool:
    """A path in a log must not lead us to another host, nor take long to look up."""
    return os.path.isabs(path) and not path.startswith(("//", "\\\\")) and len(path) <= _LONGEST_PATH


def _by_git_files(folder: str) -> str:
    top = folder
    while _is_local(top) and top != os.path.dirname(top):
        if os.path.exists(os.path.join(top, ".git")):
            with suppress(OSError, ValueError):
                checkout = _main_checkout(Path(top))
                return str(checkout / Path(folder).relative_to(top)) if checkout else ""
            break
        top = os.path.dirname(top)
    return ""


def _main_checkout(top: Path) -> Path | None:
    """A worktree's `.git` is a file that names `REPOSITORY/worktrees/NAME`. A submodule's does not."""
    if not (top / ".git").is_file():
        return None
    named = (top / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
    private = Path(os.path.normpath(top / named))
    if private.parent.name != "worktrees":
        return None
    repository = private.parent.parent
    if repository.name in (".git", ".bare"):
        return repository.parent
    return repository.with_name(repository.name.removesuffix(".git"))


def _by_path(folder: str) -> str:
    if "worktrees" not in folder or len(folder) > _LONGEST_PATH:
        return folder
    separator = "\\" if "\\" in folder and "/" not in folder else "/"
    path = _BESIDE_CHECKOUT.sub("", folder.replace(separator, "/"))
    for layout in _IN_AGENTS_FOLDER:
        if found := layout.match(path):
            path = f"{found['folder']}/*/{found['name']}{path[found.end() :]}"
            break
    return path.replace("/", separator)
