"""What a shell command does: the files that it prints or writes, and whether it only waits or commits.

The patterns accept only what they fully understand, so nothing but a program or a file is ever taken out.
"""

import ntpath
import posixpath
import re
from functools import lru_cache
from typing import Final

from msgspec import Struct

from turnmeter.model.thread import Trait
from turnmeter.providers.target_shapes import as_file
from turnmeter.providers.targets import SHELL_WORD, program_of


class Action(Struct, frozen=True, gc=False):
    """What a tool call does, in the fields of `Block` that have these names."""

    target: str = ""
    traits: int = 0
    via: str = ""
    other_files: tuple[str, ...] = ()


_MOST_FILES: Final = 12

# A literal path. It has no variable, pattern or query, and a colon only after a drive letter.
_PATH: Final = r"""(?:(?![-+]|\d++(?:[\s>]|$))(?:[A-Za-z]:)?[\w./\\~@+-]{1,300}+
                    | '(?:[A-Za-z]:)?[\w./\\~@+()\[\]$ ,-]{1,300}+'
                    | "(?:[A-Za-z]:)?[\w./\\~@+()\[\] ,-]{1,300}+")(?=[\s;&|]|$)"""
_POWERSHELL_OPTION: Final = r"(?i:-(?:LiteralPath|Path|Raw|Encoding[ ]+\w+|(?:TotalCount|Head|Tail)[ ]+\d+))"
_PRINTER: Final = r"""(?: sed(?=[ ]+-n[ ]) | cat | nl | head | tail | bat | (?i:Get-Content) )"""
_OPTIONS: Final = rf"""(?: (?<=sed)[ ]+-n(?:[ ]+-e)?[ ]+(?!-){SHELL_WORD}++
                         | (?<!sed)(?:[ ]+(?:{_POWERSHELL_OPTION}|-b[ ][at]|-[ncw][ ]+[-+]?\d+|--?[\w=+]+))*+
                       )"""
_SLICER: Final = rf"(?:sed[ ]+-n|head|tail|nl|cat|Select-Object)(?:[ ]+(?![<>]){SHELL_WORD}++)*+"
_END: Final = r"[ \t]*+(?:(?:&&|\|\||[;\n])\s*+|$)"
# One pipeline of a command, with the separator after it.
_PIPELINE: Final = rf"""(?xs)
            \s*+(?: (?P<printer>{_PRINTER}) (?P<options>{_OPTIONS}) (?P<files>(?:[ ]+{_PATH})++)
                 (?P<rest>(?:[ ]+(?:{_POWERSHELL_OPTION}|2>&1|2>/dev/null))*+ (?:[ ]*\|[ ]*{_SLICER})*+)
                 {_END}
               | cd[ ]+(?P<folder>{_PATH}) {_END}
               | (?P<other>{SHELL_WORD}++) (?:[ \t]++|{SHELL_WORD}|(?<=>)&|\|(?!\|))*+ {_END} )"""
_PATHS: Final = re.compile(_PATH, re.VERBOSE)
_WRITES: Final = re.compile(rf"""\s*cat[ ]+(?:<<-?[ ]*['"]?\w+['"]?[ ]*)?>>?[ ]*({_PATH})""", re.VERBOSE)
_RANGE: Final = re.compile(r"sed|head|tail|Select-Object|(?i:-TotalCount|-Head|-Tail)")
_COMMIT: Final = re.compile(r"\bgit(?: -[Cc] \S++){0,4} (?:add|commit|push)\b")
_ABSOLUTE: Final = re.compile(r"[/\\~]|[A-Za-z]:")
_PRINTERS: Final = frozenset(("sed", "cat", "nl", "head", "tail", "bat", "Get-Content", "get-content"))
_SLICERS: Final = ("sed", "head", "tail")
_CAPTIONS: Final = frozenset(("echo", "printf", "pwd", "wc", "true"))  # they print next to nothing


def describe_command(command: str, workdir: str = "", folder: str = "") -> Action:
    """A command that only prints files is filed under the first of them, and any other under its program.

    It runs in `workdir`, which the model chose, or else in the agent's own `folder`.
    """
    program = program_of(command)
    if program == "git" and _COMMIT.search(command):
        return Action(program, Trait.COMMITS)
    if program == "sleep":
        return Action(program, Trait.POLLING)
    if program in _PRINTERS or program in _CAPTIONS or "sed -n" in command or "& cat " in command:
        folder = _resolve(workdir, folder) if workdir else folder
        return _describe_pipelines(command, program, folder)
    return Action(program)


def _describe_pipelines(command: str, program: str, folder: str) -> Action:
    files: list[str] = []
    printer, traits, position = "", Trait.READS, 0
    pipeline = re.compile(_PIPELINE)  # not on import, since it is slow and the status line rarely needs it
    while position < len(command) and (found := pipeline.match(command, position)):
        if found["printer"]:
            printer = printer or found["printer"]
            files += [file_in(folder, _unquoted(word)) for word in _PATHS.findall(found["files"])]
            if found["printer"] in _SLICERS or _RANGE.search(found["options"] + found["rest"]):
                traits |= Trait.RANGED
        elif found["folder"]:
            folder = _resolve(_unquoted(found["folder"]), folder)
        elif (
            not files
            and (written := _WRITES.match(found[0]))
            and (file := file_in(folder, _unquoted(written[1])))
        ):
            return Action(file, Trait.EDITS, "cat")
        elif "<<" in found[0] or found["other"] in ("cd", "pushd"):
            break  # what follows is a document, or stands in an unknown folder
        elif found["other"] not in _CAPTIONS:
            traits &= ~Trait.READS
        position = found.end()
    distinct = tuple(dict.fromkeys(filter(None, files)))[:_MOST_FILES]
    if distinct and traits & Trait.READS and position == len(command):
        return Action(distinct[0], traits, printer, distinct[1:])
    return Action(program, traits & Trait.RANGED, other_files=distinct)


@lru_cache(maxsize=4096)  # an agent comes back to the same files
def file_in(folder: str, path: str) -> str:
    """A file's path as seen from anywhere, so that it has one name however it was reached."""
    return as_file(path) and as_file(_resolve(path, folder))


def _unquoted(word: str) -> str:
    return word.strip("'\"")


def _resolve(path: str, folder: str) -> str:
    if not folder or _ABSOLUTE.match(path):
        return path
    if "\\" in folder:
        return ntpath.normpath(ntpath.join(folder, path))
    return posixpath.normpath(posixpath.join(folder, path))
