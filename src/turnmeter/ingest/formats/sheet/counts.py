"""Makes a sheet's token counts disjoint, whichever provider's convention its columns follow."""

import re
from typing import NamedTuple

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.cells import UNREADABLE, Cells


class Counts(NamedTuple):
    input: int | None
    short_write: int | None
    long_write: int | None
    cache_read: int | None
    output: int | None


def counts_of(cells: Cells) -> list[Counts]:
    given = cells.columns
    prompt = next(field for field in ("uncached", "input", "prompt") if field in given)
    read = "cache_read" if "cache_read" in given else "cached"
    fields = (prompt, "cache_write", "long_write", read, "output")
    usages = list(map(Counts._make, zip(*map(cells.counts, fields), strict=True)))
    if _writes_hold_long(cells, usages):
        usages = [_less_long(usage) for usage in usages]
    if prompt == "uncached" or not _input_holds_cache(cells, usages, prompt, read):
        return usages
    return [_less_cache(usage) for usage in usages]


def _writes_hold_long(cells: Cells, usages: list[Counts]) -> bool:
    """A column of writes that names no lifetime may be the short ones, or all."""
    writes = cells.columns.get("cache_write")
    long = [usage for usage in usages if usage.long_write and UNREADABLE not in usage]
    if not writes or not long or re.search("(?i)5m|30m|short", writes.title):
        return False
    if any((usage.long_write or 0) > (usage.short_write or 0) for usage in long):
        return False
    if all(usage.long_write == usage.short_write for usage in long):
        return True
    raise TurnmeterError(
        f"column {writes.title!r} may or may not include {cells.columns['long_write'].title!r};"
        " keep only the short writes in it, under the title `short write`"
    )


def _less_long(usage: Counts) -> Counts:
    return usage._replace(short_write=0) if usage.long_write and UNREADABLE not in usage else usage


def _cached(usage: Counts) -> int:
    return (usage.short_write or 0) + (usage.long_write or 0) + (usage.cache_read or 0)


def _input_holds_cache(cells: Cells, usages: list[Counts], prompt: str, read: str) -> bool:
    """OpenAI's input includes the cached tokens and Anthropic's does not, and people copy from both."""
    if prompt == "input" and read == "cache_read" and "total" not in cells.columns:
        return False
    pairs = zip(usages, cells.counts("total"), strict=True)
    telling = [(usage, total) for usage, total in pairs if _cached(usage) and UNREADABLE not in usage]
    if not telling or any(_cached(usage) > (usage.input or 0) for usage, _ in telling):
        return False
    for usage, total in telling:
        if total and total - (usage.input or 0) - (usage.output or 0) in (0, _cached(usage)):
            return total == (usage.input or 0) + (usage.output or 0)
    if prompt == "input" and read == "cached":
        raise TurnmeterError(
            f"column {cells.columns[prompt].title!r} may or may not include {cells.columns[read].title!r};"
            " give it the title `total input` or `uncached input`"
        )
    return prompt == "prompt"


def _less_cache(usage: Counts) -> Counts:
    return (
        usage._replace(input=usage.input - _cached(usage))
        if usage.input and UNREADABLE not in usage
        else usage
    )
