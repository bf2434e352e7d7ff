"""What an agent that is not built yet would cost: a replay of a made-up thread."""

from collections.abc import Iterator
from functools import cache
from typing import Final

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from turnmeter.engine.replay.assumptions import Assumptions, Stated
from turnmeter.engine.replay.bill import Bill
from turnmeter.engine.replay.compatibility import check_compatibility
from turnmeter.engine.replay.context import Context
from turnmeter.engine.replay.explaining import assumptions_of
from turnmeter.engine.replay.images import limit_checker
from turnmeter.engine.replay.loop import play, rewritten, run
from turnmeter.engine.replay.script import Script, Step
from turnmeter.engine.replay.sketch import Sketch, script_of
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.policy.settings import Policy, Written, flag_of
from turnmeter.reports.results import Row
from turnmeter.reports.whatif import Sweep
from turnmeter.rules.caching.model import hits_to_repay
from turnmeter.rules.prices.lookup import Prices

MAX_STEPS: Final = 100_000
# Settings about the cache, which a sketch may have no occasion for, are not held to changing its bill.
_CHANGES_THE_WORK: Final = (
    *("compact_at", "restart_after", "restart_every", "clear_at", "cap_results", "delegate_reading"),
    *("defer_tools", "remove_tools", "programmatic", "frame", "detail", "zoom", "keep_images"),
    *("shorten_listings", "shorten_results", "tool_output_limit", "trim"),
)


class SweptCost(Struct):
    cost: float | None  # None where the provider would refuse the images


class Estimate(Struct, kw_only=True):
    """Costs are in the currency of the prices."""

    policy: Written
    input_tokens: int
    output_tokens: int
    cost: float
    input_cost: float
    output_cost: float
    calls: int
    input: int
    cache_write: int
    cache_read: int
    compactions: int
    linear_tokens: int
    quadratic_tokens: int
    break_even_hits: int | None
    cost_by_cache: dict[str, float]
    assumptions: list[str]
    notes: list[str]
    sweep: list[Row[SweptCost]] | UnsetType = UNSET


class RefusedImages(TurnmeterError):
    """The provider would not accept one of the sketch's requests."""


def estimate(sketch: Sketch, policy: Policy, prices: Prices, sweep: Sweep | None = None) -> Estimate:
    """A sweep shows which of its values the provider would accept, and so is never refused for images."""
    result = _estimate(sketch, policy, prices, may_refuse=sweep is None)
    if sweep:
        result.sweep = [
            Row({sweep.setting: each.shown(sweep.setting)}, _swept_cost(sketch, each, prices))
            for each in sweep.policies
        ]
    return result


def _swept_cost(sketch: Sketch, policy: Policy, prices: Prices) -> SweptCost:
    try:
        return SweptCost(_estimate(sketch, policy, prices, may_refuse=True).cost)
    except RefusedImages:
        return SweptCost(None)


def _estimate(sketch: Sketch, policy: Policy, prices: Prices, may_refuse: bool) -> Estimate:
    rates = prices.rates(sketch.setup)
    if rates.missing:
        raise TurnmeterError(f"'{sketch.setup.model}' is unpriced; give --input-price and --output-price.")
    if sketch.tools > sketch.prefix:
        raise TurnmeterError("--tools is part of --prefix, and cannot be larger.")
    is_chat = bool(policy.restart_after or policy.restart_every)
    script = script_of(sketch, prices, is_chat, reads=bool(policy.delegate_reading))
    rules = script.steps[0].caching.rules
    notes = list(
        check_compatibility(policy, {sketch.setup: None}, prices, None if sketch.setup.model else rules)
    )
    policy = replace(policy, cache=policy.cache or "all")
    if refusal := _image_refusal(sketch, script, policy, prices):
        if may_refuse:
            raise RefusedImages(refusal)
        notes.append(refusal)

    @cache
    def bill_of(policy: Policy) -> Bill:
        return run(script, policy, prices, Assumptions())

    bill = bill_of(policy)
    for name in _CHANGES_THE_WORK:
        if name in policy.changed() and bill_of(policy.without(name)) == bill:
            notes.append(f"{flag_of(name)} changes nothing in this work.")
    linear = sketch.steps * script.steps[0].growth
    sent = sum(step.growth * (sketch.steps - number) for number, step in enumerate(script.steps))
    uncached = policy.without("ttl", "keep_alive", "stable_prefix")
    write_rate = rates.long_write if policy.ttl and policy.ttl > rules.lifetime else rates.cache_write
    return Estimate(
        policy=policy.written(),
        input_tokens=bill.input + bill.cache_write + bill.cache_read,
        output_tokens=bill.output,
        cost=dollars(bill.cost),
        input_cost=dollars(bill.cost - bill.output_cost),
        output_cost=dollars(bill.output_cost),
        calls=bill.calls,
        input=bill.input,
        cache_write=bill.cache_write,
        cache_read=bill.cache_read,
        compactions=bill.compactions,
        linear_tokens=linear,
        quadratic_tokens=sent - linear,
        break_even_hits=hits_to_repay(write_rate, rates.cache_read, rates.input),
        cost_by_cache={
            mode: dollars(bill_of(replace(uncached if mode == "none" else policy, cache=mode)).cost)
            for mode in ("none", "prefix", "all")
        },
        assumptions=list(assumptions_of(policy, {}, Stated())),
        notes=[*_size_notes(script, policy, rates.window), *notes],
    )


def _image_refusal(sketch: Sketch, script: Script, policy: Policy, prices: Prices) -> str:
    """Why the provider would refuse a request for its images; empty if it accepts them all."""
    if not sketch.image:
        return ""
    if sketch.separate:  # each request holds one image
        script = replace(script, steps=script.steps[:1])
    context = Context(rewritten(script, policy, prices, Assumptions()), policy, prices, Assumptions())
    broken_limits = limit_checker(context)

    def refuse(step: Step) -> None:
        for reason in broken_limits(step):
            raise RefusedImages(
                f"The provider would refuse call {context.calls + 1:,}, for {reason}. "
                "Shrink the images with --frame, or drop old ones with --keep-images."
            )

    try:
        play(context, refuse)
    except RefusedImages as refusal:
        return str(refusal)
    return ""


def _size_notes(script: Script, policy: Policy, window: int) -> Iterator[str]:
    minimum = script.steps[0].caching.rules.minimum
    if policy.cache == "prefix" and 0 < script.prefix < minimum:
        yield f"The prefix is below this model's minimum of {minimum:,} tokens, so nothing is cached."
    peak = sum(step.growth for step in script.steps)
    is_bounded = policy.compact_at or policy.clear_at or policy.trim or policy.keep_images is not None
    if 0 < window < peak and not is_bounded:
        yield f"The context would reach {peak:,} tokens, beyond the window of {window:,}."
