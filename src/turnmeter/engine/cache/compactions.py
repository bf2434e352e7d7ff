"""Real compactions: how much they kept, how long they took, and what was read again after them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import nlargest
from math import ceil
from statistics import mean, median
from typing import Final, NamedTuple

from turnmeter.model.thread import TRIM, Block, Kind, Thread, Trait
from turnmeter.providers.shell import file_in
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.rules.tokens import tokenizer_of

REREAD_CALLS: Final = 30  # how long after a compaction a second look at a file is put down to it
_SESSIONS_MEASURED: Final = 12
_READING_TOOLS: Final = frozenset(("grep", "glob", "ls", "webfetch", "list_directory", "search_file_content"))
_READING_PROGRAMS: Final = frozenset(("cat", "sed", "head", "tail", "nl", "rg", "grep", "find", "ls"))


class Measured(NamedTuple):
    session: str
    time: float | None
    trigger: str
    before: int | None
    after: int
    kept: int | None  # beyond the thread's first prompt
    summary: int | None
    seconds: float | None
    reread_tokens: int
    reread_calls: int


class CompactionStats(NamedTuple):
    """What a simulated compaction costs. The defaults were measured on public Claude Code logs."""

    kept: int = 14_500
    summary: int = 5_000
    seconds: float = 165
    reread_tokens: int = 8_500
    reread_calls: int = 2
    measured_on: int = 0


def is_reading(block: Block) -> bool:
    is_program = block.target in _READING_PROGRAMS and not block.traits & Trait.EDITS
    return bool(block.traits & Trait.READS) or block.tool.lower() in _READING_TOOLS or is_program


def compactions_of(thread: Thread, scope: Scope) -> Iterator[Measured]:
    if not thread.compactions:
        return
    steps = [index for index, call in enumerate(thread.calls) if call.is_step]
    entering = defaultdict[int, list[Block]](list)
    first_seen: dict[str | int, int] = {}
    for block in sorted(thread.blocks, key=lambda block: block.enters):
        entering[block.enters].append(block)
        for subject in _subjects_of(block, thread.project) if block.kind is Kind.TOOL_CALL else ():
            first_seen.setdefault(subject, block.enters)
    for event in thread.compactions:
        step = bisect_left(steps, event.before_call)
        if (
            event.trigger == TRIM
            or step == len(steps)
            or not scope.selection.bills(call := thread.calls[steps[step]])
        ):
            continue
        estimate = tokenizer_of(call.setup.model).estimate
        summaries = [x for x in entering[event.before_call] if x.kind is Kind.SUMMARY and x.size]
        rereads = _rereads(entering, first_seen, event.before_call, thread.project)
        yield Measured(
            thread.session,
            call.time,
            event.trigger,
            thread.calls[steps[step - 1]].prompt if step else event.tokens_before,
            call.prompt,
            max(0, call.prompt - thread.calls[steps[0]].prompt) if step else None,
            round(sum(map(estimate, summaries))) or None,
            event.seconds,
            round(sum(map(estimate, rereads))),
            len({block.enters for block in rereads}),
        )


def _subjects_of(asked: Block, project: str) -> tuple[str | int, ...]:
    """What a tool call looks at or changes: files where they are known, or else just what it was given."""
    is_of_file = asked.traits & (Trait.READS | Trait.EDITS) and asked.target
    files = (asked.target, *asked.other_files) if is_of_file else asked.other_files
    return tuple(file_in(project, path) or path for path in files) or (asked.fingerprint,)


def _rereads(
    entering: dict[int, list[Block]], first_seen: dict[str | int, int], at: int, project: str
) -> list[Block]:
    """Results that look again at a file the context held, or repeat a command that only reads."""
    repeated, rereads = set(), []
    for later in range(1, 2 * REREAD_CALLS):  # a result may come some calls after it was asked for
        for block in entering.get(at + later, ()):
            if block.kind is Kind.TOOL_CALL and later <= REREAD_CALLS:
                was_seen = any(first_seen[subject] <= at for subject in _subjects_of(block, project))
                if was_seen and (is_reading(block) or block.other_files):
                    repeated.add(block.tool_call_id)
            elif block.kind is Kind.TOOL_RESULT and block.tool_call_id in repeated:
                rereads.append(block)
    return rereads


def typical_of(measured: list[Measured]) -> CompactionStats:
    """Medians, but for the re-reading: there is often none and sometimes much, and all of it is paid for."""

    if not measured:
        return CompactionStats()
    default = CompactionStats()
    summary = round(_median([event.summary for event in measured], default.summary))
    return CompactionStats(
        kept=max(summary, round(_median([event.kept for event in measured], default.kept))),
        summary=summary,
        seconds=_median([event.seconds for event in measured], default.seconds),
        reread_tokens=round(mean(event.reread_tokens for event in measured)),
        reread_calls=ceil(mean(event.reread_calls for event in measured)),
        measured_on=len(measured),
    )


def _median(values: list[float | None], default: float) -> float:
    known = [value for value in values if value is not None]
    return float(median(known) if known else default)


def _compactions_in(scope: Scope, threads: Iterable[Thread]) -> list[tuple[str, Measured]]:
    return [(thread.agent, event) for thread in threads for event in compactions_of(thread, scope)]


def typical_compactions(store: Store, scope: Scope) -> dict[str, CompactionStats]:
    """For each agent that has compacted, from its latest sessions that did."""
    sessions = defaultdict[str, dict[str, float]](dict)
    for thread, _ in store.tallies(scope.selection):
        if any(event.trigger != TRIM for event in thread.compactions):
            sessions[thread.agent][thread.session] = thread.started or 0
    latest = [
        x for own in sessions.values() for x in nlargest(_SESSIONS_MEASURED, sorted(own), key=own.__getitem__)
    ]
    theirs = Scope(scope.selection.where(session=latest), scope.prices)
    parts = store.analyse(_compactions_in, theirs) if latest else ()
    events = [entry for part in parts for entry in part]
    return {agent: typical_of([event for own, event in events if own == agent]) for agent in sorted(sessions)}
