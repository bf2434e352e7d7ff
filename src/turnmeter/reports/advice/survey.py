"""What each agent's history shows: its sessions, what it was offered and used, and what it wasted."""

from collections import Counter
from collections.abc import Iterable
from typing import Final, NamedTuple

from msgspec import Struct, field

from turnmeter.engine.attribution import Charge, attribute
from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Kind, Setup, Thread, Trait
from turnmeter.policy.lean_start import entry_name
from turnmeter.providers.targets import server_of
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.advice.waste import Waste, waste_in

LITTLE_HISTORY_CALLS: Final = 200
_SKILL_FILE: Final = "/SKILL.md"


class Offer(NamedTuple):
    """Something that the model is told of at every call, in one project."""

    project: str
    name: str  # Skill(name), Agent(name), mcp__server, or a tool's own


class Survey(Struct):
    """One agent's. The surveys of any two sets of threads add up."""

    calls: Counter[str] = field(default_factory=Counter)  # by session
    costs: Counter[str] = field(default_factory=Counter)  # by session
    setups: Counter[Setup] = field(default_factory=Counter)  # with their costs
    projects: set[str] = set()
    offer_costs: Counter[Offer] = field(default_factory=Counter)
    offer_calls: Counter[Offer] = field(default_factory=Counter)
    offer_times: dict[Offer, float] = {}  # when the latest main thread with each began
    used: set[Offer] = set()
    waste_costs: Counter[Waste] = field(default_factory=Counter)
    waste_times: Counter[Waste] = field(default_factory=Counter)
    peak: int = 0
    window: int = 0
    has_images: bool = False

    @property
    def bill(self) -> Money:
        return self.costs.total()

    @property
    def costliest_setup(self) -> Setup:
        return self.setups.most_common(1)[0][0]

    def note_times(self, times: dict[Offer, float]) -> None:
        for offer, time in times.items():
            self.offer_times[offer] = max(time, self.offer_times.get(offer, time))

    def withdrawn(self) -> set[str]:
        """The names that a later session of the same project was no longer offered."""
        in_order = sorted(self.offer_times.items(), key=lambda entry: entry[1])
        project_times = {offer.project: time for offer, time in in_order}
        latest = {offer.name: (offer.project, time) for offer, time in in_order}
        return {name for name, (project, time) in latest.items() if time < project_times[project]}

    def merge(self, other: "Survey") -> None:
        self.calls.update(other.calls)
        self.costs.update(other.costs)
        self.setups.update(other.setups)
        self.projects |= other.projects
        self.offer_costs.update(other.offer_costs)
        self.offer_calls.update(other.offer_calls)
        self.note_times(other.offer_times)
        self.used |= other.used
        self.waste_costs.update(other.waste_costs)
        self.waste_times.update(other.waste_times)
        self.peak = max(self.peak, other.peak)
        self.window = max(self.window, other.window)
        self.has_images |= other.has_images


def surveys_of(store: Store, scope: Scope) -> dict[str, Survey]:
    """By agent, in the order of their names."""
    surveys: dict[str, Survey] = {}
    for part in store.analyse(_survey_threads, scope):
        for agent, survey in part.items():
            surveys.setdefault(agent, Survey()).merge(survey)
    return dict(sorted(surveys.items()))


def _survey_threads(scope: Scope, threads: Iterable[Thread]) -> dict[str, Survey]:
    surveys: dict[str, Survey] = {}
    for thread in threads:
        if any(map(scope.selection.bills, thread.calls)):
            _add_thread(surveys.setdefault(thread.agent, Survey()), thread, scope)
    return surveys


def _add_thread(survey: Survey, thread: Thread, scope: Scope) -> None:
    attribution = attribute(thread, scope)
    costs = [
        rates.cost(call) if rates else 0 for call, rates in zip(thread.calls, attribution.rates, strict=True)
    ]
    for call, rates, cost in zip(thread.calls, attribution.rates, costs, strict=True):
        if rates:
            survey.calls[thread.session] += 1
            survey.setups[call.setup] += cost
            survey.peak = max(survey.peak, call.prompt)
            survey.window = max(survey.window, call.setup.window or rates.window)
    survey.costs[thread.session] += sum(costs)
    survey.projects.add(thread.project)
    survey.has_images = survey.has_images or any(block.image for block in thread.blocks)
    _add_offers(survey, thread, attribution.charges)
    survey.used |= {Offer(thread.project, name) for name in _used_in(thread)}
    for waste, cost in waste_in(thread, scope, attribution.charges, costs):
        survey.waste_costs[waste] += cost
        survey.waste_times[waste] += 1


def _add_offers(survey: Survey, thread: Thread, charges: list[Charge]) -> None:
    calls: dict[Offer, int] = {}  # a server has many blocks in each call
    kinds = Kind.INSTRUCTIONS, Kind.TOOL_DEFINITION
    for charge in charges:
        block = charge.block
        if block.kind in kinds and block.size and charge.calls and (name := _offered_by(block)):
            offer = Offer(thread.project, name)
            survey.offer_costs[offer] += charge.cost
            calls[offer] = max(calls.get(offer, 0), charge.calls)
    survey.offer_calls.update(calls)
    if not thread.subagent:
        survey.note_times(dict.fromkeys(calls, thread.started or 0))


def _offered_by(block: Block) -> str:
    if block.kind is Kind.TOOL_DEFINITION or server_of(block.tool):
        return _tool_name(block.tool)
    return entry_name(block)


def _tool_name(tool: str) -> str:
    return f"mcp__{server}" if (server := server_of(tool)) else tool


def _used_in(thread: Thread) -> set[str]:
    used = {f"Skill({skill})" for skill in {call.skill for call in thread.calls} if skill}
    used.update(map(_tool_name, thread.called_tools()))
    if thread.subagent:
        used.add(f"Agent({thread.subagent})")
    acting = (
        x for x in thread.blocks if x.tool_call_id or (x.tool == "Skill" and not x.traits & Trait.LISTED)
    )
    for tool, target, other_files in {(block.tool, block.target, block.other_files) for block in acting}:
        if tool in ("Skill", "Agent", "Task"):
            used.add(f"{'Skill' if tool == 'Skill' else 'Agent'}({target})")
        for path in (target, *other_files):  # Codex loads a skill by reading its file
            if (path := path.replace("\\", "/")).endswith(_SKILL_FILE):
                used.add(f"Skill({path.removesuffix(_SKILL_FILE).rpartition('/')[2]})")
    return used
