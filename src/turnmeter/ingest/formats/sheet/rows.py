"""Turns a table's columns into one call a row, with disjoint counts."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Final, NamedTuple

from xxhash import xxh3_64_hexdigest

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.formats.sheet.cells import UNREADABLE, Cells
from turnmeter.ingest.formats.sheet.columns import RATES, TAG
from turnmeter.ingest.formats.sheet.times import has_clock
from turnmeter.model.thread import Call, Flag, Meter, Setup, StatedRates
from turnmeter.providers.blocks import call_key

_MAKERS: Final = ("anthropic", "openai", "google")
_PREMIUM_REGIONS: Final = ("us", "eu", "regional")


class Usage(NamedTuple):
    input: int | None
    short_write: int | None
    long_write: int | None
    cache_read: int | None
    output: int | None


def calls_of(cells: Cells) -> Iterator[Call | None]:
    """A call for each row; nothing for a total, or a row that only gives an outcome."""
    usages = _usages(cells)
    moments, stamps = cells.moments()
    models = cells.names("model")
    rates = zip(*map(cells.amounts, RATES), strict=True)
    extras = zip(cells.amounts("tool_fee"), cells.amounts("cost"), cells.counts("reasoning"), strict=True)
    marks = zip(
        cells.names("purpose"), cells.flags("counted"), _identities(cells, usages, stamps), strict=True
    )
    uncached = cells.columns.keys().isdisjoint(("cache_read", "cached", "cache_write", "long_write"))
    sessions, exported, steps = cells.texts("session"), cells.names("key"), cells.texts("step")
    terms = list(zip(*map(cells.names, ("platform", "tier", "speed", "region")), strict=True))
    requests = cells.counts("requests")
    totals = _Totals()
    model = ""

    @cache
    def setup_of(model: str, rates: tuple[int | None, ...], terms: tuple[str, ...]) -> Setup:
        platform, tier, speed, region = map(str.lower, terms)
        stated = StatedRates(*rates) if any(rate is not None for rate in rates) else None
        platform = "" if platform in _MAKERS else platform
        speed, region = speed if speed == "fast" else "", region if region in _PREMIUM_REGIONS else ""
        return Setup(model, platform=platform, tier=tier, speed=speed, region=region, rates=stated)

    for row, (usage, stated, (fee, cost, reasoning), (purpose, counted, identity)) in enumerate(
        zip(usages, rates, extras, marks, strict=True)
    ):
        line = cells.lines[row]
        empty = usage.count(None) == len(usage)
        anonymous = not (models[row] or stamps[row] or sessions[row])
        bare = not steps[row] and (anonymous if "model" in cells.columns else not cells.texts("task")[row])
        is_total = bare and totals.are(usage)
        if is_total and not cells.texts("task")[row]:
            cells.report(line, "the row adds up those above and is taken for a total")
        if is_total or (empty and not fee and (anonymous or not (models[row] or steps[row]))):
            yield None
            continue
        totals.add(usage)
        model = models[row] or (
            "" if sessions[row] else model
        )  # people name a model once, or merge its cells
        call = Call(moments[row], setup_of(model, stated, terms[row]), purpose=purpose, recorded_cost=cost)
        if fee:
            call.meters = {Meter.STATED_FEE: fee}
        if counted is False or (empty and fee and counted is None):
            call.flags |= Flag.PART
        elif empty or UNREADABLE in usage:
            call.flags |= Flag.NO_USAGE
            if empty and not exported[row]:
                cells.report(line, "the row has no token counts; the call's tokens are unknown")
        if not empty and UNREADABLE not in usage:
            call.input, short, call.long_write, call.cache_read, call.output = [count or 0 for count in usage]
            call.cache_write = short + call.long_write
            call.reasoning = None if reasoning == UNREADABLE else reasoning
            call.flags |= Flag.CACHE_UNKNOWN if uncached else 0
            call.flags |= Flag.SUMMED if (requests[row] or 0) > 1 else 0
            if usage.output is None:
                call.flags |= Flag.OUTPUT_AT_LEAST
                cells.report(line, "the output is blank, so the total is a lower bound")
            elif usage.input is None and not call.prompt:
                cells.report(line, "the input is blank, so the total is a lower bound")
        call.keys = call.seeks = (_exported_key(exported[row]) or call_key(identity, call.prompt),)
        if stamps[row] and not exported[row] and not has_clock(stamps[row]):
            # By this key a forgotten row stays forgotten when its sheet changes. No row seeks it.
            call.keys += (call_key(identity.rpartition(":")[0] + cells.names("project")[row], call.prompt),)
        yield call


def _usages(cells: Cells) -> list[Usage]:
    given = cells.columns
    prompt = next(field for field in ("uncached", "input", "prompt") if field in given)
    read = "cache_read" if "cache_read" in given else "cached"
    fields = (prompt, "cache_write", "long_write", read, "output")
    usages = list(map(Usage._make, zip(*map(cells.counts, fields), strict=True)))
    if _writes_hold_long(cells, usages):
        usages = [_less_long(usage) for usage in usages]
    if prompt == "uncached" or not _input_holds_cache(cells, usages, prompt, read):
        return usages
    return [_less_cache(usage) for usage in usages]


def _writes_hold_long(cells: Cells, usages: list[Usage]) -> bool:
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


def _less_long(usage: Usage) -> Usage:
    return usage._replace(short_write=0) if usage.long_write and UNREADABLE not in usage else usage


def _cached(usage: Usage) -> int:
    return (usage.short_write or 0) + (usage.long_write or 0) + (usage.cache_read or 0)


def _input_holds_cache(cells: Cells, usages: list[Usage], prompt: str, read: str) -> bool:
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


def _less_cache(usage: Usage) -> Usage:
    return (
        usage._replace(input=usage.input - _cached(usage))
        if usage.input and UNREADABLE not in usage
        else usage
    )


def _identities(cells: Cells, usages: list[Usage], stamps: list[str]) -> Iterator[str]:
    """Equal rows in two sheets are one call if they give a time of day, or if the whole sheets are equal."""
    tags = sorted(field for field in cells.columns if field.startswith(TAG))
    names = zip(*map(cells.names, ("task", "attempt", "step", "model", "session", *tags)), strict=True)
    rows = [f"{name}{usage[:]}{stamp}" for name, usage, stamp in zip(names, usages, stamps, strict=True)]
    prices = [cells.texts(field) for field in (*RATES, "tool_fee", "outcome")]
    sheet = xxh3_64_hexdigest(f"{rows}{prices}".encode())
    seen: Counter[str] = Counter()
    for row, stamp in zip(rows, stamps, strict=True):
        seen[row] += 1
        yield f"{row}:{seen[row]}:{'' if has_clock(stamp) else sheet}"


def _exported_key(text: str) -> int:
    """`ledger export` writes each call's key, so that an export and its logs count once."""
    try:
        return int(text[1:], 16) if len(text) == 17 else 0
    except ValueError:
        return 0


class _Totals:
    """Knows a total or a subtotal by its figures, whatever its label."""

    def __init__(self) -> None:
        self._all = [0, 0, 0]  # rows, input, output
        self._part = [0, 0, 0]

    def add(self, usage: Usage) -> None:
        for sums in self._all, self._part:
            sums[0] += 1
            sums[1] += usage.input or 0
            sums[2] += usage.output or 0

    def are(self, usage: Usage) -> bool:
        found = any(
            rows > 1 and sums == [usage.input, usage.output] for rows, *sums in (self._all, self._part)
        )
        if found:
            self._part = [0, 0, 0]
        return found
