"""One session, call by call: how its context grew, and what happened between the calls."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

from msgspec.structs import replace

from turnmeter.engine.attribution import Attribution, attribute
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Flag, Kind, Thread
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.reports.profile import Profile
from turnmeter.reports.usage import grand_total
from turnmeter.rules.prices.lookup import QUARTER_HOUR

IDLE_SECONDS: Final = 300


def choose_session(store: Store, scope: Scope) -> str:
    """The one that the selection names, or else the latest."""
    last_active: dict[str, float] = {}
    for thread, tallies in store.tallies(scope.selection):
        for tally in tallies:
            if scope.selection.has(tally.time, tally.setup):
                last_active[thread.session] = max(last_active.get(thread.session, 0), tally.time or 0)
    named = scope.selection.named("session")
    if not last_active:
        raise TurnmeterError(f"no session starts with '{named[0]}'" if named else "there are no sessions")
    if named and named[0] in last_active:
        return named[0]
    if named and len(last_active) > 1:
        raise TurnmeterError(f"{len(last_active)} sessions start with '{named[0]}'; give more of the id")
    return _latest(store, scope, last_active)


def _latest(store: Store, scope: Scope, last_active: dict[str, float]) -> str:
    # A tally is dated by its first call, so those of the last quarter of an hour need a closer look.
    since = max(last_active.values()) - QUARTER_HOUR
    recent = tuple(name for name, time in last_active.items() if time > since)
    threads = store.threads(scope.selection.where(session=recent), blocks=False)
    calls = ((call, thread) for thread in threads for call in thread.calls if scope.selection.bills(call))
    return max((call.time or 0, thread.session) for call, thread in calls)[1]


def session_figures(store: Store, scope: Scope, session: str) -> dict[str, Any]:
    scope = replace(scope, selection=scope.selection.where(session=(session,)))
    threads = [thread for thread in store.threads(scope.selection) if thread.session == session]
    profile, drawn = Profile(("kind",)), []
    for thread in sorted(threads, key=lambda thread: (bool(thread.subagent), thread.started or 0)):
        attribution = attribute(thread, scope)
        profile.add_thread(thread, attribution)
        drawn.append(
            {
                "thread": thread.id,
                "subagent": thread.subagent,
                "cost_usd": dollars(sum(charge.cost for charge in attribution.charges)),
                "unpriced_tokens": sum(charge.unpriced_tokens for charge in attribution.charges),
                "calls": list(_steps(thread, attribution, scope)),
            }
        )
    figures = profile.figures()
    for block in figures["heaviest_blocks"]:
        block["session_share"] = block["cost_usd"] / (figures["total"]["cost_usd"] or 1)
    about = {"session": session, "agent": threads[0].agent, "project": threads[0].project}
    return about | figures | {"threads": drawn, "notes": grand_total(store, scope).notes()}


def _steps(thread: Thread, attribution: Attribution, scope: Scope) -> Iterator[dict[str, Any]]:
    """Each billed step, with its context split by kind."""
    compactions = [event.before_call for event in thread.compactions]
    previous, previous_index = None, -1
    for stretch in attribution.layout.stretches:
        kinds: Counter[Kind] = Counter()
        known = 0
        for index, count in stretch.steps:
            for slot, tokens in zip(stretch.slots[known:count], stretch.tokens[known:count], strict=True):
                kinds[attribution.layout.blocks[slot].kind] += tokens
            call, rates, known = thread.calls[index], attribution.rates[index], count
            if rates:
                yield {
                    "call": index,
                    "time": scope.selection.stamp(call.time),
                    "model": call.setup.model,
                    "context": call.prompt,
                    "input": call.input,
                    "cache_write": call.cache_write,
                    "cache_read": call.cache_read,
                    "output": call.output,
                    "cost_usd": None if rates.unpriced_tokens(call) else dollars(rates.cost(call)),
                    "gap_seconds": call.time - previous.time
                    if previous and call.time and previous.time
                    else None,
                    "new_prompt": bool(call.flags & Flag.NEW_PROMPT),
                    "compacted": any(previous_index < at <= index for at in compactions),
                    "kinds": {kind.value: tokens for kind, tokens in kinds.items() if tokens},
                }
            previous, previous_index = call, index
