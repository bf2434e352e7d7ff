"""Turns the JSON pages of Anthropic's and OpenAI's admin APIs into the table that their consoles export.

Anthropic: /v1/organizations/usage_report/messages, /cost_report and their analytics twins.
OpenAI: /v1/organization/usage/completions and /costs.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, Final

from msgspec import Struct, ValidationError, convert

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.grid import NUMBER, WORKBOOK, Table
from turnmeter.ingest.formats.usage_exports.vendors import columns_of

_OPENING: Final = re.compile(
    rb'[\s\[]*\{.{0,200}?"(starting_at|start_time)"\s*:.{0,400}?"results"\s*:', re.DOTALL
)
_AMOUNTS: Final = ("amount", "amount_value")  # numbers, though they come as strings


class _Page(Struct):
    data: list[dict[str, Any]]
    has_more: bool = False


def is_report(head: bytes) -> bool:
    return bool(_OPENING.match(head))


def table_of(text: str) -> tuple[Table, bool]:
    """The table, and whether the report has pages after these."""
    try:
        pages = convert(list(map(_as_page, _documents(text))), list[_Page])
        # A page that was fetched twice repeats its rows, but one period's rows may also span two pages.
        buckets = {repr(bucket): bucket for page in pages for bucket in page.data}.values()
        rows = [row for bucket in buckets for row in _rows(bucket)]
    except (ValueError, ValidationError, RecursionError) as error:
        raise TurnmeterError(f"its JSON cannot be read: {error}") from None
    titles = list({title: None for row in rows for title in row})
    if "start_time" in titles and "num_model_requests" not in titles:
        titles.append("num_model_requests")  # a sign of OpenAI's tables, which its costs lack
    cells = ((0, [row.get(title, "") for title in titles]) for row in rows)
    return Table("", WORKBOOK, titles, columns_of(titles), "", cells), bool(pages) and pages[-1].has_more


def _documents(text: str) -> Iterator[Any]:
    """Pages may be in a list, or one after another as a loop over curl leaves them."""
    decoder, space = json.JSONDecoder(), re.compile(r"\s*")
    position = 0
    while position < len(text):
        document, end = decoder.raw_decode(text, position)
        yield from document if isinstance(document, list) else [document]
        gap = space.match(text, end)
        position = gap.end() if gap else end


def _as_page(document: Any) -> Any:
    return document if isinstance(document, dict) and "data" in document else {"data": [document]}


def _rows(bucket: dict[str, Any]) -> Iterator[dict[str, str]]:
    """A period without results is one row without figures, as in OpenAI's CSV."""
    period = {name: value for name, value in bucket.items() if name not in ("results", "object")}
    for result in convert(bucket.get("results") or [{}], list[dict[str, Any]]):
        yield dict(_cells(period | result))


def _cells(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in fields.items():
        title = prefix + name
        if isinstance(value, dict):
            yield from _cells(value, f"{title}_")
        elif type(value) in (int, float) or (title in _AMOUNTS and value):
            yield title, f"{NUMBER}{value}"
        elif value is not None:
            yield title, str(value)
