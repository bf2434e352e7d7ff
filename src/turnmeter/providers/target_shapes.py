"""What a file, a program and a name look like. Each function returns its value, or nothing when in doubt."""

import re
from typing import Final

from turnmeter.providers.credentials import holds_credential

_PROGRAMS: Final = """
    7z ansible apt awk aws az b2sum base32 base64 bash bazel black brew bun bundle bzip2 cal cargo cat chmod
    clang clear cmake composer cp curl cut date deno df diff dir dmesg docker dotnet du echo eslint exit false
    fd file find flake8 flutter free gcc gcloud gh git go gofmt gradle gradlew grep head helm history hostname
    htop id ifconfig ipconfig java jest jobs jq just kill kubectl ll ln ls lsblk lscpu lsof make md5sum mise
    mix mkdir mount mv mvn mypy mysql netstat ninja nl node nox nproc npm npx nvidia-smi perl php phpunit pip
    pnpm poetry prettier printenv printf ps psql pwd pylint pyright pytest python rake rg rm rspec rsync ruby
    ruff rustc sbt sed sh sha1sum sha256sum sha512sum sleep sort sqlite3 ssh stat swift sync tail tar task
    terraform top touch tox tree true tsc uname uniq unzip uptime uv vite vitest wc wget which who whoami
    xargs yarn zip zsh
"""
_WELL_KNOWN_PROGRAMS: Final = frozenset(_PROGRAMS.split())
_VERSION: Final = re.compile(r"-?\d[\d.]*$|\.exe$")
_PROGRAM: Final = re.compile(
    r"""(?:[a-z]{1,20}+|[a-z0-9]{1,4}+)(?:[-_.+]++(?:[a-z]{1,20}+|[a-z0-9]{0,4}+)){0,5}  # git-lfs, g++-12
      | [A-Z][a-z]{1,12}(?:To|From)?-(?:[A-Z][a-z]*+){1,5}                             # Get-ChildItem
      | Rscript | R""",
    re.VERBOSE,
)
_SCRIPT: Final = re.compile(r".+\.(?:sh|bash|py|js|mjs|ts|rb|pl|ps1|bat|cmd|exe)")
_DRIVE: Final = re.compile(r"(?:\\\\\?\\|/)?[A-Za-z]:(?=[/\\]|$)")
_PATH: Final = re.compile(r"""[^\x00-\x1f:?=;|<>"`]{1,300}""")
_EXTENSION: Final = re.compile(r"\.[a-z][a-z0-9]{0,5}$")
_NAME: Final = re.compile(r"[\w/][\w.:/-]{0,79}(?: [\w-]{1,20}){0,3}")
_RUN: Final = re.compile(r"[A-Za-z0-9]{9,}")
_WORDS: Final = re.compile(r"\d{0,8}+[a-z]{0,24}+(?:[A-Z][a-z]{2,24}+)*+\d{0,8}|[A-Z]{1,16}")


def is_well_known_program(word: str) -> bool:
    return word in _WELL_KNOWN_PROGRAMS or _VERSION.sub("", word) in _WELL_KNOWN_PROGRAMS


def as_program(word: str) -> str:
    """For the first word of a shell command."""
    if is_well_known_program(word):
        return word
    is_plain = _PROGRAM.fullmatch(word) or (_SCRIPT.fullmatch(word) and not _looks_random(word))
    return word if is_plain and not holds_credential(word) else ""


def as_file(path: str) -> str:
    """For the path given to a tool that is known to work on files."""
    drive = _DRIVE.match(path)
    rest = path[drive.end() :] if drive else path
    if not _PATH.fullmatch(rest) or holds_credential(path):
        return ""
    if "/" in rest or "\\" in rest or _EXTENSION.search(rest):
        return path
    return "" if " " in rest or _looks_random(rest) else path


def as_evident_file(path: str) -> str:
    """For the path given to any other tool, which may as well be part of an address."""
    return as_file(path) if _EXTENSION.search(path) and not _looks_random(path) else ""


def as_name(name: str) -> str:
    """For the name of a skill or of a kind of subagent."""
    return name if _NAME.fullmatch(name) and not (_looks_random(name) or holds_credential(name)) else ""


def _looks_random(text: str) -> bool:
    """Whether a long run of letters and digits in it does not read as words, as in a key."""
    return not all(map(_WORDS.fullmatch, _RUN.findall(text)))
