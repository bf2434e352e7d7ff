"""The tool calls inside a script for Codex's `exec` tool, such as `text(await tools.exec_command({…}))`."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from msgspec import DecodeError, json

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.shell import Action
from turnmeter.providers.tool_calls import action_of, name_call

_CALL: Final = re.compile(r"\btools\.(\w{1,100})\(")
_LITERAL: Final = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\$]|\\.|\$(?!\{))*+`"""
_OBJECT: Final = re.compile(rf"""\s*\{{((?:[^{{}}"'`]++|{_LITERAL})*+)""", re.DOTALL)
# A field with a literal value. Any other literal is matched too, so that nothing is looked for inside it.
_FIELD: Final = re.compile(
    rf"""["']?(\w++)["']?\s*:\s*({_LITERAL})(?=\s*(?:,|$))|{_LITERAL}|\w++""", re.DOTALL
)


class _InnerCall(NamedTuple):
    tool: str
    text: str  # its share of the script
    arguments: bytes | str  # JSON with the fields that are plain strings, or else the script for a patch


def add_script(builder: ThreadBuilder, script: str, call_id: str) -> bool:
    """Adds a block for each call that the script makes. False if it makes none."""
    calls = []
    for inner in _inner_calls(script):
        call = builder.add(Kind.TOOL_CALL, inner.text, Trait.GENERATED)
        call.tool_call_id = call_id
        calls.append(name_call(call, inner.tool, action_of(inner.tool, inner.arguments, builder.folder)))
    if calls:
        builder.answer_under(call_id, _as_one(calls))
    return bool(calls)


def _as_one(calls: list[Block]) -> Block:
    """What a script's one result is filed under: its first call, with only the traits that all share."""
    first = calls[0]
    traits = first.traits
    for call in calls:
        traits &= call.traits
    keeps_file = not first.via or traits & (Trait.READS | Trait.EDITS)
    action = Action(first.target, traits, first.via) if keeps_file else Action(first.via, traits)
    return name_call(Block(Kind.TOOL_CALL, first.enters), first.tool, action)


def _inner_calls(script: str) -> Iterator[_InnerCall]:
    calls = list(_CALL.finditer(script))
    ends = [call.start() for call in calls[1:]] + [len(script)]
    start = 0
    for call, end in zip(calls, ends, strict=False):
        given = _OBJECT.match(script, call.end(), end)
        text = script[start:end]
        yield _InnerCall(call[1], text, _strings_of(given[1]) if given else text)
        start = end


def _strings_of(fields: str) -> bytes:
    return json.encode({name: _value_of(literal) for name, literal in _FIELD.findall(fields) if name})


def _value_of(literal: str) -> str:
    if literal[0] != '"':
        return literal[1:-1].replace("\\n", "\n").replace(f"\\{literal[0]}", literal[0])
    try:
        return json.decode(literal, type=str)
    except (DecodeError, UnicodeError):  # an escape that only JavaScript has
        return literal[1:-1]
