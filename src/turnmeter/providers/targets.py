"""What a tool call acts on: a path, a host, a program or a name, and never the rest of its input.

A value is kept only if both the tool and the value's shape say what it is. Anything else could be a secret.
"""

import re
from enum import Flag, auto
from functools import lru_cache
from typing import Final

from msgspec import DecodeError, Raw, Struct, json

from turnmeter.model.thread import Trait
from turnmeter.providers.credentials import host_of
from turnmeter.providers.target_shapes import (
    as_evident_file,
    as_file,
    as_name,
    as_program,
    is_well_known_program,
)


class _Input(Struct, gc=False):
    """The arguments that name a target, as agents spell them."""

    command: str | list[str] | None = None
    cmd: str | list[str] | None = None
    file_path: str | None = None
    filePath: str | None = None
    absolute_path: str | None = None
    notebook_path: str | None = None
    path: str | None = None
    url: str | None = None
    skill: str | None = None
    subagent_type: str | None = None
    chars: str | None = None


class Takes(Flag):
    """What a tool's name says that it acts on."""

    FILES = auto()
    COMMANDS = auto()
    NAMES = auto()


_decode_input: Final = json.Decoder(_Input).decode

_TRAITS: Final = {
    name: trait
    for trait, names in {
        Trait.READS: "read read_file view view_image notebookread",
        Trait.EDITS: "edit multiedit write write_file edit_file replace create notebookedit apply_patch",
        Trait.POLLING: "wait wait_agent sleep taskoutput bashoutput",
    }.items()
    for name in names.split()
}

_FILE_TOOLS: Final = frozenset(
    (*_TRAITS, "glob", "grep", "grep_search", "ls", "list", "find", "lsp", "memory", "artifact", "patch")
)
_TELLING_WORDS: Final = {
    Takes.FILES: {"file", "files", "filesystem", "dir", "directory", "editor", "edit", "notebook", "sandbox"},
    Takes.COMMANDS: {
        "bash",
        "sh",
        "shell",
        "powershell",
        "terminal",
        "exec",
        "command",
        "commands",
        "sandbox",
    },
    Takes.NAMES: {"skill", "agent", "subagent", "task", "delegate"},
}
_TOOL_WORD: Final = re.compile(r"[A-Z]?[a-z]+")
_DOTTED_HOST: Final = re.compile(r"(?:[a-z0-9-]+\.)+[a-z]{2,12}|localhost|\d{1,3}(?:\.\d{1,3}){3}")

# One shell word. Possessive, so that an unclosed quote fails at once instead of exposing part of a value.
SHELL_WORD: Final = (
    r"""(?:[^\s;&|"'`\\()]++|"(?:[^"\\]|\\.)*+"|'[^']*+'|`[^`]*+`|\\.|\((?:[^()]|\([^()]*+\))*+\))"""
)
_PROGRAM: Final = re.compile(
    rf"""(?:[\s;&|(]++ | \\\n | \#[^\n]*+
          | [A-Za-z_]\w*+={SHELL_WORD}*+
          | (?:cd|pushd)(?:[ \t]++{SHELL_WORD}++)++
          | (?:export|env|sudo|time|exec|nohup|timeout\s++\d\w*+)(?=\s)
        )*+
        (?P<folder>(?:[A-Za-z]:)?(?:[\w.~$-]*+[/\\])*+) (?P<name>\w[\w.+-]{{0,39}}+) (?=[\s;&|)<>]|$)""",
    re.VERBOSE | re.DOTALL,
)
_PATCHED_FILE: Final = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\\"]{1,300})")


def describe_call(tool: str, arguments: Raw | bytes | str) -> tuple[str, int]:
    """The target and traits of a tool call, whose arguments are JSON text or a patch."""
    traits = _TRAITS.get(tool.lower(), 0)
    try:
        given = _decode_input(arguments)
    except (DecodeError, UnicodeError, RecursionError):
        patched = _PATCHED_FILE.search(arguments if isinstance(arguments, str) else str(arguments, "latin-1"))
        return (as_file(patched[1]), Trait.EDITS) if patched else ("", traits)
    if path := given.file_path or given.path or given.filePath or given.absolute_path or given.notebook_path:
        host = host_of(path)
        return (host, 0) if host else (_file(tool, path), traits)  # a host is no file to read or edit
    if name := given.skill or given.subagent_type:
        return as_name(name) if Takes.NAMES in _takes(tool) else "", traits
    if command := given.command or given.cmd:
        if isinstance(command, list):
            command = command[-1] if command[1:2] in (["-c"], ["-lc"]) else " ".join(command[:2])
        program = program_of(command)
        if not (Takes.COMMANDS in _takes(tool) or is_well_known_program(program)):
            return "", traits
        return program, Trait.POLLING if program == "sleep" else traits
    if tool == "write_stdin" and not given.chars:
        return "", Trait.POLLING
    return host_of(given.url) if given.url else "", traits


def program_of(command: str) -> str:
    """The base name of the first program after any assignments and `cd`; empty when in doubt."""
    found = _PROGRAM.match(command)
    if not found:
        return ""
    name = found["name"]
    # A lone word may be the answer to a password prompt.
    is_lone = found.end() >= len(command.rstrip()) and not found["folder"].startswith(("./", "~/", ".\\"))
    return "" if is_lone and not is_well_known_program(name) else as_program(name)


@lru_cache(maxsize=1 << 16)
def recheck_target(tool: str, target: str, traits: int) -> str:
    """What may be kept of a target that format 1 stored as it came, from an argument that is now unknown."""
    takes = _takes(tool)
    if Takes.FILES in takes or traits & (Trait.READS | Trait.EDITS):
        return host_of(target) or as_file(target)
    if Takes.NAMES in takes and as_name(target):
        return target
    if is_well_known_program(target) or (Takes.COMMANDS in takes and as_program(target)):
        return target
    return host_of(target) or (target if _DOTTED_HOST.fullmatch(target) else as_evident_file(target))


@lru_cache(maxsize=4096)
def _file(tool: str, path: str) -> str:
    return as_file(path) if Takes.FILES in _takes(tool) else as_evident_file(path)


@lru_cache(maxsize=1024)
def _takes(tool: str) -> Takes:
    words = {tool.lower(), *map(str.lower, _TOOL_WORD.findall(tool))}
    takes = Takes.FILES if tool.lower() in _FILE_TOOLS else Takes(0)
    for kind, telling in _TELLING_WORDS.items():
        if not words.isdisjoint(telling):
            takes |= kind
    return takes


def server_of(tool: str) -> str:
    """The MCP server of a tool named mcp__server__tool."""
    return tool.split("__")[1] if tool.startswith("mcp__") else ""
