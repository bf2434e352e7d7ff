"""The sweeps that are worth drawing for some work, without being asked for one."""

from collections.abc import Iterator
from typing import Any, Final

from turnmeter.analysis.books import Books
from turnmeter.analysis.replay.options import COMPACTION_SIZES
from turnmeter.analysis.replay.whatif import whatif
from turnmeter.analysis.selection import Scope
from turnmeter.errors import TurnmeterError
from turnmeter.rules.policy import AS_RAN, OPTIONS, Policy

# A setting, its values, and the other settings that it needs.
_SWEEPS: Final[dict[str, tuple[tuple[int | str, ...], dict[str, str]]]] = {
    "compact_at": ((50_000, *COMPACTION_SIZES), {}),
    "ttl": (("5m", "1h"), {}),
    "restart_after": (("5m", "15m", "1h", "4h"), {}),
    "prune_every": ((1, 2, 4, 8, 16, 25), {"keep_images": "3"}),
}


def curves(books: Books, scope: Scope, peak: int, has_images: bool) -> Iterator[dict[str, Any]]:
    for name, (values, needs) in _SWEEPS.items():
        policies = [Policy.of({**needs, name: value}) for value in values]
        policies = [policy for policy in policies if (policy.compact_at or 0) < peak]
        if not policies or ("keep_images" in needs and not has_images):
            continue
        try:
            result = whatif(books, scope, AS_RAN, (name, policies))
        except TurnmeterError:  # none of the models offers this
            continue
        yield result | {"setting": name, "about": OPTIONS[name].help, "with": needs}
