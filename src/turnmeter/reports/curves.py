"""The sweeps that are worth drawing for some work without being asked for."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, Final

from turnmeter.engine.replay.compatibility import vet
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Setup
from turnmeter.policy.settings import AS_RAN, OPTIONS, Policy
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.options import COMPACTION_SIZES
from turnmeter.reports.usage import priced_tallies
from turnmeter.reports.whatif import whatif

# A setting, its values, and the other settings that it needs.
_SWEEPS: Final[dict[str, tuple[tuple[int | str, ...], dict[str, str]]]] = {
    "compact_at": ((50_000, *COMPACTION_SIZES), {}),
    "ttl": (("5m", "30m", "1h", "12h"), {}),
    "restart_after": (("5m", "15m", "1h", "4h"), {}),
    "prune_every": ((1, 2, 4, 8, 16, 25), {"keep_images": "3"}),
}


def curves(store: Store, scope: Scope) -> dict[str, Any]:
    tallies = [tally for _, tally, _ in priced_tallies(store, scope)]
    setups, peak = {x.setup: x.time for x in tallies}, max((x.peak for x in tallies), default=0)
    sweeps = {name: list(_possible(name, setups, peak, scope)) for name in _SWEEPS}
    # Apart, since only pruning needs the blocks, and the rest is replayed without them as `whatif` does it.
    pruning = {"prune_every": sweeps.pop("prune_every")}
    result = _replayed(store, scope, sweeps)
    if any(block.image for thread in store.threads(scope.selection) for block in thread.blocks):
        pruned = _replayed(store, scope, pruning)
        result |= {name: result[name] + pruned[name] for name in ("curves", "assumptions", "notes")}
    return result


def _replayed(store: Store, scope: Scope, sweeps: Mapping[str, list[Policy]]) -> dict[str, Any]:
    result = whatif(store, scope, AS_RAN, ("switch_to", [x for sweep in sweeps.values() for x in sweep]))
    points = iter(result.pop("sweep"))  # named below, each by the setting of its own curve
    result["curves"] = [
        {
            "setting": name,
            "about": OPTIONS[name].help,
            "with": _SWEEPS[name][1],
            "sweep": [
                point | {"value": str(policy.shown(name))}
                for policy, point in zip(policies, islice(points, len(policies)), strict=True)
            ],
        }
        for name, policies in sweeps.items()
        if policies
    ]
    return result


def _possible(name: str, setups: Mapping[Setup, float | None], peak: int, scope: Scope) -> Iterator[Policy]:
    values, needs = _SWEEPS[name]
    for policy in (Policy.of({**needs, name: value}) for value in values):
        with suppress(TurnmeterError):  # none of the models allows it
            list(vet(policy, setups, scope.prices))
            if (policy.compact_at or 0) < peak:
                yield policy
