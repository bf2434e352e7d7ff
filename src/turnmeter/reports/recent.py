"""The period that the first screen and `advise` cover when the user names none."""

from datetime import timedelta
from typing import Final

from msgspec.structs import replace

from turnmeter.query.selection import Scope
from turnmeter.query.store import Grain, Store

RECENT_DAYS: Final = 30
LONG_HISTORY_CALLS: Final = 20_000


def recent_if_long(store: Store, scope: Scope) -> Scope:
    """The scope, narrowed to its last days if its history is long and it names no start."""
    selection = scope.selection
    if selection.since is not None or selection.filtered.of_days:
        return scope
    tallies = [
        x
        for thread, tallies in store.tallies(selection, Grain(("day",), scope.prices))
        for x in selection.tallies_in(thread, tallies)
        if x.time
    ]
    if sum(tally.calls for tally in tallies) <= LONG_HISTORY_CALLS:
        return scope
    last = selection.local(max(tally.time or 0 for tally in tallies))
    first_day = last.replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(RECENT_DAYS - 1)
    return replace(scope, selection=replace(selection, since=first_day.timestamp()))
