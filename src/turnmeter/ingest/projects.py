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


def _by_git_files(folder: str) -> str:
    path = Path(folder)
    if not path.is_absolute() or folder.startswith(("//", "\\\\")):  # a log must not lead to another host
        return ""
    with suppress(OSError, ValueError):
        for top in (path, *path.parents):
            if (top / ".git").exists():
                checkout = _main_checkout(top)
                return str(checkout / path.relative_to(top)) if checkout else ""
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
    separator = "\\" if "\\" in folder and "/" not in folder else "/"
    path = _BESIDE_CHECKOUT.sub("", folder.replace(separator, "/"))
    for layout in _IN_AGENTS_FOLDER:
        if found := layout.match(path):
            path = f"{found['folder']}/*/{found['name']}{path[found.end() :]}"
            break
    return path.replace("/", separator)
