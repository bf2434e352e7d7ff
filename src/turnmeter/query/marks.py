"""Decides which attempt a thread serves, from its source, its session and the user's marks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.model.tally import Tally
from turnmeter.model.thread import Attempt, Flag, Setup, Thread


class Mark(Struct, omit_defaults=True):
    """The user's word that some sessions, or a branch of some projects, are one attempt."""

    attempt: Attempt
    sessions: tuple[str, ...] = ()
    branch: str = ""
    projects: tuple[str, ...] = ()


def label(heads: Sequence[tuple[Thread, list[Tally]]], marks: Sequence[Mark]) -> None:
    """A marked session beats the source's own attempt, and that beats a marked branch."""
    by_session = {session: mark.attempt for mark in marks for session in mark.sessions}
    by_project: defaultdict[str, dict[str, Attempt]] = defaultdict(dict)
    for mark in marks:
        for project in mark.projects:
            by_project[project][mark.branch] = mark.attempt
    for thread, _ in heads:
        thread.attempt = by_session.get(thread.session, thread.attempt)
    _cover_subagents([thread for thread, _ in heads])
    for thread, tallies in heads:
        if not thread.attempt and (marked := by_project.get(thread.project)):
            branches = {tally.setup.branch for tally in tallies}
            if len(branches) == 1:
                thread.attempt = marked.get(branches.pop())
            else:
                thread.branch_attempts = {name: marked[name] for name in branches & marked.keys()} or None


def _cover_subagents(threads: list[Thread]) -> None:
    """A subagent serves its parent's attempt, or else the only one of its session."""
    orphans = [thread for thread in threads if thread.subagent and not thread.attempt]
    if not orphans:
        return
    by_id = {(thread.agent, thread.id): thread for thread in threads if thread.id}
    by_session: defaultdict[tuple[str, str], dict[tuple[str, str], Attempt]] = defaultdict(dict)
    for thread in threads:
        if attempt := thread.attempt:
            by_session[thread.agent, thread.session][attempt.task, attempt.id] = attempt
    for thread in sorted(orphans, key=lambda thread: thread.started or 0):
        parent = by_id.get((thread.agent, thread.parent))
        attempts = by_session.get((thread.agent, thread.session), {})
        if parent and parent.attempt and thread.session in (parent.session, parent.id):
            thread.attempt = parent.attempt
        elif len(attempts) == 1:
            (thread.attempt,) = attempts.values()


def head_for(thread: Thread, setup: Setup) -> Thread:
    """The thread as if it served only the attempt of its calls with this setup."""
    if not thread.branch_attempts:
        return thread
    return replace(thread, attempt=thread.branch_attempts.get(setup.branch), branch_attempts=None)


def heads_by_attempt(thread: Thread) -> Iterator[Thread]:
    """A thread with marked branches, once for each of their attempts and once for its other calls."""
    for attempt in (*(thread.branch_attempts or {}).values(), None):
        yield replace(thread, attempt=attempt, branch_attempts=None)


def by_attempt(thread: Thread) -> Iterator[Thread]:
    """The thread once for each attempt that it serves, with the calls of the others as copies."""
    if not thread.branch_attempts:
        yield thread
        return
    owners = [thread.attempt_of(call) for call in thread.calls]
    for head in heads_by_attempt(thread):
        calls = [
            call if owner is head.attempt else replace(call, flags=call.flags | Flag.COPY)
            for call, owner in zip(thread.calls, owners, strict=True)
        ]
        yield replace(head, calls=calls)


def without_places(marks: Sequence[Mark], taken: Mark) -> list[Mark]:
    """A session or a branch serves one attempt, so a new mark takes it from any other."""
    rest = (
        replace(
            mark,
            sessions=tuple(x for x in mark.sessions if x not in taken.sessions),
            projects=tuple(
                x for x in mark.projects if mark.branch != taken.branch or x not in taken.projects
            ),
        )
        for mark in marks
    )
    return [mark for mark in rest if mark.sessions or mark.projects]
