"""The filters that mean the same in every command, and the one time zone they share."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from fnmatch import fnmatch
from functools import cache
from typing import Final

from msgspec import Struct

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Call, Flag, Setup, Thread
from turnmeter.rules.models import plain_name
from turnmeter.rules.prices.lookup import Prices

_DATE: Final = re.compile(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?|(\d{4})(\d\d)(\d\d)")
_DAYS_AGO: Final = re.compile(r"(\d{1,4})([dw])")


class Selection(Struct, frozen=True):
    """Which calls count. An empty tuple selects all. A call with no time is outside every period."""

    since: float | None = None
    until: float | None = None  # exclusive
    zone: tzinfo | None = None  # None is the machine's
    agents: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    readings: bool = False  # asks for the threads that have no tallies, such as readings of a quota

    def has_thread(self, thread: Thread) -> bool:
        return (
            (not self.agents or thread.agent in self.agents)
            and (not self.sessions or thread.session.startswith(self.sessions))
            and (not self.projects or _names_project(self.projects, thread.project))
        )

    def has(self, time: float | None, setup: Setup) -> bool:
        if self.since is not None and (time is None or time < self.since):
            return False
        if self.until is not None and (time is None or time >= self.until):
            return False
        return not self.models or _names_model(self.models, setup.model)

    @property
    def narrows_threads(self) -> bool:
        return bool(self.agents or self.projects or self.sessions)

    @property
    def narrows_calls(self) -> bool:
        return self.since is not None or self.until is not None or bool(self.models)

    def bills(self, call: Call) -> bool:
        """Whether a call of a selected thread belongs in the figures."""
        if self.since is None and self.until is None and not self.models:
            return not call.flags & Flag.COPY
        return not call.flags & Flag.COPY and self.has(call.time, call.setup)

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


@cache
def _names_project(names: tuple[str, ...], project: str) -> bool:
    """A project is named by its path, its last folders, or a pattern."""
    path = project.replace("\\", "/").lower()
    wanted = [name.replace("\\", "/").rstrip("/").lower() for name in names]
    return any(path == name or path.endswith(f"/{name}") or fnmatch(path, name) for name in wanted)


@cache
def _names_model(names: tuple[str, ...], model: str) -> bool:
    """A model is named in full, by a pattern, or by one of the words in its name, such as `opus`."""
    plain = plain_name(model)
    return any(
        plain == plain_name(name) or fnmatch(model.lower(), name.lower()) or name.lower() in plain.split("-")
        for name in names
    )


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
        return datetime.combine(first, time(), zone).timestamp(), datetime.combine(
            after, time(), zone
        ).timestamp()
    except (ValueError, OverflowError, OSError):
        raise TurnmeterError(f"'{text}' is not a date; write 2026-07-14, 2026-07, today or 7d") from None
