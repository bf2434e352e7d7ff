"""Chooses and prices one agent's advice."""

from collections.abc import Iterator
from typing import Final

from turnmeter.engine.cache.fixes import CODING_AGENTS
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.coding_agents import setting_options, update_options
from turnmeter.reports.advice.options import InForce, Loses, Option
from turnmeter.reports.advice.own_code import OwnCode
from turnmeter.reports.advice.plugin import installed_option, with_plugin
from turnmeter.reports.advice.savings import PRICED_CALLS, SEARCHED_CALLS, Pricer, Stack, sample_of
from turnmeter.reports.advice.search import LEAST_SHARES, Priced, Search
from turnmeter.reports.advice.survey import Survey
from turnmeter.reports.advice.unused import unused_options
from turnmeter.rules.caching.table import cache_rules

_SIZES_BESIDE_TRIMS: Final = 2  # a trimmed context seldom reaches the larger compaction sizes


class Adviser:
    def __init__(
        self, store: Store, scope: Scope, agent: str, survey: Survey, whole: Survey, in_force: InForce
    ) -> None:
        """The scope holds this agent alone. `whole` is its survey without the filters."""
        self._agent = agent
        self._survey = survey
        self._search = self._pricing = Search(
            Pricer(store, scope, sample_of(survey, PRICED_CALLS)), survey.bill
        )
        if survey.calls.total() > SEARCHED_CALLS:
            self._search = Search(Pricer(store, scope, sample_of(survey, SEARCHED_CALLS)), survey.bill)
        candidates = list(_candidates(agent, scope, survey, whole, in_force))
        self._base = _held(agent, candidates, in_force)  # all else is priced on top of these
        self._closed = {option.family for option in self._base if option.loses != "nothing"}
        self._open = [x for x in candidates if x.family not in self._closed and x not in self._base]

    def advice(self) -> list[Priced]:
        search, base = self._search, self._base
        lossless = self._losing("nothing")
        chosen = search.lossless(base, [option for option in lossless if not option.is_removal])
        chosen += self._removals()
        chosen += search.best_of_families(base + chosen, self._losing("recoverable"))
        if self._agent == "claude-code" and "plugin" not in self._closed:
            lifetimes = [option for option in lossless if "ttl" in option.policy]
            chosen = with_plugin(search, self._survey, base, chosen, lifetimes)
        lossy = self._losing("context")
        if any(option.policy.get("trim") for option in base + chosen):
            del lossy[_SIZES_BESIDE_TRIMS:]
        return self._pricing.priced(base, chosen + search.best_of_families(base + chosen, lossy))

    def alternatives(self, advice: list[Priced]) -> list[Priced]:
        """What is left for someone who does not want the plugin, on top of the lifetimes that are advised."""
        if not any(entry.option.kind == "plugin" for entry in advice):
            return []
        lifetimes = (option for option, *_ in advice if option.loses == "nothing" and not option.is_removal)
        base = (*self._base, *lifetimes)
        return self._pricing.priced(base, self._search.best_of_families(base, self._losing("context")))

    def _removals(self) -> Stack:
        """The survey has chosen these. With the weak ones gone early, pricing reuses the search's replays."""
        removals = tuple(option for option in self._losing("nothing") if option.is_removal)
        if self._search is not self._pricing:  # a sample may lack the sessions in which one pays
            return removals
        return tuple(entry.option for entry in self._pricing.priced(self._base, removals))

    def _losing(self, loses: Loses) -> list[Option]:
        return [option for option in self._open if option.loses == loses]


def _held(agent: str, candidates: list[Option], in_force: InForce) -> Stack:
    held = tuple(filter(in_force.holds, candidates))
    if agent in in_force.plugins and not any(option.loses == "recoverable" for option in held):
        held += (installed_option(agent, in_force.plugins[agent]),)
    return held


def _candidates(
    agent: str, scope: Scope, survey: Survey, whole: Survey, in_force: InForce
) -> Iterator[Option]:
    setup = scope.prices.aliased(survey.costliest_setup)
    rules = cache_rules(setup)
    if agent not in CODING_AGENTS:
        yield from OwnCode(agent, survey, setup.model, rules).options()
        return
    is_one_project = bool(scope.selection.named("project")) and len(survey.projects) == 1
    yield from setting_options(agent, survey, rules, min(survey.projects) if is_one_project else "")
    yield from update_options(agent, survey)
    yield from unused_options(agent, survey, whole, in_force, LEAST_SHARES["nothing"] * survey.bill)
