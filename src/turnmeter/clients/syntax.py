"""Changes one top-level key of a JSON or TOML text, and leaves every other character as it is.

Values go in and out as they are written, so that putting one back restores its spelling too.
"""

import json
import re
from typing import Any, Final, NamedTuple, Protocol

import tomlkit

_OPENING: Final = re.compile(r"\s*\{")
_BEFORE_KEY: Final = re.compile(r'[\s,]*(?=")')
_COLON: Final = re.compile(r"\s*:\s*")
_COMMENT: Final = ("//", "/*")


class Syntax(Protocol):
    def parse(self, text: str) -> dict[str, Any]:
        """Raises ValueError for a text that does not load. The other methods need one that does."""

    def spell(self, value: object) -> str: ...

    def get(self, text: str, key: str) -> str | None: ...

    def put(self, text: str, key: str, written: str | None) -> str:
        """None removes the key."""


class _Member(NamedTuple):
    key: str
    follows: int  # the end of the member before it, or of the opening brace
    start: int
    value: int
    end: int


class Json:
    def parse(self, text: str) -> dict[str, Any]:
        try:
            document = json.loads(text if text.strip() else "{}")
        except json.JSONDecodeError as error:
            cause = "JSON allows no comments" if text.startswith(_COMMENT, error.pos) else error.msg
            if text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip().endswith(","):
                cause = "JSON allows no comma before a closing bracket"
            raise ValueError(f"{cause} (line {error.lineno})") from None
        if not isinstance(document, dict):
            raise ValueError("it is not a JSON object")
        return document

    def spell(self, value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    def get(self, text: str, key: str) -> str | None:
        return next((text[x.value : x.end] for x in reversed(_members(text)) if x.key == key), None)

    def put(self, text: str, key: str, written: str | None) -> str:
        members, newline = _members(text), _newline(text)
        own = next((x for x in reversed(members) if x.key == key), None)  # of repeated keys, the last holds
        if written is None:
            return _without(text, members, own) if own else text
        if own:
            return text[: own.value] + written + text[own.end :]
        entry = f"{self.spell(key)}: {written}"
        if not members:
            return f"{{{newline}  {entry}{newline}}}" + (text.partition("}")[2] if text.strip() else newline)
        last = members[-1]
        indent = text[last.follows : last.start].rpartition(",")[2]
        return f"{text[: last.end]},{indent}{entry}{text[last.end :]}"


def _without(text: str, members: list[_Member], own: _Member) -> str:
    if own is not members[0]:
        return text[: own.follows] + text[own.end :]
    if len(members) > 1:
        return text[: own.start] + text[members[1].start :]
    return text[: own.follows] + text[own.end :].lstrip()


def _members(text: str) -> list[_Member]:
    opening, decode = _OPENING.match(text), json.JSONDecoder().raw_decode
    members: list[_Member] = []
    end = opening.end() if opening else len(text)
    while gap := _BEFORE_KEY.match(text, end):
        key, after_key = decode(text, gap.end())
        colon = _COLON.match(text, after_key)
        assert colon
        members.append(_Member(key, end, gap.end(), colon.end(), end := decode(text, colon.end())[1]))
    return members


class Toml:
    def parse(self, text: str) -> dict[str, Any]:
        return tomlkit.parse(text).unwrap()

    def spell(self, value: object) -> str:
        return tomlkit.item(value).as_string()

    def get(self, text: str, key: str) -> str | None:
        return next((item.as_string() for name, item in tomlkit.parse(text).body if name == key), None)

    def put(self, text: str, key: str, written: str | None) -> str:
        document = tomlkit.parse(text)
        if key in document:
            if written is None:
                del document[key]
            else:
                document[key] = tomlkit.value(written)
            return document.as_string()
        if written is None:
            return text
        # At the top it is in no table, and parts no comment from its key. Only `#:schema` must come first.
        start = text.find("\n") + 1 if text.startswith("#:") else 0
        return f"{text[:start]}{key} = {written}{_newline(text)}{text[start:]}"


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
