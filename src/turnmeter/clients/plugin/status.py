"""What the plugin did: its direct saving, and its sessions against those that it left untouched."""

from collections import Counter, defaultdict

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.clients.plugin.installation import Installation
from turnmeter.clients.plugin.records import Action, Event, Group, session_records
from turnmeter.clients.plugin.savings import direct_saving
from turnmeter.engine.samples import sample_of_calls
from turnmeter.model.cost import dollars
from turnmeter.model.sample import Sample
from turnmeter.policy.settings import Written
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.per_prompt import Difference, Side, calls_difference, cost_difference, side_of


class Activity(Struct):
    action: str
    times: int
    tokens: int


class Results(Struct):
    sessions: dict[str, int]  # by group
    activity: list[Activity]
    billed_usd: float  # in the sessions that the plugin worked in
    direct_saving_usd: float
    unpriced_tokens: int  # these are in neither figure
    treated: Side
    untouched: Side
    cost_per_prompt: Difference | None
    calls_per_prompt: Difference | None
    costs_more: bool


class AgentStatus(Struct):
    agent: str
    installed: bool
    installed_at: str | None = None
    policy: Written | None = None
    holdout: float | None = None
    problems: list[str] = []
    results: Results | None = None  # Codex has none, since its settings hold for every session


class PluginStatus(Struct):
    agents: list[AgentStatus]


def results_of(store: Store, scope: Scope, installation: Installation) -> Results:
    records = list(session_records())
    openings = {record.session: record.opening for record in records}
    events = {record.session: record.events() for record in records}
    first = min((opening.time for opening in openings.values()), default=installation.installed_at)
    selection = replace(scope.selection, since=first).where(agent="claude-code")
    samples = defaultdict[str, list[Sample]](list)
    saving = 0
    for thread in store.threads(selection, blocks=False):
        if opening := openings.get(thread.session):
            calls = [call for call in selection.calls_of(thread) if (call.time or 0) >= opening.time]
            samples[thread.session].append(sample_of_calls(calls, scope.prices))
            agent_id = thread.id.partition("/")[2]
            own_events = [event for event in events[thread.session] if event.agent_id == agent_id]
            saving += direct_saving(calls, own_events, scope.prices)
    sessions = [(openings[session], Sample.sum(parts)) for session, parts in samples.items()]
    worked = Sample.sum([x for opening, x in sessions if opening.group in (Group.TREATED, Group.JOINED)])
    # Under another holdout share, the two groups would cover different periods.
    drawn = [(opening.group, x) for opening, x in sessions if opening.holdout == installation.holdout]
    treated = [x for group, x in drawn if group is Group.TREATED]
    untouched = [x for group, x in drawn if group is Group.UNTOUCHED]
    cost = cost_difference(untouched, treated)
    return Results(
        sessions=dict(Counter(opening.group.value for opening in openings.values())),
        activity=_activity([event for own in events.values() for event in own]),
        billed_usd=dollars(worked.cost.amount),
        direct_saving_usd=dollars(saving),
        unpriced_tokens=worked.cost.unpriced_tokens,
        treated=side_of(treated),
        untouched=side_of(untouched),
        cost_per_prompt=cost,
        calls_per_prompt=calls_difference(untouched, treated),
        costs_more=saving < 0 or bool(cost and cost.interval and cost.interval[0] > 0),
    )


def _activity(events: list[Event]) -> list[Activity]:
    sizes = {action: [x.tokens for x in events if x.action is action and x.tokens] for action in Action}
    return [Activity(action.value, len(tokens), sum(tokens)) for action, tokens in sizes.items()]
