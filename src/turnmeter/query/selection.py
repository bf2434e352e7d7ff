"""The filters that mean the same in every command, and the one time zone they share."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cached_property
from itertools import starmap
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.errors import TurnmeterError, UsageError
from turnmeter.model.tally import Tally
from turnmeter.model.thread import Block, Call, Flag, Setup, Thread
from turnmeter.query.dimensions import PERIODS, UNKNOWN, dimension
from turnmeter.query.labels import Labeller, Timed
from turnmeter.query.marks import head_for, heads_by_attempt
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import Settings

_DATE: Final = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?|(\d{4})(\d\d)(\d\d)")
_DAYS_AGO: Final = re.compile(r"(\d{1,4})([dw])")


class Selection(Struct, frozen=True, dict=True):
    """Which calls count. A call with no time is outside every period."""

    since: float | None = None
    until: float | None = None  # exclusive
    zone: tzinfo | None = None  # None is the machine's
    # By dimension, the names or patterns of which a label must match one.
    filters: dict[str, tuple[str, ...]] = {}
    hashed: dict[str, tuple[str, ...]] = {}  # the same names as a team's pushed files spell them
    readings: bool = False  # asks for the threads that have no tallies, such as readings of a quota

    def where(self, **filters: str | Iterable[str]) -> "Selection":
        """With these filters in place of any in the same dimensions. No names means no filter."""
        given = {key: (names,) if isinstance(names, str) else tuple(names) for key, names in filters.items()}
        return replace(
            self,
            filters={key: names for key, names in (self.filters | given).items() if names},
            hashed={key: names for key, names in self.hashed.items() if key not in given},
        )

    def named(self, name: str) -> tuple[str, ...]:
        """The names that the filter of one dimension was given."""
        return self.filters.get(name, ())

    def only(self, names: Collection[str]) -> "Selection":
        """With no period, and only the filters of these dimensions."""
        dropped = {name: () for name in self.filters if name not in names}
        return replace(self.where(**dropped), since=None, until=None)

    def of_times(self) -> "Selection":
        """With only the filters that ask when a call was made."""
        return replace(self.only(PERIODS), since=self.since, until=self.until)

    def accepts(self, name: str, label: str) -> bool:
        """Whether a label passes the filter of one dimension, if there is one."""
        verdict = self._verdicts.get((name, label))
        if verdict is None:
            verdict = self._verdicts[name, label] = self._judge(name, label or UNKNOWN)
        return verdict

    def _judge(self, name: str, label: str) -> bool:
        if name not in self.filters or label in self._spellings[name]:
            return True
        return dimension(name).matches(label, self.filters[name])

    @cached_property
    def _verdicts(self) -> dict[tuple[str, str], bool]:
        return {}

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        return {name: {*names, *self.hashed.get(name, ())} for name, names in self.filters.items()}

    @cached_property
    def filtered(self) -> Labeller:
        """The dimensions that have a filter."""
        return Labeller(self.filters, self.zone)

    @cached_property
    def narrows_threads(self) -> bool:
        return bool(self.filtered.of_threads)

    @cached_property
    def narrows_calls(self) -> bool:
        return self.since is not None or self.until is not None or self.filtered.splits_threads

    def has_thread(self, thread: Thread) -> bool:
        """A thread that serves several attempts passes if one of them does; `cut` leaves out the rest."""
        if thread.branch_attempts and self.filtered.reads_attempts:
            return any(map(self.has_thread, heads_by_attempt(thread)))
        return all(
            any(self.accepts(name, label) for label in (entry.label(thread), *entry.wider(thread)))
            for name, entry in self.filtered.of_threads.items()
        )

    def has(self, time: float | None, setup: Setup) -> bool:
        """Whether a call or a tally of a selected thread passes."""
        if self.since is not None and (time is None or time < self.since):
            return False
        if self.until is not None and (time is None or time >= self.until):
            return False
        filtered = self.filtered
        if filtered.of_days and not all(starmap(self.accepts, filtered.period(time).items())):
            return False
        return not filtered.of_setups or all(
            self.accepts(name, entry.label(setup)) for name, entry in filtered.of_setups.items()
        )

    def has_block(self, thread: Thread, block: Block) -> bool:
        return all(starmap(self.accepts, self.filtered.block(thread, block).items()))

    def bills(self, call: Call) -> bool:
        """Whether a call of a selected thread belongs in the figures."""
        return not call.flags & Flag.COPY and (not self.narrows_calls or self.has(call.time, call.setup))

    def cut(self, thread: Thread) -> Thread:
        """The thread, with the calls of the attempts that fail the filters turned into copies."""
        if not (thread.branch_attempts and self.filtered.reads_attempts):
            return thread
        calls = [
            call if self.has_attempt_of(thread, call) else replace(call, flags=call.flags | Flag.COPY)
            for call in thread.calls
        ]
        return replace(thread, calls=calls)

    def has_attempt_of(self, thread: Thread, call: Timed) -> bool:
        return not thread.branch_attempts or self.has_thread(head_for(thread, call.setup))

    def calls_of(self, thread: Thread) -> list[Call]:
        """The billed calls of any thread that pass every filter."""
        if not self.has_thread(thread):
            return []
        return [call for call in thread.calls if self.bills(call) and self.has_attempt_of(thread, call)]

    def tallies_in(self, thread: Thread, tallies: list[Tally]) -> list[Tally]:
        """The tallies of a selected thread that pass."""
        if not (self.narrows_calls or thread.branch_attempts):
            return tallies
        return [x for x in tallies if self.has(x.time, x.setup) and self.has_attempt_of(thread, x)]

    def local(self, time: float) -> datetime:
        return (
            datetime.fromtimestamp(time, self.zone)
            if self.zone
            else datetime.fromtimestamp(time).astimezone()
        )

    def stamp(self, time: float | None) -> str | None:
        return None if time is None else self.local(time).isoformat(timespec="seconds")


class Scope(Struct, frozen=True):
    """All that an analysis needs beside its threads. It is small, and travels to other processes."""

    selection: Selection
    prices: Prices


def scope_of(
    settings: Settings,
    since: str | None = None,
    until: str | None = None,
    timezone: str | None = None,
    filters: Mapping[str, str | Sequence[str]] | None = None,
) -> Scope:
    """From filters as a user writes them."""
    zone = zone_named(settings.timezone)
    try:
        zone = zone_named(timezone) or zone
        start = period_named(since, zone)[0] if since else None
        end = period_named(until, zone)[1] if until else None
    except TurnmeterError as error:
        raise UsageError(str(error)) from None
    if start and end and start >= end:
        raise UsageError("--since is after --until.")
    selection = Selection(start, end, zone).where(**filters or {})
    for name, names in selection.filters.items():
        dimension(name)
        if not all(names):  # an unset shell variable must not select everything
            raise UsageError(f"The filter of {name} is empty; `unknown` selects the calls that have none.")
    return Scope(selection, Prices(settings))


def zone_named(name: str | None) -> tzinfo | None:
    if not name:
        return None
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise TurnmeterError(f"'{name}' is not a time zone; use a name such as Europe/Paris or UTC") from None


def period_named(text: str, zone: tzinfo | None) -> tuple[float, float]:
    """The start and end of a day or a month: 2026-07-14, 20260714, 2026-07, today, yesterday, 7d or 2w."""
    text = text.strip().lower()
    text = {"today": "1d", "yesterday": "2d"}.get(text, text)
    try:
        if ago := _DAYS_AGO.fullmatch(text):
            first = datetime.now(zone).date() - timedelta(int(ago[1]) * (7 if ago[2] == "w" else 1) - 1)
            after = first + timedelta(1)
        elif found := _DATE.fullmatch(text):
            year, month, *day = (int(number) for number in found.groups() if number)
            first = date(year, month, day[0] if day else 1)
            after = first + timedelta(1) if day else (first + timedelta(31)).replace(day=1)
        else:
            raise ValueError
        start, end = (datetime.combine(day, time(), zone).timestamp() for day in (first, after))
        return start, end
    except (ValueError, OverflowError, OSError):
        raise TurnmeterError(f"'{text}' is not a date; write 2026-07-14, 2026-07, today or 7d") from None
