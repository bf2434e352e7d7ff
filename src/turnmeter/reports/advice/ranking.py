"""A short ranked list of changes, each priced on top of those above it, and what else is worth knowing."""

from collections.abc import Iterator
from typing import Final

from msgspec.structs import replace

from turnmeter.engine.cache.fixes import CODING_AGENTS
from turnmeter.model.cost import Money, dollars
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.choosing import Adviser
from turnmeter.reports.advice.findings import findings_of
from turnmeter.reports.advice.options import NOTHING_IN_FORCE, InForce, Option, policy_of
from turnmeter.reports.advice.results import Advice, AdviceReport, PlainSetting
from turnmeter.reports.advice.savings import PRICED_CALLS, Saving, sample_of
from turnmeter.reports.advice.search import LEAST_SHARES, Priced
from turnmeter.reports.advice.survey import LITTLE_HISTORY_CALLS, Survey, surveys_of
from turnmeter.reports.bill import bill
from turnmeter.reports.results import MinorNote
from turnmeter.reports.whatif import CAVEAT
from turnmeter.rules.units import name_tokens

_POOR_HIT_RATE: Final = 0.5
_QUOTA: Final = MinorNote("Savings are simulated at list prices, and are no promise about a plan's quota.")


def advise(store: Store, scope: Scope, in_force: InForce = NOTHING_IN_FORCE) -> AdviceReport:
    billed = bill(store, scope)
    total = billed.total
    surveys = {agent: survey for agent, survey in surveys_of(store, scope).items() if survey.bill}
    unfiltered = _whole_surveys(store, scope) or surveys
    entries: list[Priced] = []
    alternatives: list[Priced] = []
    for agent, survey in surveys.items():
        own = scope if len(surveys) == 1 else replace(scope, selection=scope.selection.where(agent=agent))
        adviser = Adviser(store, own, agent, survey, unfiltered[agent], in_force)
        entries += (advice := adviser.advice())
        alternatives += adviser.alternatives(advice)
    entries.sort(key=lambda entry: list(LEAST_SHARES).index(entry.option.loses))
    options = [entry.option for entry in entries]
    advised = {line for option in options for line in option.how}
    findings = [
        finding
        for agent, survey in surveys.items()
        for finding in findings_of(agent, survey, total.cost.amount, scope.prices, advised)
    ]
    saved, ends = _total(entries)
    since = scope.selection.stamp(scope.selection.since)
    notes = [*_sampling_notes(surveys), _QUOTA, CAVEAT, *billed.notes]
    if not entries and total.usage.cache_write and (total.usage.hit_rate or 0) < _POOR_HIT_RATE:
        notes.insert(0, "Little is read from the cache; `turnmeter cache` says why.")
    return AdviceReport(
        since=since and since[:10],
        billed_usd=dollars(total.cost.amount),
        saving_usd=dollars(saved),
        range_usd=(dollars(min(ends)), dollars(max(ends))),
        unpriced_tokens=total.cost.unpriced_tokens,
        advice=_rows(entries, surveys, total.cost.amount),
        alternatives=_rows(alternatives, surveys, total.cost.amount),
        findings=sorted(findings, key=lambda finding: -finding.cost_usd),
        rules_of_thumb=list(_rules_of_thumb(surveys, options)),
        policies={
            option.agent: policy_of(x for x in _general(options) if x.agent == option.agent).written()
            for option in _general(options)
        },
        notes=notes,
    )


def _whole_surveys(store: Store, scope: Scope) -> dict[str, Survey] | None:
    """Of the same period without the filters, if there are any. What they hide may use a tool."""
    selection = scope.selection
    filters = {name: () for name in selection.filters if name not in ("agent", "user")}
    return surveys_of(store, replace(scope, selection=selection.where(**filters))) if filters else None


def _general(options: list[Option]) -> list[Option]:
    """Those that one policy for a whole agent can hold."""
    projects = {option.project for option in options}
    return [x for x in options if x.threads != "subagents" and (not x.project or len(projects) == 1)]


def _total(entries: list[Priced]) -> tuple[Money, list[Money]]:
    """The sum of the middles, and the sums that bound it."""
    total = Saving()
    for entry in entries:
        total.add(entry.saving)
    middle = sum(entry.middle for entry in entries)
    return middle, [middle, *total.range]


def _rows(entries: list[Priced], surveys: dict[str, Survey], billed: Money) -> list[Advice]:
    left = {agent: survey.bill for agent, survey in surveys.items()}  # once all the changes are made
    for entry in entries:
        left[entry.option.agent] -= entry.middle
    step_costs = {agent: left[agent] / survey.calls.total() for agent, survey in surveys.items()}
    return [_advice(entry, billed, step_costs[entry.option.agent]) for entry in entries]


def _advice(entry: Priced, billed: Money, cost_per_step: float) -> Advice:
    option, saving, middle = entry
    ends = middle, *saving.range
    usual = saving.usual
    is_lossless = option.loses == "nothing"
    return Advice(
        change=option.change,
        agent=option.agent,
        kind=option.kind,
        loses=option.loses,
        lossless=is_lossless,
        saving_usd=dollars(middle),
        range_usd=(dollars(min(ends)), dollars(max(ends))),
        saving_share=middle / billed,
        compactions=-usual.compactions,
        restarts=-usual.restarts,
        seconds_waited=-usual.seconds_waited or 0,
        tokens_lost=-usual.tokens_lost,
        trims=-usual.trims,
        tokens_set_aside=-usual.tokens_set_aside,
        fetches=-usual.fetches,
        extra_steps_to_erase=None if is_lossless or cost_per_step <= 0 else round(middle / cost_per_step),
        policy=policy_of([option]).written(),
        threads=option.threads,
        project=option.project or None,
        how=list(option.how),
        settings=list(option.settings),
        setting=_plain_setting(option),
    )


def _plain_setting(option: Option) -> PlainSetting | None:
    if len(option.settings) != 1:
        return None
    (setting,) = option.settings
    if setting.is_item or len(setting.key) > 1 or isinstance(setting.value, dict):
        return None
    return PlainSetting(setting.key[0], setting.value)


def _sampling_notes(surveys: dict[str, Survey]) -> Iterator[str]:
    for agent, survey in surveys.items():
        if taken := sample_of(survey, PRICED_CALLS).sessions:
            sessions = f"{len(taken):,} of its {len(survey.calls):,} sessions"
            yield f"Savings in {agent} are scaled up from {sessions}."


def _rules_of_thumb(surveys: dict[str, Survey], chosen: list[Option]) -> Iterator[str]:
    if sum(survey.calls.total() for survey in surveys.values()) >= LITTLE_HISTORY_CALLS:
        return
    compacting = {option.agent for option in chosen if option.family == "compaction"}
    for agent in sorted(CODING_AGENTS & surveys.keys() - compacting):
        if third := round(surveys[agent].window // 3, -4):
            rule = f"compact at a third of the window, {name_tokens(third)}"
            yield f"Rule of thumb, as {agent} has too little history here: {rule}."
