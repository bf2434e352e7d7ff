"""The commands' results in Python, for notebooks and tests."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from copy import copy
from typing import Any, Self, TypeAlias, TypeVar

from turnmeter.clients.in_force import in_force_for
from turnmeter.errors import UsageError
from turnmeter.policy.settings import Policy
from turnmeter.query.dimensions import TAG
from turnmeter.query.selection import Scope, scope_of
from turnmeter.query.store import Store
from turnmeter.reports import cache, profile, timeline, usage, whatif
from turnmeter.reports.advice import ranking
from turnmeter.reports.advice.results import AdviceReport
from turnmeter.reports.images import screens
from turnmeter.reports.tasks import report as tasks
from turnmeter.settings import load_settings
from turnmeter.store.inputs import Inputs, Listener
from turnmeter.store.ledger.pool import in_one_process

T = TypeVar("T")
Names: TypeAlias = str | Sequence[str]


class _Logger(Listener):
    def notice(self, message: str) -> None:
        logging.getLogger("turnmeter").warning(message)


def load(*paths: str | os.PathLike[str], demo: bool = False) -> "Analysis":
    """Opens files, folders or a team's place for analysis; with no path, your ledger.

    Paths are read once, here. The ledger is brought up to date for each result.
    """
    return Analysis(
        Inputs(tuple(os.fspath(path) for path in paths), demo, load_settings().logs, listener=_Logger())
    )


class Analysis:
    """Calls to analyse, from `load`. Each method returns its command's JSON as typed objects."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._period: dict[str, str] = {}
        self._filters: dict[str, Names] = {}
        self._resources = ExitStack()
        # The ledger is not held open, since that would keep other processes from adding to it.
        with in_one_process():
            self._store = (
                self._resources.enter_context(inputs.store()) if inputs.paths or inputs.demo else None
            )

    def where(
        self,
        since: str | None = None,
        until: str | None = None,
        timezone: str | None = None,
        tags: Mapping[str, Names] | None = None,
        **filters: Names,
    ) -> Self:
        """The same calls under more filters, such as `since="7d"` or `model=["opus", "sonnet"]`."""
        period = {"since": since, "until": until, "timezone": timezone}
        narrowed = copy(self)
        narrowed._period = self._period | {name: value for name, value in period.items() if value}
        narrowed._filters = self._filters | filters | {TAG + key: x for key, x in (tags or {}).items()}
        narrowed._scope()  # so that a wrong filter fails here
        return narrowed

    def report(self, by: Names = "day", top: int | None = None) -> usage.Report[usage.Figures]:
        """Tokens and cost in any dimensions of calls."""
        return self._run(usage.report, _dimensions(by), top)

    def profile(self, by: Names = "kind", top: int | None = None) -> profile.Profile:
        """Which content carried the cost."""
        return self._run(profile.profile, _dimensions(by), top)

    def session(self, id: str | None = None) -> timeline.Timeline:
        """One session call by call; by default the latest."""
        with self._opened() as store:
            scope = (self.where(session=id) if id else self)._scope()
            return timeline.timeline(store, scope, timeline.choose_session(store, scope))

    def cache(self) -> cache.CacheReport:
        """Each cache miss, with its cost, its cause and its fix."""
        return self._run(cache.cache_report)

    def screens(self, by: Names = screens.DEFAULT_GROUPS) -> screens.Screens:
        """What images cost."""
        return self._run(screens.screens, _dimensions(by))

    def tasks(self, by: Names = "model") -> tasks.Tasks:
        """What a completed task costs, failed attempts included."""
        return self._run(tasks.tasks, _dimensions(by))

    def whatif(self, policy: Policy | Mapping[str, Any]) -> whatif.WhatIf:
        """The same work, replayed under a policy."""
        return self._run(whatif.whatif, policy if isinstance(policy, Policy) else Policy.of(policy))

    def advise(self) -> AdviceReport:
        """What to change, ranked by what it would have saved over all the selected calls."""
        return self._run(ranking.advise, in_force_for(self._inputs))

    def close(self) -> None:
        """Frees what was read from paths. A `with` block does so too."""
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _scope(self) -> Scope:
        return self._inputs.scope(scope_of(load_settings(), filters=self._filters, **self._period))

    @contextmanager
    def _opened(self) -> Iterator[Store]:
        with in_one_process(), nullcontext(self._store) if self._store else self._inputs.store() as store:
            yield store

    def _run(self, result_of: Callable[..., T], *arguments: object) -> T:
        scope = self._scope()
        if scope.selection.filtered.of_blocks and result_of is not profile.profile:
            raise UsageError(f"only a profile can be filtered by {min(scope.selection.filtered.of_blocks)}")
        with self._opened() as store:
            result = result_of(store, scope, *arguments)
        scope.prices.catalog.save()
        return result


def _dimensions(by: Names) -> tuple[str, ...]:
    return tuple(name.strip() for name in (by.split(",") if isinstance(by, str) else by))
