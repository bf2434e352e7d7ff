"""What the results of all commands share: rows of groups, notes, and their form as JSON.

A result is a msgspec Struct whose fields are its JSON keys.
"""

from collections.abc import Mapping
from typing import Any, Final, Generic, TypeVar

from msgspec import Struct, json, to_builtins
from msgspec.structs import asdict, fields

F = TypeVar("F", bound=Struct, covariant=True)


class MinorNote(str):
    """A note that changes no figure noticeably. JSON lists it, and a terminal shows it only on request."""

    __slots__ = ()


LIST_PRICES: Final = MinorNote("Dollars are list-price equivalents; a subscription is billed differently.")


def prefixed(subject: str, note: str) -> str:
    """A note about one of several things, which stays minor if it was."""
    return type(note)(f"{subject}: {note}")


class Row(Generic[F]):
    """One group of a report: its name in each dimension, and its figures. In JSON the two are one object."""

    __slots__ = ("_figures", "labels")

    def __init__(self, labels: Mapping[str, str], figures: F) -> None:
        self.labels = labels
        self._figures = figures

    @property
    def figures(self) -> F:
        return self._figures

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Row) and (self.labels, self.figures) == (other.labels, other.figures)

    def __repr__(self) -> str:
        return f"Row({self.labels!r}, {self.figures!r})"


def cells_of(row: Row[Struct] | Struct | Mapping[str, Any]) -> Mapping[str, Any]:
    """A row's values under their JSON names, for a table or a CSV file."""
    if isinstance(row, Row):
        return {**row.labels, **cells_of(row.figures)}
    if not isinstance(row, Struct):
        return row
    if row.__struct_fields__ == row.__struct_encode_fields__:
        return asdict(row)
    return {field.encode_name: getattr(row, field.name) for field in fields(row)}


def _encodable(value: object) -> object:
    if isinstance(value, Row):
        return cells_of(value)
    if isinstance(value, MinorNote):
        return str(value)
    raise NotImplementedError(f"{type(value).__name__} has no form as JSON")


as_json: Final = json.Encoder(enc_hook=_encodable).encode


def as_dict(result: object) -> Any:
    """A result as dictionaries and lists, the same as the command's JSON."""
    return to_builtins(result, enc_hook=_encodable)
