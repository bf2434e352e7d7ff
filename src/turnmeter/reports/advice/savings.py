"""Prices stacks of options by replaying them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Final, NamedTuple, TypeAlias

from msgspec import Struct, field
from msgspec.structs import astuple, replace
from xxhash import xxh3_64_intdigest

from turnmeter.engine.replay.assumptions import Assumptions, kind_and_harsh
from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.loop import needs_blocks
from turnmeter.engine.replay.trials import Replayer, Surroundings, in_batches, surroundings_of
from turnmeter.model.cost import Money
from turnmeter.model.thread import Thread
from turnmeter.policy.settings import Policy
from turnmeter.query.dimensions import UNKNOWN
from turnmeter.query.memo import Memo
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.options import Option, policy_of
from turnmeter.reports.advice.survey import Survey

Stack: TypeAlias = tuple[Option, ...]

SEARCHED_CALLS: Final = 6000  # of an agent; beyond this, options are chosen on a sample
PRICED_CALLS: Final = 100_000  # beyond this, the chosen ones are priced on a sample too


class Saving(Struct):
    """The bill without a change, less the bill with it."""

    usual: Bill = field(default_factory=Bill)
    kind: Money = 0  # under kind assumptions
    harsh: Money = 0

    @property
    def range(self) -> tuple[Money, Money]:
        cases = self.usual.cost, self.kind, self.harsh
        return min(cases), max(cases)

    @property
    def middle(self) -> Money:
        """The usual case, unless that is itself the best one, as it is for a longer lifetime."""
        low, high = self.range
        return self.usual.cost if self.usual.cost < high else (low + high) // 2

    def add(self, other: "Saving") -> None:
        self.usual.add(other.usual)
        self.kind += other.kind
        self.harsh += other.harsh

    def scaled(self, factor: float) -> "Saving":
        usual = Bill(*(round(count * factor) for count in astuple(self.usual)))
        return Saving(usual, round(self.kind * factor), round(self.harsh * factor))


class SessionSample(NamedTuple):
    """The sessions of one agent that are replayed, and how much larger its whole bill is than theirs."""

    sessions: tuple[str, ...] = ()  # empty for all
    factor: float = 1


def sample_of(survey: Survey, most_calls: int) -> SessionSample:
    """The same share of the sessions of each size. A new session seldom changes which are taken."""
    if survey.calls.total() <= most_calls:
        return SessionSample()
    stride = 1 << (survey.calls.total() // most_calls).bit_length()
    sizes: dict[int, list[str]] = {}
    for session, calls in survey.calls.items():
        sizes.setdefault(calls.bit_length(), []).append(session)
    taken = [
        session
        for sessions in sizes.values()
        for session in sorted(sessions, key=_shuffled)[: ceil(len(sessions) / stride)]
    ]
    cost = sum(survey.costs[session] for session in taken)
    return SessionSample(tuple(sorted(taken)), survey.bill / cost if cost else 1)


def _shuffled(session: str) -> int:
    return xxh3_64_intdigest(session.encode(errors="replace"))


class Pricer:
    """Prices one agent's options, on a sample of its sessions or on all."""

    def __init__(self, store: Store, scope: Scope, sample: SessionSample) -> None:
        """The scope holds that agent alone."""
        self._store = store
        self._factor = sample.factor
        self._scope = scope
        self._memo = Memo[Replayer]()
        if sample.sessions:
            sessions = [session or UNKNOWN for session in sample.sessions]
            self._scope = replace(scope, selection=scope.selection.where(session=sessions))

    def savings(self, stacks: Sequence[Stack], ranged: bool = False) -> list[Saving]:
        """What the last option of each stack saves on top of the others."""
        totals = [Saving() for _ in stacks]
        if not stacks:
            return totals
        policies = list(map(policy_of, stacks))
        around = surroundings_of(self._store, self._scope, policies)
        sized = any(map(needs_blocks, policies))
        # Wording is no part of what is replayed, and must not tell cached results apart.
        bare = [tuple(replace(option, change="", how=()) for option in stack) for stack in stacks]
        replay = partial(_replay_stacks, self._memo, bare, sized, ranged)
        for part in in_batches(self._store, self._scope, around, replay, sized or around.has_bodies):
            for total, saving in zip(totals, part, strict=True):
                total.add(saving)
        return totals if self._factor == 1 else [total.scaled(self._factor) for total in totals]


def _replay_stacks(
    memo: Memo[Replayer],
    stacks: Sequence[Stack],
    sized: bool,
    ranged: bool,
    around: Surroundings,
    scope: Scope,
    threads: Iterable[Thread],
) -> list[Saving]:
    savings = [Saving() for _ in stacks]
    trials: dict[tuple[bool, str], Mapping[int, tuple[Policy, Policy]]] = {}
    for thread in threads:
        place = bool(thread.subagent), thread.project
        if place not in trials:
            trials[place] = _policies_for(stacks, *place)
        if not trials[place]:
            continue
        replayer = _replayer(memo, thread, scope, around, sized)
        for index, (without, with_it) in trials[place].items():
            if replayer.differ(without, with_it):
                savings[index].add(_saving(replayer, without, with_it, ranged))
    return savings


def _replayer(
    memo: Memo[Replayer], thread: Thread, scope: Scope, around: Surroundings, sized: bool
) -> Replayer:
    """An earlier pass's, with its script and its bills, where there is one."""
    replayer = memo.get((thread.id, sized))
    if replayer is None or replayer.source != thread:  # another process may have read more of it since
        replayer = Replayer(thread, scope, around, sized)
        memo.keep((thread.id, sized), replayer, len(thread.calls))
    replayer.around = around
    return replayer


def _policies_for(
    stacks: Sequence[Stack], is_subagent: bool, project: str
) -> dict[int, tuple[Policy, Policy]]:
    """For each stack whose last option reaches such a thread, the policies without and with that option."""
    policies = {}
    for index, stack in enumerate(stacks):
        if stack[-1].covers(is_subagent, project):
            own = [option for option in stack if option.covers(is_subagent, project)]
            policies[index] = policy_of(own[:-1]), policy_of(own)
    return policies


def _saving(replayer: Replayer, without: Policy, with_it: Policy, ranged: bool) -> Saving:
    usual = replace(replayer.bill(without, Assumptions()))
    usual.add(replayer.bill(with_it, Assumptions()), sign=-1)
    if not ranged:
        return Saving(usual, usual.cost, usual.cost)
    cases = zip(kind_and_harsh(without), kind_and_harsh(with_it), strict=True)
    kind, harsh = (
        replayer.bill(without, before).cost - replayer.bill(with_it, after).cost for before, after in cases
    )
    return Saving(usual, kind, harsh)
