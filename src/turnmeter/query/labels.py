"""Gives threads, calls and blocks their labels in some dimensions."""

from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from typing import Protocol

from turnmeter.model.sample import Labels
from turnmeter.model.thread import Block, Setup, Thread
from turnmeter.query.dimensions import UNKNOWN, OfBlock, OfDay, OfSetup, OfThread, dimension


class Timed(Protocol):
    """A call, or a tally of calls."""

    time: float | None
    setup: Setup


def date_of(time: float, zone: tzinfo | None) -> date:
    """With no zone, in the machine's."""
    return datetime.fromtimestamp(time, zone).date()


class Labeller:
    """The dimensions named in `by`, sorted by what they describe."""

    def __init__(self, by: Iterable[str], zone: tzinfo | None = None) -> None:
        named = [(name, dimension(name)) for name in by]
        self.zone = zone
        self.of_threads = {name: entry for name, entry in named if isinstance(entry, OfThread)}
        self.of_setups = {name: entry for name, entry in named if isinstance(entry, OfSetup)}
        self.of_days = {name: entry for name, entry in named if isinstance(entry, OfDay)}
        self.of_blocks = {name: entry for name, entry in named if isinstance(entry, OfBlock)}

    @property
    def splits_threads(self) -> bool:
        """Whether two calls of one thread can have different labels."""
        return bool(self.of_setups or self.of_days)

    @property
    def reads_attempts(self) -> bool:
        return any("attempt" in entry.fields for entry in self.of_threads.values())

    def thread(self, thread: Thread) -> Labels:
        return {name: entry.label(thread) or UNKNOWN for name, entry in self.of_threads.items()}

    def call(self, thread: Thread, call: Timed) -> Labels:
        labels = self.period(call.time) if self.of_days else {}
        for name, entry in self.of_setups.items():
            label = entry.label(call.setup) or UNKNOWN
            labels[name] = f"{thread.agent} {label}" if entry.per_agent else label
        return labels

    def period(self, time: float | None) -> Labels:
        if time is None:
            return dict.fromkeys(self.of_days, UNKNOWN)
        day = date_of(time, self.zone)
        return {name: entry.label(day) for name, entry in self.of_days.items()}

    def block(self, thread: Thread, block: Block) -> Labels:
        return {name: entry.label(thread, block) for name, entry in self.of_blocks.items()}
