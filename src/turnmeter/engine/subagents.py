"""Finds the subagents that were spawned but left no log, which makes a total a lower bound."""

from collections.abc import Iterable

from turnmeter.model.thread import Thread


def subagents_with_logs(threads: Iterable[Thread]) -> set[str]:
    """Their ids. Give it every thread of the store, since a filter may leave a subagent out."""
    return {thread.subagent_id or thread.id.rpartition("/")[2] for thread in threads if thread.subagent}


def missing_subagents(
    selected: Iterable[Thread], logged: set[str], since: float | None = None, until: float | None = None
) -> set[str]:
    """The ids of those that the selected threads spawned in the period, and that are not `logged`."""
    return {
        spawn.id
        for thread in selected
        for spawn in thread.spawns
        if spawn.id not in logged and _is_within(spawn.time, since, until)
    }


def _is_within(time: float | None, since: float | None, until: float | None) -> bool:
    if time is None:
        return since is None and until is None
    return (since is None or since <= time) and (until is None or time < until)
