"""What the plugin did: its direct saving, and its sessions against those that it left untouched."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import exp
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.clients.plugin.installation import Installation
from turnmeter.clients.plugin.records import Action, Event, Group, SessionRecord, session_records
from turnmeter.clients.plugin.savings import direct_saving
from turnmeter.model.cost import Money, dollars
from turnmeter.model.thread import Flag, Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.tasks.bootstrap import FEWEST_UNITS, Ratio, margins

_WIDEST_MARGIN: Final = 100  # as a logarithm; beyond it the interval says nothing


class Activity(Struct):
    action: str
    times: int
    tokens: int


class Side(Struct):
    """The sessions of one group. With any unpriced token there is no cost, lest it pass for a saving."""

    sessions: int
    prompts: int
    calls: int
    cost_usd: float | None
    cost_per_prompt_usd: float | None
    calls_per_prompt: float | None


class Difference(Struct):
    """With the plugin against without, as a share: -0.3 is 30% less. The interval is of 95%."""

    change: float
    interval: tuple[float, float] | None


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
    policy: dict[str, Any] | None = None  # as a policy file has it
    holdout: float | None = None
    problems: list[str] = []
    results: Results | None = None  # Codex has none, since its settings hold for every session


class PluginStatus(Struct):
    agents: list[AgentStatus]


class _Session(Struct):
    cost: Money = 0
    saving: Money = 0
    calls: int = 0
    prompts: int = 0
    unpriced_tokens: int = 0


def results_of(store: Store, scope: Scope, installation: Installation) -> Results:
    records = {record.session: record for record in session_records()}
    events = {name: record.events() for name, record in records.items()}
    sessions: defaultdict[str, _Session] = defaultdict(_Session)
    first = min((record.opening.time for record in records.values()), default=installation.installed_at)
    selection = replace(scope.selection, since=first).where(agent="claude-code")
    for thread in store.threads(selection, blocks=False):
        if record := records.get(thread.session):
            own = Scope(replace(selection, since=record.opening.time), scope.prices)
            _add(sessions[thread.session], thread, events[thread.session], own)

    def compared(group: Group) -> list[_Session]:
        return [x for name, x in sessions.items() if _is_compared(records[name], group, installation)]

    treated, untouched = compared(Group.TREATED), compared(Group.UNTOUCHED)
    worked = [
        x for name, x in sessions.items() if records[name].opening.group in (Group.TREATED, Group.JOINED)
    ]
    is_priced = not any(x.unpriced_tokens for x in (*treated, *untouched))
    cost = _difference(treated, untouched, lambda x: x.cost) if is_priced else None
    saving = sum(x.saving for x in worked)
    return Results(
        sessions=dict(Counter(record.opening.group.value for record in records.values())),
        activity=_activity([event for own in events.values() for event in own]),
        billed_usd=dollars(sum(x.cost for x in worked)),
        direct_saving_usd=dollars(saving),
        unpriced_tokens=sum(x.unpriced_tokens for x in worked),
        treated=_side(treated),
        untouched=_side(untouched),
        cost_per_prompt=cost,
        calls_per_prompt=_difference(treated, untouched, lambda x: x.calls),
        costs_more=saving < 0 or bool(cost and cost.interval and cost.interval[0] > 0),
    )


def _is_compared(record: SessionRecord, group: Group, installation: Installation) -> bool:
    """Under another holdout share the groups would cover different periods."""
    return record.opening.group is group and record.opening.holdout == installation.holdout


def _add(session: _Session, thread: Thread, events: list[Event], scope: Scope) -> None:
    calls = list(scope.selection.calls_of(thread))
    for call in calls:
        rates = scope.prices.of(call)
        session.cost += rates.cost(call)
        session.unpriced_tokens += rates.unpriced_tokens(call)
        session.calls += not call.flags & Flag.PART
        session.prompts += bool(call.flags & Flag.NEW_PROMPT)
    agent_id = thread.id.partition("/")[2]
    own = [event for event in events if event.agent_id == agent_id]
    session.saving += direct_saving([call for call in calls if call.is_step], own, scope.prices) if own else 0


def _activity(events: list[Event]) -> list[Activity]:
    sizes = {action: [x.tokens for x in events if x.action is action and x.tokens] for action in Action}
    return [Activity(action.value, len(tokens), sum(tokens)) for action, tokens in sizes.items()]


def _side(sessions: Sequence[_Session]) -> Side:
    prompts, calls = sum(x.prompts for x in sessions), sum(x.calls for x in sessions)
    cost = None if any(x.unpriced_tokens for x in sessions) else dollars(sum(x.cost for x in sessions))
    return Side(
        sessions=len(sessions),
        prompts=prompts,
        calls=calls,
        cost_usd=cost,
        cost_per_prompt_usd=cost / prompts if prompts and cost is not None else None,
        calls_per_prompt=calls / prompts if prompts else None,
    )


def _difference(
    treated: Sequence[_Session], untouched: Sequence[_Session], measure: Callable[[_Session], int]
) -> Difference | None:
    """In the measure for each prompt. Whole sessions are resampled, since they were the ones drawn."""
    new, old = ([float(measure(x)) for x in side] for side in (treated, untouched))
    new_prompts, old_prompts = ([float(x.prompts) for x in side] for side in (treated, untouched))
    if not all(map(sum, (new, old, new_prompts, old_prompts))):
        return None
    ratio = (sum(new) / sum(new_prompts)) / (sum(old) / sum(old_prompts))
    if min(len(new), len(old)) >= FEWEST_UNITS:
        reach = margins([Ratio([new], [new_prompts]), Ratio([old_prompts], [old])], seed=0)
        if max(reach) < _WIDEST_MARGIN:
            return Difference(ratio - 1, (ratio * exp(-reach.below) - 1, ratio * exp(reach.above) - 1))
    return Difference(ratio - 1, None)
