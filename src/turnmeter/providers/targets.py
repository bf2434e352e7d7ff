"""What a tool call acts on: a path, a host, a program or a name, and never the rest of its input."""

import re
from typing import Final

from msgspec import DecodeError, Raw, Struct, json

from turnmeter.model.thread import Trait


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

# One shell word. Possessive, so that an unclosed quote fails at once instead of exposing part of a value.
_WORD: Final = (
    r"""(?:[^\s;&|"'`\\()]++|"(?:[^"\\]|\\.)*+"|'[^']*+'|`[^`]*+`|\\.|\((?:[^()]|\([^()]*+\))*+\))"""
)
_PROGRAM: Final = re.compile(
    rf"""(?:[\s;&|(]++ | \\\n | \#[^\n]*+
          | [A-Za-z_]\w*+={_WORD}*+
          | (?:cd|pushd)(?:[ \t]++{_WORD}++)++
          | (?:export|env|sudo|time|exec|nohup|timeout\s++\d\w*+)(?=\s)
        )*+
        (?:[\w.~$:-]*+[/\\])*+ (\w[\w.+-]{{0,39}}+) (?=[\s;&|)<>]|$)""",
    re.VERBOSE | re.DOTALL,
)
_HOST: Final = re.compile(r"[a-zA-Z][\w+.-]*://(?:[^/?#]*@)?([\w.-]+)(?::\d+)?(?:[/?#]|$)")
_PATCHED_FILE: Final = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\\"]{1,300})")
_MAX_NAME: Final = 300


def program_of(command: str) -> str:
    """The base name of the first program after any assignments and `cd`; empty when in doubt."""
    found = _PROGRAM.match(command)
    return found[1] if found else ""


def host_of(url: str) -> str:
    found = _HOST.match(url)
    return found[1].lower() if found else ""


def describe_call(tool: str, arguments: Raw | bytes | str) -> tuple[str, int]:
    """The target and traits of a tool call, whose arguments are JSON text or a patch."""
    traits = _TRAITS.get(tool.lower(), 0)
    try:
        given = _decode_input(arguments)
    except (DecodeError, UnicodeError, RecursionError):
        patched = _PATCHED_FILE.search(arguments if isinstance(arguments, str) else str(arguments, "latin-1"))
        return (patched[1], Trait.EDITS) if patched else ("", traits)
    name = given.file_path or given.path or given.filePath or given.absolute_path or given.notebook_path
    if name := name or given.skill or given.subagent_type:
        return ("" if len(name) > _MAX_NAME or "\n" in name else name), traits
    if command := given.command or given.cmd:
        if isinstance(command, list):
            command = command[-1] if command[1:2] in (["-c"], ["-lc"]) else command[0]
        program = program_of(command)
        return program, Trait.POLLING if program == "sleep" else traits
    if tool == "write_stdin" and not given.chars:
        return "", Trait.POLLING
    return host_of(given.url) if given.url else "", traits


def server_of(tool: str) -> str:
    """The MCP server of a tool named mcp__server__tool."""
    return tool.split("__")[1] if tool.startswith("mcp__") else ""
