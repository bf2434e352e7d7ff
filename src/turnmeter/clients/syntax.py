"""Changes one key or list item of a JSON or TOML text, and leaves every other character as it is.

Values go in and out as they are written, so that putting one back restores its spelling too.
"""

import json
import re
from typing import Any, Final, NamedTuple, Protocol, TypeAlias

import tomlkit
from tomlkit.items import AoT, Table

Key: TypeAlias = tuple[str, ...]
"""The names of the enclosing tables, then the key's own."""

_OPENING: Final = re.compile(r"\s*[{[]")
_BEFORE_MEMBER: Final = re.compile(r"[\s,]*+(?=[^}\]])")
_COLON: Final = re.compile(r"\s*:\s*")
_COMMENT: Final = ("//", "/*")


class Syntax(Protocol):
    def parse(self, text: str) -> dict[str, Any]:
        """Raises ValueError for a text that does not load. The other methods need one that does."""

    def spell(self, value: object) -> str: ...

    def value_of(self, written: str) -> Any: ...

    def entry(self, key: Key, written: str) -> str:
        """A key and its value on one line, to show to the user."""

    def get(self, text: str, key: Key) -> str | None: ...

    def put(self, text: str, key: Key, written: str | None) -> str:
        """Makes the enclosing tables if need be. None removes the key."""

    def add_item(self, text: str, key: Key, written: str) -> str:
        """Appends to the list under the key, which must exist."""

    def remove_item(self, text: str, key: Key, index: int) -> str: ...


class _Member(NamedTuple):
    """Where an object's entry or a list's item stands in a text."""

    name: str
    follows: int  # the end of the member before it, or of the opening bracket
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

    def value_of(self, written: str) -> Any:
        return json.loads(written)

    def entry(self, key: Key, written: str) -> str:
        return f"{'.'.join(map(self.spell, key))}: {written}"

    def get(self, text: str, key: Key) -> str | None:
        for name in key:
            member = _named(_members(text), name)
            if member is None:
                return None
            text = text[member.value : member.end]
        return text

    def put(self, text: str, key: Key, written: str | None) -> str:
        newline = _newline(text)
        return self._put(text if text.strip() else "{}" + newline, key, written, newline)

    def _put(self, text: str, key: Key, written: str | None, margin: str) -> str:
        """`margin` is the line break and indentation before the object's closing brace."""
        members = _members(text)
        own = _named(members, key[0])
        if own is None and written is None:
            return text
        if len(key) > 1:
            table = text[own.value : own.end] if own else "{}"
            written = self._put(table, key[1:], written, margin + "  ")
        if own is None:
            return _appended(text, members, f"{self.spell(key[0])}: {written}", margin)
        if written is None:
            return _without(text, members, own)
        return text[: own.value] + written + text[own.end :]

    def add_item(self, text: str, key: Key, written: str) -> str:
        items = self.get(text, key) or "[]"
        margin = _newline(text) + "  " * len(key)
        return self.put(text, key, _appended(items, _members(items), written, margin))

    def remove_item(self, text: str, key: Key, index: int) -> str:
        items = self.get(text, key) or "[]"
        members = _members(items)
        return self.put(text, key, _without(items, members, members[index]))


def _named(members: list[_Member], name: str) -> _Member | None:
    """Of repeated keys, the last holds."""
    return next((member for member in reversed(members) if member.name == name), None)


def _appended(text: str, members: list[_Member], addition: str, margin: str) -> str:
    if not members:
        closing = len(text.rstrip()) - 1
        return f"{text[:closing].rstrip()}{margin}  {addition}{margin}{text[closing:]}"
    last = members[-1]
    indent = text[last.follows : last.start].rpartition(",")[2]
    return f"{text[: last.end]},{indent}{addition}{text[last.end :]}"


def _without(text: str, members: list[_Member], own: _Member) -> str:
    if own is not members[0]:
        return text[: own.follows] + text[own.end :]
    if len(members) > 1:
        return text[: own.start] + text[members[1].start :]
    return text[: own.follows] + text[own.end :].lstrip()


def _members(text: str) -> list[_Member]:
    opening = _OPENING.match(text)
    if not opening:
        return []
    decode = json.JSONDecoder().raw_decode
    members = []
    follows = opening.end()
    while gap := _BEFORE_MEMBER.match(text, follows):
        name, value = "", gap.end()
        if opening[0].endswith("{"):
            name, after_name = decode(text, gap.end())
            colon = _COLON.match(text, after_name)
            assert colon
            value = colon.end()
        _, end = decode(text, value)
        members.append(_Member(name, follows, gap.end(), value, end))
        follows = end
    return members


class Toml:
    def parse(self, text: str) -> dict[str, Any]:
        return tomlkit.parse(text).unwrap()

    def spell(self, value: object) -> str:
        items = tomlkit.array()  # inside a list, a table is written inline
        items.append(value)
        return items.as_string()[1:-1]

    def value_of(self, written: str) -> Any:
        return self.parse(f"value = {written}")["value"]

    def entry(self, key: Key, written: str) -> str:
        return f"{_dotted(key)} = {written}"

    def get(self, text: str, key: Key) -> str | None:
        table = _table(tomlkit.parse(text), key[:-1])
        if table is None or key[-1] not in table:
            return None
        item = tomlkit.item(table[key[-1]])
        return self.spell(item.unwrap()) if isinstance(item, Table | AoT) else str(item.as_string())

    def put(self, text: str, key: Key, written: str | None) -> str:
        document = tomlkit.parse(text)
        table, name = _table(document, key[:-1]), key[-1]
        is_present = table is not None and name in table
        if written is None:
            if is_present:
                del table[name]
            return document.as_string()
        if table is None or (table is document and not is_present):
            return self._with_new_entry(text, key, written)
        table[name] = tomlkit.value(written)
        return document.as_string()

    def _with_new_entry(self, text: str, key: Key, written: str) -> str:
        newline = _newline(text)
        line = self.entry(key[-1:], written) + newline
        if len(key) > 1:
            ending = newline if text and not text.endswith("\n") else ""
            return f"{text}{ending}[{_dotted(key[:-1])}]{newline}{line}"
        # At the top it is in no table, and parts no comment from its key. Only `#:schema` must come first.
        start = text.find("\n") + 1 if text.startswith("#:") else 0
        return text[:start] + line + text[start:]

    def add_item(self, text: str, key: Key, written: str) -> str:
        document = tomlkit.parse(text)
        items = _table(document, key)
        items.append(self.value_of(written) if isinstance(items, AoT) else tomlkit.value(written))
        return document.as_string()

    def remove_item(self, text: str, key: Key, index: int) -> str:
        document = tomlkit.parse(text)
        del _table(document, key)[index]
        return document.as_string()


def _table(document: Any, key: Key) -> Any:
    for name in key:
        if name not in document:
            return None
        document = document[name]
    return document


def _dotted(key: Key) -> str:
    return ".".join(tomlkit.key(name).as_string() for name in key)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
