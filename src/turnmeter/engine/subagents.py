"""Finds the subagents that were spawned but left no log, which makes a total a lower bound."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from turnmeter.model.thread import Thread


def subagents_with_logs(threads: Iterable[Thread]) -> set[str]:
    """Their ids. Give it every thread of the store, since a filter may leave a subagent out."""
    return {thread.subagent_id or thread.id.rpartition("/")[2] for thread in threads if thread.subagent}


def with_missing_spawns(threads: Iterable[Thread], logged: set[str]) -> Iterator[Thread]:
    """The threads that spawned a subagent which is not `logged`, each with only those `spawns`."""
    for thread in threads:
        if missing := tuple(spawn for spawn in thread.spawns if spawn.id not in logged):
            yield replace(thread, spawns=missing)
