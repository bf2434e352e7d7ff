"""Compares the rows of two sheets. Rows have no ids, so only their times and figures tell them apart."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from datetime import datetime, time
from typing import Final, NamedTuple

from turnmeter.model.thread import Call, Thread

_FEWEST_UNDATED_ROWS: Final = 3  # fewer may be equal by chance
_NOON_SECONDS: Final = 43_200


class SheetRow(NamedTuple):
    thread: Thread
    call: Call

    @property
    def time(self) -> float:
        """0 for a row with no date."""
        return self.call.time or 0

    def counts(self) -> Hashable:
        call = self.call
        return call.input, call.cache_write, call.cache_read, call.output

    def figures(self) -> Hashable:
        return self.time, self.counts()

    def content(self) -> Hashable:
        """All that must be equal before rows of two different sheets are taken for one call."""
        attempt = self.thread.attempt
        # Without a date, the outcome is all that may tell two runs apart.
        outcome = attempt.success if attempt and not self.time else None
        task = attempt and (attempt.task, outcome, *sorted(attempt.tags.items()))
        session = "" if "#" in self.thread.session else self.thread.session  # with # it is a made-up one
        setup = self.call.setup
        billing = setup.model, setup.platform, setup.tier, setup.rates
        return self.figures(), billing, self.thread.project, self.thread.user, session, task

    def has_clock(self) -> bool:
        """A bare date is read as noon."""
        is_noon = self.time % 86_400 == _NOON_SECONDS or datetime.fromtimestamp(self.time).time() == time(12)
        return bool(self.time) and not is_noon


class Pairing(NamedTuple):
    pairs: list[tuple[SheetRow, SheetRow]]  # the old row, then the new
    only_old: list[SheetRow]
    only_new: list[SheetRow]

    def extended(self, feature: Callable[[SheetRow], Hashable]) -> "Pairing":
        """Also pairs the leftover rows that share a feature. A feature of None pairs nothing."""
        waiting: defaultdict[Hashable, deque[SheetRow]] = defaultdict(deque)
        for row in self.only_new:
            waiting[feature(row)].append(row)
        waiting.pop(None, None)
        pairs, only_old = list(self.pairs), []
        for row in self.only_old:
            if partners := waiting.get(feature(row)):
                pairs.append((row, partners.popleft()))
            else:
                only_old.append(row)
        paired = {id(new.call) for _, new in pairs}
        return Pairing(pairs, only_old, [row for row in self.only_new if id(row.call) not in paired])


def rows_in(threads: list[Thread]) -> list[SheetRow]:
    rows = (SheetRow(thread, call) for thread in threads for call in thread.calls)
    return sorted(rows, key=lambda row: row.time)


def outlasting(old: list[SheetRow], new: list[SheetRow]) -> list[SheetRow]:
    """The rows of a sheet that stay when it is overwritten.

    If at least half come again, it is the same sheet corrected. Then only those stay that were cut off its
    ends, as happens to an older copy and to an export of the last 30 days.
    """
    pairing = Pairing([], old, new).extended(_key).extended(SheetRow.figures).extended(_exact_time)
    if len(old) == len(new) == 1:  # nothing else comes again, so one figure of the row must
        pairing = pairing.extended(lambda row: (row.time, row.call.prompt))
        pairing = pairing.extended(lambda row: (row.time, row.call.output))
    if 2 * len(pairing.pairs) < len(old):
        return old
    paired = {id(row.call) for row, _ in pairing.pairs}
    places = [place for place, row in enumerate(old) if id(row.call) in paired]
    at_ends = old[: places[0]] + old[places[-1] + 1 :] if places else []
    _, cut_off, added = Pairing([], at_ends, pairing.only_new).extended(lambda row: row.time)
    if len(cut_off) == len(added) == 1:
        alike = [row for row in old if row.counts() == added[0].counts()]
        if alike == cut_off:  # only its date was corrected
            return []
    return cut_off


class Overlap:
    """What two sheets have in common, and how they differ in the period that both cover."""

    def __init__(self, old: list[SheetRow], new: list[SheetRow]) -> None:
        by_key = Pairing([], old, new).extended(_key)
        self.pairs, only_old, only_new = by_key.extended(SheetRow.content)
        first, last = max(old[0].time, new[0].time), min(old[-1].time, new[-1].time)
        self.only_old = [row for row in only_old if first <= row.time <= last]
        self.only_new = [row for row in only_new if first <= row.time <= last]
        self._has_equal_keys = len(by_key.pairs) == len(self.pairs)
        self._is_large = 2 * len(self.pairs) >= min(len(old), len(new))
        self._is_telling = bool(last) or len(self.pairs) >= _FEWEST_UNDATED_ROWS

    @property
    def is_same_calls(self) -> bool:
        """Whether the equal rows are evidently the same calls: one sheet only adds to the other."""
        return self._is_telling and not (self.only_old and self.only_new)

    @property
    def is_ambiguous(self) -> bool:
        """Whether one sheet may as well correct the other as add to it."""
        if self.is_same_calls or not (self._is_large and self._is_telling) or len(self.pairs) < 2:
            return False
        disputed = Pairing([], self.only_old, self.only_new).extended(_exact_time).pairs
        return bool(disputed) or not self._has_equal_keys


def _key(row: SheetRow) -> Hashable:
    return row.call.keys[0]


def _exact_time(row: SheetRow) -> Hashable:
    return row.time if row.has_clock() else None
