"""Splits a run into its configurations, since a check judges each and not their average."""

from collections import defaultdict

from turnmeter.model.thread import Thread
from turnmeter.query.marks import by_attempt
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.tasks.attempts import Key, Run, Runs, attempt_or_session, runs_in
from turnmeter.reports.tasks.groups import grouped
from turnmeter.reports.tasks.metrics import Measures, Unseen
from turnmeter.store.memory import MemoryStore


def configurations(
    store: Store, scope: Scope, by: str | None = None, unreadable_records: int = 0
) -> dict[str, Measures]:
    """By name. `by` is a tag or a dimension. With nothing to tell apart, there is one with no name."""
    runs = runs_in(store, scope)
    outside = sum(run.spent.usage.calls for run in runs.sessions) if runs.attempts else 0
    unseen = Unseen(outside, unreadable_records)
    judged = runs.attempts or runs.sessions
    differences = [by] if by else _differences(runs.attempts)
    groups = grouped(judged, differences, scope.selection) if judged and differences else {}
    named = {" ".join(key): group for key, group in groups.items()}
    if len(named) < 2:
        return {next(iter(named), ""): Measures(store, scope, runs, unseen)}

    # Calls that belong to no task could be any configuration's, so each is judged with them.
    homes = {
        key: [name] for name, group in named.items() for run in group for key in (run.key, *run.included)
    }
    shared = runs.sessions if runs.attempts else []
    homes |= {run.key: list(named) for run in shared}
    threads = _threads_by_home(store, scope, homes)
    return {
        name: Measures(
            MemoryStore(threads[name]),
            scope,
            Runs(group, shared, runs.notes) if runs.attempts else Runs([], group, runs.notes),
            unseen,
        )
        for name, group in named.items()
    }


def _differences(attempts: list[Run]) -> list[str]:
    """The `config` tag; without it, the agent and the model, where one task was tried with several."""
    if any("config" in run.attempt.tags for run in attempts):
        return ["config"]
    working = [run for run in attempts if run.model]
    tasks = len({run.attempt.task for run in working})
    tried = {
        "agent": {(run.attempt.task, run.agent) for run in working},
        "model": {(run.attempt.task, run.model) for run in working},
    }
    return [name for name, pairs in tried.items() if len(pairs) > tasks]


def _threads_by_home(store: Store, scope: Scope, homes: dict[Key, list[str]]) -> dict[str, list[Thread]]:
    found: dict[str, list[Thread]] = defaultdict(list)
    for thread in store.threads(scope.selection):
        for part in by_attempt(thread):
            attempt = attempt_or_session(part)
            for name in homes.get((attempt.task, attempt.id), ()):
                found[name].append(part)
    return found
