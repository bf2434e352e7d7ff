"""The dimensions by which calls are grouped and filtered.

An entry in `DIMENSIONS` is at once a value of `--by`, a filter, a column of exports and a menu of the page.
"""

from collections.abc import Callable, Iterable
from datetime import date, timedelta
from fnmatch import fnmatchcase
from typing import Final, TypeAlias

from msgspec import Struct

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Attempt, Block, Kind, Setup, Thread
from turnmeter.providers.targets import server_of
from turnmeter.rules.models import plain_name

UNKNOWN: Final = "unknown"
TAG: Final = "tag:"  # tag:NAME is the dimension of one tag
OUTCOMES: Final = {True: "success", False: "failure", None: UNKNOWN}

_Matcher: TypeAlias = Callable[[str, tuple[str, ...]], bool]  # a label, and the names that a user typed

_NO_ATTEMPT: Final = Attempt("", "")


def _is_name_or_pattern(given: str, label: str) -> bool:
    given = given.lower()
    label = label.lower()
    return label == given or fnmatchcase(label, given)


def _is_path_or_its_end(given: str, label: str) -> bool:
    given = given.replace("\\", "/").rstrip("/")
    label = label.replace("\\", "/")
    return _is_name_or_pattern(given, label) or label.lower().endswith(f"/{given.lower()}")


def _is_model_or_a_word_of_it(given: str, label: str) -> bool:
    plain = plain_name(label)
    return (
        plain == plain_name(given) or given.lower() in plain.split("-") or _is_name_or_pattern(given, label)
    )


def _is_span_or_around_it(given: str, label: str) -> bool:
    return _is_name_or_pattern(given, label) or f"/{given}/" in f"/{label}/"


def _is_version(given: str, label: str) -> bool:
    """A report shows the agent's name before its version, and a filter may repeat that."""
    return _is_name_or_pattern(given.rpartition(" ")[2], label)


def _any(test: Callable[[str, str], bool]) -> _Matcher:
    return lambda label, names: any(test(given, label) for given in names)


class _Dimension(Struct, frozen=True, kw_only=True):
    help: str = ""  # of its filter; without it, the filter works but --help does not list it
    matches: _Matcher = _any(_is_name_or_pattern)


class OfThread(_Dimension, frozen=True):
    """A dimension in which all the calls of a thread have one label."""

    label: Callable[[Thread], str]
    fields: tuple[str, ...]  # of the thread, which `label` reads; a team's store decodes only those
    wider: Callable[[Thread], Iterable[str]] = lambda thread: ()  # further labels that a filter accepts


class OfSetup(_Dimension, frozen=True):
    """A dimension of a call's circumstances."""

    label: Callable[[Setup], str]
    per_agent: bool = False  # its labels mean something only beside the agent's name


class OfDay(_Dimension, frozen=True):
    """A period. Its labels sort in order of time."""

    label: Callable[[date], str]


class OfBlock(_Dimension, frozen=True):
    """A dimension of content, which only a profile has."""

    label: Callable[[Thread, Block], str]


Dimension: TypeAlias = OfThread | OfSetup | OfDay | OfBlock


def _attempt(thread: Thread) -> Attempt:
    return thread.attempt or _NO_ATTEMPT


def _tag(name: str) -> OfThread:
    return OfThread(lambda thread: _attempt(thread).tags.get(name, ""), ("attempt",))


def _or_kind(name: str, block: Block) -> str:
    return name or f"({block.kind})"


def _skill(thread: Thread, block: Block) -> str:
    """A skill's own text, and what entered while the client attributed the work to that skill."""
    if block.tool.lower() == "skill":
        return block.target
    if block.kind is Kind.BASE:
        return ""
    return thread.calls[min(block.enters, len(thread.calls) - 1)].skill


DIMENSIONS: Final[dict[str, Dimension]] = {
    "day": OfDay(date.isoformat),
    "week": OfDay(lambda day: (day - timedelta(day.weekday())).isoformat()),
    "month": OfDay(lambda day: day.isoformat()[:7]),
    "agent": OfThread(lambda thread: thread.agent, ("agent",), help="claude-code, codex, …"),
    "project": OfThread(
        lambda thread: thread.project,
        ("project",),
        help="A folder's name or path.",
        matches=_any(_is_path_or_its_end),
    ),
    "model": OfSetup(
        lambda setup: setup.model,
        help="An id, a word in it, or a pattern.",
        matches=_any(_is_model_or_a_word_of_it),
    ),
    "session": OfThread(
        lambda thread: thread.session,
        ("session",),
        help="A session's id, or its start.",
        matches=str.startswith,
    ),
    "user": OfThread(
        lambda thread: _attempt(thread).tags.get("user") or thread.user,
        ("attempt", "user"),
        help="Who pushed it, or the user of its task.",
    ),
    "branch": OfSetup(lambda setup: setup.branch, help="A Git branch, or a pattern."),
    "task": OfThread(
        lambda thread: _attempt(thread).task,
        ("attempt",),
        wider=lambda thread: _attempt(thread).parents.values(),
        help="A task with those nested in it, or a pattern.",
    ),
    "attempt": OfThread(lambda thread: _attempt(thread).id, ("attempt",)),
    "outcome": OfThread(lambda thread: OUTCOMES[_attempt(thread).success], ("attempt",)),
    "config": _tag("config"),
    "span": OfSetup(lambda setup: setup.span, matches=_any(_is_span_or_around_it)),
    "subagent": OfThread(lambda thread: thread.subagent or "main", ("subagent",)),
    "effort": OfSetup(lambda setup: setup.effort),
    "version": OfSetup(lambda setup: setup.version, per_agent=True, matches=_any(_is_version)),
    "kind": OfBlock(lambda thread, block: block.kind.value),
    "tool": OfBlock(lambda thread, block: _or_kind(block.tool, block)),
    "target": OfBlock(lambda thread, block: _or_kind(block.target, block), matches=_any(_is_path_or_its_end)),
    "via": OfBlock(lambda thread, block: _or_kind(block.via, block)),
    "server": OfBlock(lambda thread, block: server_of(block.tool) or "(no server)"),
    "skill": OfBlock(lambda thread, block: _skill(thread, block) or "(no skill)"),
}
OF_CALLS: Final = tuple(name for name, entry in DIMENSIONS.items() if not isinstance(entry, OfBlock))
OF_CONTENT: Final = tuple(name for name, entry in DIMENSIONS.items() if isinstance(entry, OfBlock))
PERIODS: Final = tuple(name for name, entry in DIMENSIONS.items() if isinstance(entry, OfDay))


def dimension(name: str) -> Dimension:
    if name in DIMENSIONS:
        return DIMENSIONS[name]
    if name.startswith(TAG):
        return _tag(name.removeprefix(TAG))
    raise TurnmeterError(f"'{name}' is not a dimension; use {', '.join(DIMENSIONS)} or {TAG}NAME")
