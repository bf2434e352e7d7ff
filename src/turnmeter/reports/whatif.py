"""Replays the selected work under policies, and says what each result rests on."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from turnmeter.engine.cache.chain import chain_of
from turnmeter.engine.cache.compactions import CompactionStats, typical_compactions
from turnmeter.engine.cache.openings import Opening, opening_of, seconds_since_sent
from turnmeter.engine.replay.compatibility import assumptions_of, vet
from turnmeter.engine.replay.context import Assumptions, Bill, Stated, extremes_for
from turnmeter.engine.replay.loop import needs_blocks, replay, settings_of
from turnmeter.engine.replay.script import Neighbours, Recording
from turnmeter.model.cost import Money, dollars
from turnmeter.model.thread import Depth, Thread
from turnmeter.policy.settings import AS_RAN, Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.usage import GrandTotal, priced_tallies

CAVEAT: Final = "A replay repeats the same steps. It cannot know how the model would have behaved."

Trial: TypeAlias = tuple[Policy, Assumptions]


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
    trials: list[Outcome]
    billed: Money = 0
    sessions: set[str] = set()

    def merge(self, other: "Outcomes") -> None:
        for mine, theirs in zip(self.trials, other.trials, strict=True):
            mine.bill.add(theirs.bill)
            mine.compacted |= theirs.compacted
        self.billed += other.billed
        self.sessions |= other.sessions


def surroundings_of(store: Store, scope: Scope, policies: Iterable[Policy]) -> Surroundings:
    settings = {name for policy in policies for name in settings_of(policy)}
    compacts = settings & {"compact_at", "restart_after", "restart_every", "switch_to"}
    has_bodies = any(thread.depth is Depth.BODIES for thread, _ in store.tallies(scope.selection))
    around = Surroundings(typical_compactions(store, scope) if compacts else {}, has_bodies=has_bodies)
    if "ttl" not in settings and not (has_bodies and settings & {"cache", "stable_prefix"}):
        return around
    openings = [x for part in store.map(partial(_openings, scope), scope.selection, has_bodies) for x in part]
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
        ends = replace(thread, calls=[*thread.calls[: first + 1], *thread.calls[first + 1 :][-1:]])
        openings.append(opening_of(ends, chain_of(ends, scope.prices), scope))
    return list(filter(None, openings))


class Replayer:
    """Replays one thread under many trials, each distinct one once."""

    def __init__(self, thread: Thread, scope: Scope, around: Surroundings, sized: bool) -> None:
        self.recording = Recording(thread, scope, sized, around.neighbours.get(thread.id, Neighbours()))
        self._prices = scope.prices
        self._lifetimes = {link.lifetime for link in self.recording.links}
        self._longest_gap = max((link.gap or 0 for link in self.recording.links), default=0)
        self._has_images = any(block.image for block in thread.blocks)
        self._compaction, self._stated = (
            around.compactions.get(thread.agent, CompactionStats()),
            around.stated,
        )
        self._bills: dict[Trial, Bill] = {}

    def bill(self, policy: Policy, assumed: Assumptions) -> Bill:
        policy = self._without_idle_settings(policy)
        trial = policy, assumed if policy != AS_RAN or assumed.blind else Assumptions()
        if trial not in self._bills:
            self._bills[trial] = replay(
                self.recording,
                policy,
                self._prices,
                self._stated.over(trial[1]._replace(compaction=self._compaction)),
            )
        return self._bills[trial]

    def differ(self, one: Policy, other: Policy) -> bool:
        return self._without_idle_settings(one) != self._without_idle_settings(other)

    def _without_idle_settings(self, policy: Policy) -> Policy:
        """Most threads are too short for most settings to touch, and need no replay of their own."""
        if policy.switch_to or policy.zoom or policy.programmatic or policy is AS_RAN:
            return policy
        peak, idle = self.recording.peak, list[str]()
        if policy.ttl and self._lifetimes == {policy.ttl}:
            idle += ["ttl"]
        if (
            policy.compact_at
            and peak < policy.compact_at
            and policy.keep_images is None
            and not policy.clear_at
        ):
            idle += ["compact_at"]
        if policy.restart_after and self._longest_gap <= policy.restart_after:
            idle += ["restart_after"]
        if (policy.keep_images is not None or policy.frame or policy.detail) and not self._has_images:
            idle += ["keep_images", "prune_every", "frame", "detail"]
        return policy.without(*idle) if idle else policy


def _replay_threads(
    scope: Scope, around: Surroundings, trials: Sequence[Trial], threads: Iterable[Thread]
) -> Outcomes:
    outcomes = Outcomes([Outcome() for _ in trials])
    sized = any(needs_blocks(policy) for policy, _ in trials)
    for thread in threads:
        replayer = Replayer(thread, scope, around, sized)
        outcomes.billed += replayer.recording.billed
        outcomes.sessions.add(thread.session)
        for trial, outcome in zip(trials, outcomes.trials, strict=True):
            outcome.bill.add(bill := replayer.bill(*trial))
            if bill.compactions:
                outcome.compacted.add(thread.session)
    return outcomes


def replay_all(store: Store, scope: Scope, around: Surroundings, trials: Sequence[Trial]) -> Outcomes:
    outcomes = Outcomes([Outcome() for _ in trials])
    blocks = around.has_bodies or any(needs_blocks(policy) for policy, _ in trials)
    for part in store.map(partial(_replay_threads, scope, around, trials), scope.selection, blocks):
        outcomes.merge(part)
    return outcomes


def whatif(
    store: Store,
    scope: Scope,
    policy: Policy,
    sweep: tuple[str, Sequence[Policy]] | None = None,
    blind: bool = False,
    stated: Stated | None = None,
) -> dict[str, Any]:
    """`sweep` is a setting's name and the policies that differ in it. `blind` adds the model's own error."""
    total, setups = GrandTotal(), {}
    for _, tally, rates in priced_tallies(store, scope):
        total.add(tally, rates)
        setups[tally.setup] = tally.time
    swept = sweep[1] if sweep else ()
    warnings = [*dict.fromkeys(note for each in (policy, *swept) for note in vet(each, setups, scope.prices))]
    around = surroundings_of(store, scope, (policy, *swept))._replace(stated=stated or Stated())
    assumed, extremes = Assumptions(), extremes_for(policy)
    trials = [(AS_RAN, assumed), (policy, assumed), *((each, assumed) for each in swept)]
    trials += [(AS_RAN, Assumptions(blind=True))] * blind + [(policy, extreme) for extreme in extremes]
    outcomes = replay_all(store, scope, around, trials)
    baseline, replayed, *others = outcomes.trials
    costs = [dollars(outcome.bill.cost) for outcome in (replayed, *others[len(swept) + blind :])]
    result = {
        "policy": policy.written(),
        "billed_usd": dollars(outcomes.billed),
        "baseline_usd": dollars(baseline.bill.cost),
        **_figures(replayed, baseline, outcomes),
        "range_usd": [min(costs), max(costs)] if min(costs) < max(costs) else None,
        "unpriced_tokens": total.totals.unpriced_tokens,
        "baseline": _counts(baseline.bill),
        "replayed": _counts(replayed.bill),
        "assumptions": [
            *dict.fromkeys(
                x
                for each in (policy, *swept)
                for x in assumptions_of(each, around.compactions, around.stated)
            ),
            "Each observed miss that this policy does not explain is kept.",
        ],
        "notes": [*warnings, *_warnings(replayed.bill), CAVEAT, *total.notes()],
    }
    if sweep:
        points = zip(swept, others, strict=False)
        result["sweep"] = [
            {sweep[0]: x.shown(sweep[0]), **_figures(y, baseline, outcomes)} for x, y in points
        ]
    return result | ({"blind_usd": dollars(others[len(swept)].bill.cost)} if blind else {})


def _figures(outcome: Outcome, baseline: Outcome, outcomes: Outcomes) -> dict[str, Any]:
    bill, saving = outcome.bill, baseline.bill.cost - outcome.bill.cost
    return {
        "replayed_usd": dollars(bill.cost),
        "saving_usd": dollars(saving),
        "saving_share": saving / baseline.bill.cost if baseline.bill.cost else None,
        "compactions": bill.compactions,
        "sessions_compacted_share": len(outcome.compacted) / len(outcomes.sessions)
        if outcomes.sessions
        else None,
        "seconds_waited": bill.seconds_waited,
        "rejected_calls": bill.rejected_calls,
    }


def _counts(bill: Bill) -> dict[str, Any]:
    return {name: value for name, value in asdict(bill).items() if not name.endswith("cost")}


def _warnings(bill: Bill) -> Iterator[str]:
    if bill.rejected_calls:
        yield f"The provider would reject {bill.rejected_calls:,} calls for their images' number or size."
