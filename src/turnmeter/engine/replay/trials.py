"""Replays many threads under many policies, each distinct replay once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Final, NamedTuple, TypeAlias, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from turnmeter.engine.cache.chain import chain_of
from turnmeter.engine.cache.compactions import CompactionStats, typical_compactions
from turnmeter.engine.cache.openings import Opening, opening_of, seconds_since_sent
from turnmeter.engine.replay.assumptions import Assumptions, Stated
from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.context import Context
from turnmeter.engine.replay.loop import needs_blocks, play, rewriting_part, rewritten
from turnmeter.engine.replay.script import ALONE, Neighbours, Script
from turnmeter.engine.replay.scripting import ScriptedThread
from turnmeter.model.cost import Money
from turnmeter.model.thread import Depth, Thread
from turnmeter.policy.lean_start import removable_names
from turnmeter.policy.settings import AS_RAN, Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store

T = TypeVar("T")

Trial: TypeAlias = tuple[Policy, Assumptions]

# The settings whose replay depends on other threads: on their compactions, or on what they left cached.
_COMPACTING: Final = frozenset(("compact_at", "restart_after", "restart_every", "switch_to"))
_SHARING: Final = frozenset(("ttl", "cache", "stable_prefix"))


class Surroundings(NamedTuple):
    """What one thread's replay needs to know of the others."""

    compactions: dict[str, CompactionStats] = {}  # by agent
    neighbours: dict[str, Neighbours] = {}  # by thread
    has_bodies: bool = False  # then blocks prove what changed, and are always needed
    stated: Stated = Stated()


class Outcome(Struct):
    bill: Bill = field(default_factory=Bill)
    compacted: set[str] = set()  # sessions


class Outcomes(Struct):
    trials: dict[Trial, Outcome]
    billed: Money = 0
    sessions: set[str] = set()

    def merge(self, other: "Outcomes") -> None:
        for trial, theirs in other.trials.items():
            self.trials[trial].bill.add(theirs.bill)
            self.trials[trial].compacted |= theirs.compacted
        self.billed += other.billed
        self.sessions |= other.sessions


def surroundings_of(store: Store, scope: Scope, policies: Iterable[Policy]) -> Surroundings:
    settings = {name for policy in policies for name in policy.changed()}
    compacts = settings & _COMPACTING
    has_bodies = any(thread.depth is Depth.BODIES for thread, _ in store.tallies(scope.selection))
    around = Surroundings(typical_compactions(store, scope) if compacts else {}, has_bodies=has_bodies)
    if "ttl" not in settings and not (has_bodies and settings & _SHARING):
        return around
    openings = [x for part in store.analyse(_openings, scope, has_bodies) for x in part]
    shown = [opening for opening in openings if opening.prefix]
    gaps = (
        seconds_since_sent(shown, lambda x: x.family),
        seconds_since_sent(shown, lambda x: (*x.family[:2], x.timeless)),
        seconds_since_sent(
            [opening for opening in openings if not opening.prefix],
            lambda x: (*x.family[:2], x.thread.agent, x.thread.project, x.thread.subagent),
        ),
    )
    names = {name for gap in gaps for name in gap}
    return around._replace(neighbours={name: Neighbours(*(gap.get(name) for gap in gaps)) for name in names})


def _openings(scope: Scope, threads: Iterable[Thread]) -> list[Opening]:
    openings = []
    for thread in threads:  # only its two ends matter here
        first = next((index for index, call in enumerate(thread.calls) if call.is_step), 0)
        opening, later = thread.calls[: first + 1], thread.calls[first + 1 :]
        ends = replace(thread, calls=opening + later[-1:])
        openings.append(opening_of(ends, chain_of(ends, scope.prices), scope))
    return list(filter(None, openings))


class Replayer:
    """Replays one thread under many trials, each distinct one once."""

    def __init__(self, thread: Thread, scope: Scope, around: Surroundings, sized: bool) -> None:
        self.source = thread
        self.around = around
        self.thread = ScriptedThread(thread, scope, sized)
        self._prices = scope.prices
        self._lifetimes = {link.lifetime for link in self.thread.links}
        self._longest_gap = max((link.gap or 0 for link in self.thread.links), default=0)
        self._has_images = any(block.image for block in thread.blocks)
        self._effective: dict[Policy, Policy] = {}
        self._scripts: dict[tuple[Policy, float, int], Script] = {}
        self._bills: dict[tuple[Policy, Assumptions, Neighbours], Bill] = {}

    def bill(self, policy: Policy, assumed: Assumptions) -> Bill:
        policy = self._in_effect(policy)
        if policy == AS_RAN and not assumed.blind:
            assumed = Assumptions()
        neighbours = ALONE
        if _SHARING.intersection(policy.changed()):
            neighbours = self.around.neighbours.get(self.source.id, ALONE)
        if _COMPACTING.intersection(policy.changed()):
            typical = self.around.compactions.get(self.source.agent, CompactionStats())
            assumed = assumed._replace(compaction=typical)
        key = policy, assumed, neighbours
        if key not in self._bills:
            known = self.around.stated.over(assumed)
            script = replace(self._script(policy, known), neighbours=neighbours)
            self._bills[key] = play(Context(script, policy, self._prices, known))
            self._bills[key].cost += self.thread.fixed
        return self._bills[key]

    def _script(self, policy: Policy, assumed: Assumptions) -> Script:
        """Many trials differ only in what happens while the script runs."""
        key = rewriting_part(policy), assumed.digest_share, assumed.brief
        if key not in self._scripts:
            self._scripts[key] = rewritten(self.thread.script, policy, self._prices, assumed)
        return self._scripts[key]

    def differ(self, one: Policy, other: Policy) -> bool:
        return self._in_effect(one) != self._in_effect(other)

    def _in_effect(self, policy: Policy) -> Policy:
        if policy not in self._effective:
            self._effective[policy] = self._without_absent_names(self._without_idle_settings(policy))
        return self._effective[policy]

    def _without_absent_names(self, policy: Policy) -> Policy:
        """Beside a compaction they stay, since naming any makes its replay follow the blocks."""
        if not policy.remove_tools or _COMPACTING.intersection(policy.changed()):
            return policy
        return replace(policy, remove_tools=tuple(x for x in policy.remove_tools if x in self._removable))

    @cached_property
    def _removable(self) -> set[str]:
        return removable_names(self.source.blocks)

    def _without_idle_settings(self, policy: Policy) -> Policy:
        """Most threads are too short for most settings to touch, and need no replay of their own."""
        if policy.switch_to or policy.zoom or policy.programmatic or policy is AS_RAN:
            return policy
        idle: list[str] = []
        if policy.ttl and self._lifetimes == {policy.ttl}:
            idle += ["ttl"]
        may_grow = policy.keep_images is not None or policy.clear_at  # by undoing the client's own edits
        if policy.compact_at and self.thread.peak < policy.compact_at and not may_grow:
            idle += ["compact_at"]
        if policy.restart_after and self._longest_gap <= policy.restart_after:
            idle += ["restart_after"]
        if (policy.keep_images is not None or policy.frame or policy.detail) and not self._has_images:
            idle += ["keep_images", "prune_every", "frame", "detail"]
        return _without(policy, *idle) if idle else policy


_without: Final = lru_cache(maxsize=1024)(Policy.without)


def _replay_threads(
    trials: Sequence[Trial], around: Surroundings, scope: Scope, threads: Iterable[Thread]
) -> Outcomes:
    outcomes = Outcomes({trial: Outcome() for trial in trials})
    sized = any(needs_blocks(policy) for policy, _ in trials)
    for thread in threads:
        replayer = Replayer(thread, scope, around, sized)
        outcomes.billed += replayer.thread.billed
        outcomes.sessions.add(thread.session)
        for trial, outcome in outcomes.trials.items():
            outcome.bill.add(bill := replayer.bill(*trial))
            if bill.compactions:
                outcome.compacted.add(thread.session)
    return outcomes


def in_batches(
    store: Store,
    scope: Scope,
    around: Surroundings,
    replay: Callable[[Surroundings, Scope, Iterable[Thread]], T],
    blocks: bool,
) -> Iterable[T]:
    """Each batch is told only of its own threads' neighbours, so a new session leaves the others cached."""
    function = partial(_with_neighbours, replay, around._replace(neighbours={}))
    return store.analyse_with(function, around.neighbours, scope, blocks)


def _with_neighbours(
    replay: Callable[[Surroundings, Scope, Iterable[Thread]], T],
    around: Surroundings,
    neighbours: Mapping[str, Neighbours],
    scope: Scope,
    threads: Iterable[Thread],
) -> T:
    return replay(around._replace(neighbours=dict(neighbours)), scope, threads)


def replay_all(store: Store, scope: Scope, around: Surroundings, trials: Sequence[Trial]) -> Outcomes:
    outcomes = Outcomes({trial: Outcome() for trial in trials})
    blocks = around.has_bodies or any(needs_blocks(policy) for policy, _ in trials)
    for part in in_batches(store, scope, around, partial(_replay_threads, trials), blocks):
        outcomes.merge(part)
    return outcomes
