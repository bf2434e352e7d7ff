"""Reads a vendor's export into entries: one for each row, with its period and its usage as a call."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.cells import UNREADABLE, Cells
from turnmeter.ingest.formats.sheet.grid import Row, Table, tables, text_of
from turnmeter.ingest.formats.usage_exports import pages
from turnmeter.ingest.formats.usage_exports.vendors import (
    ANTHROPIC,
    CURSOR,
    OPENAI,
    Vendor,
    columns_of,
    unknown_titles,
    vendor_of,
)
from turnmeter.ingest.log import Log
from turnmeter.model.cost import Money
from turnmeter.model.thread import Call, Flag, Meter, Setup
from turnmeter.providers.wire import name_of
from turnmeter.rules.models import maker_of

DAY: Final = 86400
_COUNTS: Final = ("uncached", "prompt", "cache_write", "all_writes", "long_write", "cache_read", "output")
_OTHER_COUNTS: Final = ("total", "reasoning", "requests", "searches", "audio_input", "audio_output")
_NAMES: Final = (
    *("model", "line_item", "variant", "tier", "batch", "speed", "region", "window"),
    *("kind", "id", "api_key", "project", "user"),
)
_TIER: Final = re.compile("batch|flex|priority|ultrafast|fast")
_NOT_CHARGED: Final = re.compile("(?i)no charge|not charged")
_LONG_WINDOW: Final = re.compile(r"\s*(>|[1-9]\d*k\s*[-–])")  # "> 200k" or "200k-1M", not "0-200k"


class Entry(NamedTuple):
    start: float
    end: float
    call: Call  # its `recorded_cost` is what the vendor charged
    searches: int
    fee: Money
    project: str
    user: str
    group: str  # what else tells it from the other rows of its period; only ever hashed


class Export(NamedTuple):
    vendor: Vendor
    entries: list[Entry]
    periods: list[tuple[float, float]]  # those that it covers, with or without usage
    has_tokens: bool
    has_more: bool  # the report has further pages


def read_export(log: Log) -> Export:
    """Cells and columns that cannot be read are reported to the log."""
    table, has_more = _table_of(log)
    vendor = vendor_of(table.titles) if table else None
    if not table or not vendor:
        raise TurnmeterError("it is no usage or cost report from Anthropic, OpenAI, OpenRouter or Cursor")
    for title in unknown_titles(vendor, table.titles):
        log.report(0, f"column {title[:80]!r} is not understood")
    if vendor is CURSOR:
        table.rows = _without_words_for_costs(table)
    cells = Cells(table, log)
    has_tokens = not cells.columns.keys().isdisjoint(_COUNTS)
    _check_columns(cells, vendor, has_tokens)
    entries = list(_entries(cells, vendor))
    if not has_tokens:
        for line, model, cost in zip(cells.lines, cells.texts("model"), cells.texts("cost"), strict=True):
            if model.strip("-") and not cost:
                cells.report(line, "the row has no cost")
    periods = sorted({(entry.start, entry.end) for entry in entries})
    if periods and "end" not in cells.columns:  # such an export leaves out days without usage
        periods = [(periods[0][0] // DAY * DAY, periods[-1][0] // DAY * DAY + DAY)]
    used = [entry for entry in entries if entry.call.setup.model or _has_figures(entry)]
    return Export(vendor, used, periods, has_tokens, has_more)


def _table_of(log: Log) -> tuple[Table | None, bool]:
    if text_of(log.head).lstrip().startswith(("{", "[")):
        return pages.table_of(text_of(log.content()).strip())
    return next(tables(log, columns_of=columns_of), None), False


def _without_words_for_costs(table: Table) -> Iterator[Row]:
    """Cursor writes `Included` or `Free` where a plan covers the cost."""
    places = [column.place for column in table.named if column.field == "cost"]
    return (
        (line, ["" if at in places and not re.search(r"\d", cell) else cell for at, cell in enumerate(cells)])
        for line, cells in table.rows
    )


def _check_columns(cells: Cells, vendor: Vendor, has_tokens: bool) -> None:
    needed = ["time"]
    if has_tokens:
        needed.append("prompt" if "prompt" in vendor.titles else "uncached")
        needed += [] if vendor is OPENAI else ["output"]  # its embeddings have none
    elif cells.columns.keys() - {"time", "end", "requests"} or not {"time", "end"} <= cells.columns.keys():
        needed.append("cost")  # only a report of empty periods has no figures
    for field in needed:
        if field not in cells.columns:
            either = " nor tokens" if field == "cost" else ""
            raise TurnmeterError(f"it has no column {vendor.titles[field].split()[0]!r}{either}")


def _has_figures(entry: Entry) -> bool:
    call = entry.call
    return bool(call.prompt or call.output or entry.searches or call.recorded_cost is not None)


def _entries(cells: Cells, vendor: Vendor) -> Iterator[Entry]:
    counts = {field: cells.counts(field, are_whole=True) for field in (*_COUNTS, *_OTHER_COUNTS)}
    names = {field: cells.names(field) for field in _NAMES}
    costs, own_key_costs, fees = map(cells.amounts, ("cost", "own_key_cost", "tool_fee"))
    for row, (start, end) in enumerate(zip(cells.utc_times("time"), cells.utc_times("end"), strict=True)):
        if start is None:
            if not cells.texts("time")[row]:
                cells.report(cells.lines[row], "the row has no date")
            continue
        if vendor in (ANTHROPIC, OPENAI) and not end:
            start = start // DAY * DAY
            end = start + DAY
        end = end or start
        given = {field: count for field, column in counts.items() if (count := column[row]) is not None}
        named = {field: column[row] for field, column in names.items()}
        # The middle of a UTC day is the same day in most time zones.
        call = Call((start + end) / 2, _setup(named, vendor), id=name_of(named["id"]))
        if (cost := costs[row]) is not None:
            call.recorded_cost = cost + (own_key_costs[row] or 0)
        _fill_usage(call, given, named)
        if call.prompt and given.get("total") not in (None, call.prompt + call.output):
            cells.report(cells.lines[row], "the row's counts do not add up to its total")
        searches = max(given.get("searches", 0), 0)
        group = " ".join(named[field] for field in ("model", "api_key", "tier", "window"))
        yield Entry(start, end, call, searches, fees[row] or 0, named["project"], named["user"], group)


def _setup(named: dict[str, str], vendor: Vendor) -> Setup:
    item, comma, _ = named["line_item"].rpartition(" | ")[2].partition(", ")  # "gpt-5.4, cached input"
    model = (named["model"] or (item if comma else "")).strip("- ")
    if named["variant"] not in ("", "standard"):
        model = f"{model}:{named['variant']}"
    is_batch = named["batch"].lower() in ("true", "1", "wahr", "vrai", "verdadero")
    tier = _TIER.match("batch" if is_batch else named["tier"].lower())
    is_maker = vendor in (ANTHROPIC, OPENAI)
    return Setup(
        model,
        vendor.name if is_maker else maker_of(model),
        "" if is_maker else vendor.name,
        speed="fast" if named["speed"].lower() == "fast" else "",
        tier=tier[0] if tier else "",
        region="us" if named["region"].lower() == "us" else "",
    )


def _fill_usage(call: Call, given: dict[str, int], named: dict[str, str]) -> None:
    """`given` has the row's counts that are not blank."""
    if _NOT_CHARGED.search(named["kind"]):
        call.error = "not charged"
        return
    if UNREADABLE in given.values() or given.keys().isdisjoint(_COUNTS):
        call.flags |= Flag.NO_USAGE
        return
    call.cache_read = given.get("cache_read", 0)
    call.output = given.get("output", 0)
    call.reasoning = given.get("reasoning")
    call.long_write = given.get("long_write", 0)
    call.cache_write = max(given.get("all_writes", 0), given.get("cache_write", 0) + call.long_write)
    call.input = given.get("uncached") or max(given.get("prompt", 0) - call.cache_read - call.cache_write, 0)
    # In Cursor's older exports the column of writes includes the plain input.
    if given.get("total") == call.prompt + call.output - call.input and call.cache_write >= call.input:
        call.cache_write -= call.input
    if call.cache_write and "long_write" not in given:
        call.flags |= Flag.LIFETIME_UNKNOWN
    audio = {Meter.AUDIO_INPUT: given.get("audio_input"), Meter.AUDIO_OUTPUT: given.get("audio_output")}
    call.meters = {meter: tokens for meter, tokens in audio.items() if tokens} or None
    # A sum has the rates of a short prompt, unless the vendor says that all its prompts were long.
    is_one_request = call.id or given.get("requests") == 1
    if not is_one_request and not _LONG_WINDOW.match(named["window"]):
        call.flags |= Flag.SUMMED
