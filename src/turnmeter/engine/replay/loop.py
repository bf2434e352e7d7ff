"""The replay loop. Rewrites change the work before it runs; keepers act on the context before each call."""

from collections.abc import Callable, Iterator
from typing import Final, TypeAlias

from msgspec.structs import replace

from turnmeter.engine.replay import clearing, compacting, delegating, pictures, switching, tools
from turnmeter.engine.replay.context import Assumptions, Bill, Context
from turnmeter.engine.replay.script import Neighbours, Recording, Script, Step
from turnmeter.model.thread import Kind
from turnmeter.policy.settings import AS_RAN, OPTIONS, Policy
from turnmeter.rules.prices.lookup import Prices

Rewrite: TypeAlias = Callable[[Script, Policy, Prices, Assumptions], Script]
StepHook: TypeAlias = Callable[[Context], Callable[[Step], None]]

# By the setting that turns each on, in the order in which they apply.
REWRITES: Final[dict[str, Rewrite]] = {
    "switch_to": switching.switch_model,
    "remove_tools": tools.remove_tools,
    "defer_tools": tools.defer_tools,
    "frame": pictures.resize_images,
    "detail": pictures.resize_images,
    "zoom": pictures.add_zooms,
    "cap_results": clearing.cap_results,
    "programmatic": delegating.call_from_code,
    "delegate_reading": delegating.delegate_reading,
}
KEEPERS: Final[dict[str, StepHook]] = {
    "keep_images": pictures.prune_images,
    "clear_at": clearing.clear_results,
    "restart_after": compacting.restart,
    "restart_every": compacting.restart,
    "compact_at": compacting.compact,
    "switch_to": compacting.compact,
    "frame": pictures.mind_limits,
}
_FROM_COUNTS_ALONE: Final = {"ttl", "keep_alive", "compact_at", "restart_after", "restart_every"}
PING_MARGIN: Final = 30  # seconds before expiry


def settings_of(policy: Policy) -> list[str]:
    return [name for name in OPTIONS if getattr(policy, name) != getattr(AS_RAN, name)]


def needs_blocks(policy: Policy) -> bool:
    return not _FROM_COUNTS_ALONE.issuperset(settings_of(policy))


def replay(recording: Recording, policy: Policy, prices: Prices, assumed: Assumptions) -> Bill:
    bill = run(recording.script, policy, prices, assumed)
    bill.cost += recording.fixed
    return bill


def run(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Bill:
    settings, bill = settings_of(policy), Bill()
    for rewrite in dict.fromkeys(rewrite for name, rewrite in REWRITES.items() if name in settings):
        script = rewrite(script, policy, prices, assumed)
    keepers = list(dict.fromkeys(keeper for name, keeper in KEEPERS.items() if name in settings))
    _run(Context(script, policy, prices, assumed, bill), keepers)
    return bill


def _run(context: Context, keepers: list[StepHook]) -> None:
    script, policy, actions = context.script, context.policy, [keeper(context) for keeper in keepers]
    for step in script.steps:
        if step.detour:
            errand = replace(script, steps=list(step.detour), is_main=False, neighbours=Neighbours())
            _run(Context(errand, policy, context.prices, context.assumed, context.bill), keepers)
        if policy.keep_alive and context.last:
            _keep_warm(context, context.last, step.time)
        if step.growth < 0 or step.dropped or step.compacted:
            step = _shorten(context, step, is_tracked=bool(actions))
        else:
            context.size += step.growth
        if actions:
            if step.pieces:
                context.track(step.pieces)
            for act in actions:
                act(step)
            if (
                step.dropped
                and context.intact is not None
                and policy.prune_every == 1
                and not policy.clear_at
            ):
                step = replace(
                    step, read_at_most=step.read
                )  # the client trimmed just so, and missed as it did
        context.send(step, step.output)
        context.bill.cost += step.fee * step.billed
        context.last = step
    if policy.keep_alive and context.last and script.is_main:  # nothing says that the user is not coming back
        _keep_warm(context, context.last, float("inf"))


def _keep_warm(context: Context, last: Step, until: float) -> None:
    if last.dated and last.rules.renews_without_output and context.caching(last) != "none":
        for time in _ping_times(last.time, until, context.lifetime(last), context.policy.keep_alive or 0):
            context.send(last, output=0, as_observed=False, time=time)
            context.bill.keep_alive_calls += last.billed


def _ping_times(since: float, until: float, lifetime: int, keep_alive: int) -> Iterator[float]:
    time = since
    while time + lifetime - PING_MARGIN < until and time + lifetime < since + keep_alive:
        time += lifetime - PING_MARGIN
        yield time


def _shorten(context: Context, step: Step, is_tracked: bool) -> Step:
    """The client took something out. Where the policy does that job now, the client's own edit is undone."""
    policy, script = context.policy, context.script
    if step.compacted:
        was_shortened, context.shortened = context.shortened, False
        if was_shortened and policy.compact_at:
            return replace(step, compacted=False, read_at_most=None, warm=0)
        context.size = max(1, step.prompt - script.steps[0].prompt + script.steps[0].growth)
        context.intact = 0
        context.pieces.clear()
        return step
    managed = (Kind.IMAGE,) * (policy.keep_images is not None) + (Kind.TOOL_RESULT,) * bool(policy.clear_at)
    growth = step.growth + sum(piece.tokens for piece in step.dropped)
    for piece in step.dropped:
        if piece.block.kind not in managed:
            gone = context.pieces.pop(piece.slot, None) if is_tracked else piece
            context.size -= gone.tokens if gone else 0
    if growth < 0:  # of a history that may be shorter here
        growth = round(growth * min(1, context.size / (step.prompt - step.growth)))
    context.size = max(1, context.size + growth)
    if step.dropped and all(piece.block.kind in managed for piece in step.dropped):
        return replace(step, read_at_most=None, read_short_by=0, broke="")
    return step
