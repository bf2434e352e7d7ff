"""Whose call is it? An origin holds the attempts and spans that enclose a piece of running code.

It is kept in a context variable. That cannot serve a generator, which runs each step in the context of
whoever resumes it, so a block inside a generator is kept by its frame, and found again on the stack.
"""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from inspect import CO_ASYNC_GENERATOR, CO_GENERATOR
from types import FrameType
from typing import Final

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from turnmeter.capture.account import Account
from turnmeter.capture.attempt import RunningAttempt
from turnmeter.capture.frameworks import running_names
from turnmeter.ingest.formats.recording_lines import Tried
from turnmeter.model.cost import Money

VARIABLE: Final = "TURNMETER_TASK"  # hands an origin to a subprocess

_LONGEST_NAME: Final = 100
_ENTERING: Final = frozenset(("__enter__", "__aenter__", "enter_context", "enter_async_context"))
# These run a generator up to its `yield` and then run other code inside it, as `contextmanager` does.
_FIXTURE_RUNNERS: Final = ("_pytest.", "pluggy.", "pytest_asyncio.", "pytest_trio.")


class Origin(Struct, frozen=True, eq=False):
    attempts: tuple[RunningAttempt, ...] = ()  # outermost first
    spans: tuple[str, ...] = ()
    subagent: str = ""
    framework_names: tuple[str, ...] = ()  # those that are among the spans already
    ended: tuple[RunningAttempt, ...] = ()  # attempts that enclosed it once
    outer: "Origin | None" = None
    in_generator: bool = False

    def __reduce__(self) -> tuple[object, ...]:
        return Origin, (self.attempts, self.spans, self.subagent)

    def open_part(self) -> "Origin":
        """Without the attempts that have ended, and then without the spans, which were theirs."""
        ended = tuple(attempt for attempt in self.attempts if not attempt.is_open)
        if not ended:
            return self
        still_open = tuple(attempt for attempt in self.attempts if attempt not in ended)
        return Origin(still_open, ended=self.ended + ended, outer=self, in_generator=self.in_generator)

    def with_framework_names(self) -> "Origin":
        """With the agents and nodes that have begun since the last block, as spans."""
        names = running_names()
        if not names or names == self.framework_names:
            return self
        new = [name for name in map(span_name, names) if name not in self.spans]
        return replace(self, spans=(*self.spans, *new), framework_names=names, outer=self)

    def is_within(self, other: "Origin") -> bool:
        origin: Origin | None = self
        while origin and origin is not other:
            origin = origin.outer
        return origin is other

    def as_text(self) -> str:
        """For `VARIABLE`."""
        attempts = [(x.line, x.account.limit, x.account.share()) for x in self.attempts]
        return json.encode(_Handed(attempts, self.spans, self.subagent)).decode()


class _Handed(Struct):
    attempts: list[tuple[Tried, Money | None, str]]  # each with its budget and the path of its account
    spans: tuple[str, ...]
    subagent: str


def _inherited() -> Origin:
    try:
        handed = json.decode(os.environ.get(VARIABLE, ""), type=_Handed)
    except DecodeError:
        return Origin()
    attempts: tuple[RunningAttempt, ...] = ()
    for line, limit, path in handed.attempts:
        attempts += (RunningAttempt(line, Account(line.attempt.task, limit, path), attempts),)
    return Origin(attempts, handed.spans, handed.subagent)


class Default:
    """The origin of code that no block of this process encloses."""

    origin = _inherited()


CURRENT: Final[ContextVar[Origin | None]] = ContextVar("turnmeter_origin", default=None)
_by_frame: Final[dict[FrameType, Origin]] = {}


def span_name(name: str) -> str:
    """A slash joins nested spans, so a name holds none."""
    return " ".join(name.replace("/", " ").split())[:_LONGEST_NAME]


def current() -> Origin:
    origin = CURRENT.get() or Default.origin
    if _by_frame:
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if (bound := _by_frame.get(frame)) is not None:
                return origin if origin.is_within(bound) else bound
            frame = frame.f_back
    return origin


def enter(origin: Origin, frame: FrameType | None = None) -> Callable[[], None]:
    """Makes it current: for what runs under the frame, or else in this context. The result undoes that."""
    if frame is None:
        before = CURRENT.get()
        CURRENT.set(origin)

        def leave() -> None:
            # Not `reset`, which fails where a block ends in another context, as a fixture's may.
            if (CURRENT.get() or Default.origin).is_within(origin):
                CURRENT.set(before)

        return leave
    earlier = _by_frame.get(frame)
    _by_frame[frame] = origin

    def leave_frame() -> None:
        if earlier is None:
            _by_frame.pop(frame, None)
        else:
            _by_frame[frame] = earlier

    return leave_frame


def enter_everywhere(origin: Origin) -> Callable[[], None]:
    """Makes it current in every thread and event loop that is in no block of its own."""
    before, Default.origin = Default.origin, origin
    leave_context = enter(origin) if CURRENT.get() else None

    def leave() -> None:
        if leave_context:
            leave_context()
        Default.origin = before

    return leave


def enclosing_generator(frame: FrameType | None) -> FrameType | None:
    """The generator whose own `with` statement is being entered in this frame, if there is one."""
    while frame:
        caller = frame.f_back
        if frame.f_code.co_flags & (CO_GENERATOR | CO_ASYNC_GENERATOR):
            if caller and caller.f_globals.get("__name__", "").startswith(_FIXTURE_RUNNERS):
                return None
            if not caller or not _is_contextlib_entering(caller):
                return frame
        elif frame.f_code.co_name not in _ENTERING:
            return None
        frame = caller
    return None


def _is_contextlib_entering(frame: FrameType) -> bool:
    return frame.f_code.co_name in _ENTERING and frame.f_globals.get("__name__") == "contextlib"
