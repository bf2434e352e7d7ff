"""One session, call by call: how its context grew, and what happened between the calls."""

from collections import Counter
from collections.abc import Iterator
from typing import Final

from msgspec import Struct
from msgspec.structs import asdict, replace

from turnmeter.engine.attribution import Attribution, attribute
from turnmeter.engine.samples import cost_of, sample_of_charges
from turnmeter.engine.sizing import Layout
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Flag, Kind, Thread
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill
from turnmeter.reports.profile import Content, Profile, profile_of
from turnmeter.rules.prices.lookup import QUARTER_HOUR

IDLE_SECONDS: Final = 300
_BY: Final = ("kind",)


class Step(Struct):
    """One billed call of the conversation."""

    call: int
    time: str | None
    model: str
    context: int
    input: int
    cache_write: int
    cache_read: int
    output: int
    cost_usd: float | None
    unpriced_tokens: int
    gap_seconds: float | None
    new_prompt: bool
    compacted: bool
    kinds: dict[str, int]  # the tokens of its context


class ThreadSteps(Struct):
    thread: str
    subagent: str
    cost_usd: float | None
    unpriced_tokens: int
    calls: list[Step]


class Timeline(Profile):
    """A session's profile by kind, and its threads call by call."""

    session: str
    agent: str
    project: str
    threads: list[ThreadSteps]


def choose_session(store: Store, scope: Scope) -> str:
    """The one that the selection names, or else the latest."""
    last_active: dict[str, float] = {}
    for thread, tallies in store.tallies(scope.selection):
        for tally in scope.selection.tallies_in(thread, tallies):
            last_active[thread.session] = max(last_active.get(thread.session, 0), tally.time or 0)
    named = scope.selection.named("session")
    if not last_active:
        raise TurnmeterError(f"no session starts with '{named[0]}'" if named else "there are no sessions")
    if named and named[0] in last_active:
        return named[0]
    if named and len(last_active) > 1:
        raise TurnmeterError(f"{len(last_active)} sessions start with '{named[0]}'; give more of the id")
    return _latest(store, scope, last_active)


def _latest(store: Store, scope: Scope, last_active: dict[str, float]) -> str:
    # A tally is dated by its first call, so those of the last quarter of an hour need a closer look.
    since = max(last_active.values()) - QUARTER_HOUR
    recent = tuple(name or UNKNOWN for name, time in last_active.items() if time > since)
    threads = store.threads(scope.selection.where(session=recent), blocks=False)
    calls = ((call, thread) for thread in threads for call in thread.calls if scope.selection.bills(call))
    return max((call.time or 0, thread.session) for call, thread in calls)[1]


def timeline(store: Store, scope: Scope, session: str) -> Timeline:
    """A session's id may be the start of another's, so `session` is matched whole."""
    scope = replace(scope, selection=scope.selection.where(session=session or UNKNOWN))
    threads = [thread for thread in store.threads(scope.selection) if thread.session == session]
    found, drawn = Content(), []
    for thread in sorted(threads, key=lambda thread: (bool(thread.subagent), thread.started or 0)):
        attribution = attribute(thread, scope)
        found.add_thread(thread, attribution, scope, _BY)
        cost = sample_of_charges(attribution.charges).cost
        steps = list(_steps(thread, attribution, scope))
        drawn.append(ThreadSteps(thread.id, thread.subagent, cost.usd, cost.unpriced_tokens, steps))
    profile = profile_of(found, _BY, bill(store, scope).notes)
    for block in profile.heaviest_blocks:
        block.session_share = block.cost_usd / (profile.total.cost_usd or 1)
    first = threads[0]
    return Timeline(
        **asdict(profile), session=session, agent=first.agent, project=first.project, threads=drawn
    )


def _steps(thread: Thread, attribution: Attribution, scope: Scope) -> Iterator[Step]:
    previous = -1
    for index, kinds in _contexts(attribution.layout):
        call = thread.calls[index]
        if rates := attribution.rates[index]:
            cost = cost_of(call, rates)
            yield Step(
                call=index,
                time=scope.selection.stamp(call.time),
                model=call.setup.model,
                context=call.prompt,
                input=call.input,
                cache_write=call.cache_write,
                cache_read=call.cache_read,
                output=call.output,
                cost_usd=cost.usd,
                unpriced_tokens=cost.unpriced_tokens,
                gap_seconds=gap_between(thread, previous, index),
                new_prompt=bool(call.flags & Flag.NEW_PROMPT),
                compacted=is_compacted_between(thread, previous, index),
                kinds={kind.value: tokens for kind, tokens in kinds.items() if tokens},
            )
        previous = index


def _contexts(layout: Layout) -> Iterator[tuple[int, Counter[Kind]]]:
    """Each step's call, and the tokens of each kind in its prompt."""
    for stretch in layout.stretches:
        kinds: Counter[Kind] = Counter()
        known = 0
        for index, count in stretch.steps:
            for slot, tokens in zip(stretch.slots[known:count], stretch.tokens[known:count], strict=True):
                kinds[layout.blocks[slot].kind] += tokens
            known = count
            yield index, kinds


def gap_between(thread: Thread, previous: int, index: int) -> float | None:
    """Seconds between two calls, given by index; the first call has -1 before it."""
    before, now = thread.calls[previous].time, thread.calls[index].time
    return now - before if previous >= 0 and before and now else None


def is_compacted_between(thread: Thread, previous: int, index: int) -> bool:
    return any(previous < event.before_call <= index for event in thread.compactions)
