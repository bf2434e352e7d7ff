"""Replays the selected work under a policy, and says what the result rests on."""

from collections.abc import Sequence
from typing import Final, NamedTuple

from msgspec import UNSET, Struct, UnsetType, convert
from msgspec.structs import asdict

from turnmeter.engine.replay.assumptions import Assumptions, Stated, extremes_for
from turnmeter.engine.replay.compatibility import check_agents, check_compatibility
from turnmeter.engine.replay.explaining import assumptions_of
from turnmeter.engine.replay.trials import Outcome, Outcomes, replay_all, surroundings_of
from turnmeter.model.cost import dollars
from turnmeter.policy.settings import AS_RAN, Policy, Written
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.bill import bill_of, priced_tallies
from turnmeter.reports.results import Row

CAVEAT: Final = "A replay repeats the same steps. It cannot know how the model would have behaved."


class Sweep(NamedTuple):
    """Policies that differ in one setting."""

    setting: str
    policies: Sequence[Policy]


class Counts(Struct):
    """What a replay sent and did. The fields are those of a replay's bill."""

    calls: int
    input: int
    cache_write: int
    cache_read: int
    output: int
    unpriced_tokens: int
    compactions: int
    restarts: int
    seconds_waited: float
    tokens_lost: int
    keep_alive_calls: int
    rejected_calls: int
    trims: int
    tokens_set_aside: int
    fetches: int
    tokens_fetched: int


class Saving(Struct, kw_only=True):
    """One policy against the work as it ran."""

    replayed_usd: float
    saving_usd: float
    saving_share: float | None
    compactions: int
    sessions_compacted_share: float | None
    seconds_waited: float
    rejected_calls: int


class WhatIf(Saving, kw_only=True):
    policy: Written
    billed_usd: float
    baseline_usd: float
    range_usd: tuple[float, float] | None  # of `replayed_usd`
    unpriced_tokens: int
    baseline: Counts
    replayed: Counts
    assumptions: list[str]
    notes: list[str]
    sweep: list[Row[Saving]] | UnsetType = UNSET
    blind_usd: float | UnsetType = UNSET


def whatif(
    store: Store,
    scope: Scope,
    policy: Policy,
    sweep: Sweep | None = None,
    blind: bool = False,
    stated: Stated | None = None,
) -> WhatIf:
    """`blind` adds a replay from times and sizes alone, which shows the cache model's own error."""
    tallies = list(priced_tallies(store, scope))
    measured = bill_of((tally, rates) for _, tally, rates in tallies)
    setups = {tally.setup: tally.time for _, tally, _ in tallies}
    agents = {thread.agent for thread, _, _ in tallies}
    policies = [policy, *(sweep.policies if sweep else ())]
    warnings = [note for each in policies for note in check_compatibility(each, setups, scope.prices)]
    warnings += [note for each in policies for note in check_agents(each, agents)]
    around = surroundings_of(store, scope, policies)._replace(stated=stated or Stated())

    usual, from_sizes = Assumptions(), Assumptions(blind=True)
    cases = [usual, *extremes_for(policy)]
    trials = [(each, usual) for each in (AS_RAN, *policies)] + [(policy, case) for case in cases]
    outcomes = replay_all(store, scope, around, trials + [(AS_RAN, from_sizes)] * blind)
    baseline, replayed = outcomes.trials[AS_RAN, usual], outcomes.trials[policy, usual]
    costs = [dollars(outcomes.trials[policy, case].bill.cost) for case in cases]
    if rejected := replayed.bill.rejected_calls:
        warnings.append(f"The provider would reject {rejected:,} calls for their images' number or size.")
    assumed = [line for each in policies for line in assumptions_of(each, around.compactions, around.stated)]

    result = WhatIf(
        **asdict(_saving(replayed, outcomes)),
        policy=policy.written(),
        billed_usd=dollars(outcomes.billed),
        baseline_usd=dollars(baseline.bill.cost),
        range_usd=(min(costs), max(costs)) if min(costs) < max(costs) else None,
        unpriced_tokens=measured.total.cost.unpriced_tokens,
        baseline=convert(baseline.bill, Counts, from_attributes=True),
        replayed=convert(replayed.bill, Counts, from_attributes=True),
        assumptions=[
            *dict.fromkeys(assumed),
            "Each observed miss that this policy does not explain is kept.",
        ],
        notes=[*dict.fromkeys(warnings), CAVEAT, *measured.notes],
    )
    if sweep:
        result.sweep = [
            Row({sweep.setting: each.shown(sweep.setting)}, _saving(outcomes.trials[each, usual], outcomes))
            for each in sweep.policies
        ]
    if blind:
        result.blind_usd = dollars(outcomes.trials[AS_RAN, from_sizes].bill.cost)
    return result


def _saving(outcome: Outcome, outcomes: Outcomes) -> Saving:
    bill, baseline = outcome.bill, outcomes.trials[AS_RAN, Assumptions()].bill
    saved = baseline.cost - bill.cost
    return Saving(
        replayed_usd=dollars(bill.cost),
        saving_usd=dollars(saved),
        saving_share=saved / baseline.cost if baseline.cost else None,
        compactions=bill.compactions,
        sessions_compacted_share=len(outcome.compacted) / len(outcomes.sessions)
        if outcomes.sessions
        else None,
        seconds_waited=bill.seconds_waited,
        rejected_calls=bill.rejected_calls,
    )
