"""The sweeps that are worth drawing for some work without being asked for."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Final, NamedTuple

from msgspec import Struct, field
from msgspec.structs import asdict

from turnmeter.engine.replay.compatibility import check_compatibility
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Setup
from turnmeter.policy.settings import AS_RAN, OPTIONS, Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.options import COMPACTION_SIZES
from turnmeter.reports.bill import priced_tallies
from turnmeter.reports.whatif import Saving, Sweep, WhatIf, whatif


class Point(Saving, kw_only=True):
    value: str


class Curve(Struct):
    setting: str
    about: str
    other_settings: dict[str, str] = field(name="with")
    sweep: list[Point]


class Curves(WhatIf, kw_only=True):
    """The work as it ran, and its cost along each setting."""

    curves: list[Curve]


class _Plan(NamedTuple):
    values: tuple[int | str, ...]
    other_settings: dict[str, str] = {}


_PLANS: Final = {
    "compact_at": _Plan((50_000, *COMPACTION_SIZES)),
    "ttl": _Plan(("5m", "30m", "1h", "12h")),
    "restart_after": _Plan(("5m", "15m", "1h", "4h")),
    "prune_every": _Plan((1, 2, 4, 8, 16, 25), {"keep_images": "3"}),
}


def curves(store: Store, scope: Scope) -> Curves:
    tallies = [tally for _, tally, _ in priced_tallies(store, scope)]
    setups = {tally.setup: tally.time for tally in tallies}
    peak = max((tally.peak for tally in tallies), default=0)
    sweeps = {name: Sweep(name, list(_possible(name, setups, peak, scope))) for name in _PLANS}
    # Only pruning needs the blocks. The rest is replayed without them, as `whatif` does it.
    pruning = sweeps.pop("prune_every")
    result = _replayed(store, scope, list(sweeps.values()))
    if any(block.image for thread in store.threads(scope.selection) for block in thread.blocks):
        pruned = _replayed(store, scope, [pruning])
        result.curves += pruned.curves
        result.assumptions = list(dict.fromkeys(result.assumptions + pruned.assumptions))
        result.notes = list(dict.fromkeys(result.notes + pruned.notes))
    return result


def _replayed(store: Store, scope: Scope, sweeps: list[Sweep]) -> Curves:
    """All the sweeps in one pass over the threads."""
    policies = [policy for sweep in sweeps for policy in sweep.policies]
    result = whatif(store, scope, AS_RAN, Sweep(sweeps[0].setting, policies))
    savings = {policy: row.figures for policy, row in zip(policies, result.sweep or (), strict=True)}
    drawn = [
        Curve(
            setting,
            OPTIONS[setting].help,
            _PLANS[setting].other_settings,
            [Point(**asdict(savings[policy]), value=str(policy.shown(setting))) for policy in swept],
        )
        for setting, swept in sweeps
        if swept
    ]
    return Curves(**{name: value for name, value in asdict(result).items() if name != "sweep"}, curves=drawn)


def _possible(name: str, setups: Mapping[Setup, float | None], peak: int, scope: Scope) -> Iterator[Policy]:
    plan = _PLANS[name]
    for policy in (Policy.of({**plan.other_settings, name: value}) for value in plan.values):
        with suppress(TurnmeterError):  # none of the models allows it
            list(check_compatibility(policy, setups, scope.prices))
            if (policy.compact_at or 0) < peak:
                yield policy
