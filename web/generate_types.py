"""Writes src/figures.ts, the TypeScript types of the structs that the page is sent."""

import json
from collections.abc import Mapping, Sequence
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Raw, Struct, UnsetType
from msgspec.structs import fields

from turnmeter.reports.page.layers import DrawnSession
from turnmeter.reports.page.results import About, Section
from turnmeter.reports.page.sections import SECTIONS, Page
from turnmeter.reports.results import Row

TARGET = Path(__file__).parent / "src" / "figures.ts"
HEAD = """\
// Generated from the Python structs by `python web/generate_types.py`. Null is unknown, and never zero.

/** A group's figures, beside its label in each dimension that it was grouped by. */
export type Row<F> = F & Record<string, string>;"""
SCALARS = {str: "string", int: "number", float: "number", bool: "boolean", NoneType: "null"}


class Translator:
    """It walks the annotations themselves, since msgspec.inspect drops the argument of `Row[F]`."""

    def __init__(self) -> None:
        self.structs: dict[str, type] = {}
        self.declarations: dict[str, str] = {}

    def type_of(self, annotation) -> str:
        if origin := get_origin(annotation):
            return self._applied(origin, get_args(annotation))
        if annotation in SCALARS:
            return SCALARS[annotation]
        if isinstance(annotation, TypeVar):
            return annotation.__name__
        if issubclass(annotation, Enum):
            return " | ".join(json.dumps(member.value) for member in annotation)
        if issubclass(annotation, Struct):
            return self._declared(annotation)
        raise TypeError(f"{annotation} has no TypeScript type")

    def _applied(self, origin, arguments) -> str:
        if origin is Literal:
            return " | ".join(map(json.dumps, arguments))
        if origin is Annotated:  # JSON that is already encoded names its struct
            return self.type_of(arguments[1] if arguments[0] is Raw else arguments[0])
        types = [self.type_of(argument) for argument in arguments if argument not in (UnsetType, ...)]
        if origin in (Union, UnionType):
            return " | ".join(dict.fromkeys(types))
        if origin in (list, Sequence) or ... in arguments:
            return f"({types[0]})[]" if "|" in types[0] else f"{types[0]}[]"
        if origin is tuple:
            return f"[{', '.join(types)}]"
        if origin in (dict, Mapping):
            return f"Record<{', '.join(types)}>"
        return f"{'Row' if origin is Row else self.type_of(origin)}<{', '.join(types)}>"

    def _declared(self, struct: type[Struct]) -> str:
        name = struct.__name__
        if name not in self.structs:
            self.structs[name] = struct  # before its fields, which may refer to it
            self.declarations[name] = self._declaration(struct)
        if self.structs[name] is not struct:
            raise TypeError(f"two structs are named {name}")
        return name

    def _declaration(self, struct: type[Struct]) -> str:
        members = [
            f"{field.encode_name}{'?' * _may_be_absent(struct, field)}: {self.type_of(field.type)}"
            for field in fields(struct)
        ]
        if struct.__struct_config__.array_like:
            return f"export type {struct.__name__} = [\n{_lines(members, ',')}];"
        parameters = ", ".join(map(self.type_of, getattr(struct, "__parameters__", ())))
        return _interface(f"{struct.__name__}<{parameters}>" if parameters else struct.__name__, members)


def _may_be_absent(struct: type[Struct], field) -> bool:
    omits_default = struct.__struct_config__.omit_defaults and not field.required
    return omits_default or UnsetType in get_args(field.type)


def _interface(name: str, members: list[str]) -> str:
    return f"export interface {name} {{\n{_lines(members, ';')}}}"


def _lines(members: list[str], end: str) -> str:
    return "".join(f"  {member}{end}\n" for member in members)


def typescript() -> str:
    translator = Translator()
    translator.type_of(About)
    translator.type_of(Section)
    figures = {name: get_args(get_type_hints(getattr(Page, name))["return"])[0] for name in SECTIONS}
    figures["[session: `session/${string}`]"] = DrawnSession
    index = _interface("Sections", [f"{name}: {translator.type_of(type)}" for name, type in figures.items()])
    declarations = [translator.declarations[name] for name in sorted(translator.declarations)]
    return "\n\n".join([HEAD, index, *declarations]) + "\n"


if __name__ == "__main__":
    TARGET.write_text(typescript(), "utf-8", newline="\n")
