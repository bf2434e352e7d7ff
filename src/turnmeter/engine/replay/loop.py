"""The replay loop. Rewrites change the work before it runs; hooks act on the context before each call."""

from collections.abc import Callable
from functools import lru_cache
from math import inf
from typing import Final, TypeAlias

from msgspec.structs import replace

from turnmeter.engine.replay import compacting, delegating, images, results, switching, tools, trimming
from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.client import ClientEdits
from turnmeter.engine.replay.context import Context, StepHook
from turnmeter.engine.replay.script import ALONE, Script, Step
from turnmeter.policy.keep_alive import next_renewal
from turnmeter.policy.settings import Policy
from turnmeter.rules.prices.lookup import Prices

Rewrite: TypeAlias = Callable[[Script, Policy, Prices, Assumptions], Script]

# By the setting that turns each on, in the order in which they apply.
REWRITES: Final[dict[str, Rewrite]] = {
    "switch_to": switching.switch_model,
    "remove_tools": tools.remove_tools,
    "defer_tools": tools.defer_tools,
    "shorten_listings": tools.shorten_listings,
    "frame": images.resize_images,
    "detail": images.resize_images,
    "zoom": images.add_zooms,
    "cap_results": results.cap_results,
    "programmatic": delegating.call_from_code,
    "delegate_reading": delegating.delegate_reading,
}
HOOKS: Final[dict[str, Callable[[Context], StepHook]]] = {
    "tool_output_limit": results.limit_tool_output,
    "shorten_results": results.shorten_results,
    "keep_images": images.prune_images,
    "clear_at": results.clear_results,
    "restart_after": compacting.restart,
    "restart_every": compacting.restart,
    "trim": trimming.trim,
    "compact_at": compacting.compact,
    "switch_to": compacting.compact,
    "frame": images.mind_limits,
}
_FROM_COUNTS_ALONE: Final = {"ttl", "keep_alive", "compact_at", "restart_after", "restart_every"}


def needs_blocks(policy: Policy) -> bool:
    return not _FROM_COUNTS_ALONE.issuperset(policy.changed())


@lru_cache(maxsize=1024)
def rewriting_part(policy: Policy) -> Policy:
    """The policy without the commonest settings that no rewrite reads."""
    return policy.without("ttl", "keep_alive", "compact_at", "trim", "shorten_results", "tool_output_limit")


def run(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Bill:
    return play(Context(rewritten(script, policy, prices, assumed), policy, prices, assumed))


def rewritten(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    changed = policy.changed()
    for rewrite in dict.fromkeys(rewrite for name, rewrite in REWRITES.items() if name in changed):
        script = rewrite(script, policy, prices, assumed)
    return script


def play(context: Context, *observers: StepHook) -> Bill:
    """Runs the context's script. `observers` see each step after the policy has acted on it."""
    script, policy = context.script, context.policy
    changed = policy.changed()
    makers = dict.fromkeys(make for name, make in HOOKS.items() if name in changed)
    hooks = [*(make(context) for make in makers), *observers]
    tracks_items = needs_blocks(policy) and bool(hooks)
    client = ClientEdits(context, tracks_items)
    for step in script.steps:
        if step.detour:
            errand = replace(script, steps=list(step.detour), is_main=False, neighbours=ALONE)
            context.bill.add(play(Context(errand, policy, context.prices, context.assumed), *observers))
        if policy.keep_alive:
            _keep_warm(context, until=step.time)
        step = client.apply(step)
        for hook in hooks:
            hook(step)
        context.answer(client.with_its_miss(step) if step.dropped else step)
    if policy.keep_alive and script.is_main:  # nothing says that the user is not coming back
        _keep_warm(context, until=inf)
    return context.bill


def _keep_warm(context: Context, until: float) -> None:
    last = context.last
    if last is None or not _can_renew(context, last):
        return
    lifetime = context.cache.lifetime(last)
    time = next_renewal(last.time, last.time, lifetime, context.policy)
    while time is not None and time < until:
        context.send(last, output=0, as_observed=False, time=time)
        context.bill.keep_alive_calls += last.pricing.is_billed
        time = next_renewal(last.time, time, lifetime, context.policy)


def _can_renew(context: Context, step: Step) -> bool:
    is_cached = context.cache.mode(step) != "none"
    return is_cached and step.pricing.is_dated and step.caching.rules.renews_without_output
