"""What an agent that is not built yet would cost: a replay of a made-up thread."""

import time
from functools import cache
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from turnmeter.engine.replay.compatibility import assumptions_of, vet
from turnmeter.engine.replay.context import Assumptions, Bill, Stated
from turnmeter.engine.replay.loop import run
from turnmeter.engine.replay.script import Piece, Script, Step
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Block, Image, Kind, Setup
from turnmeter.policy.settings import Policy
from turnmeter.rules.caching.model import hits_to_repay
from turnmeter.rules.caching.table import CacheRules, cache_rules
from turnmeter.rules.images import image_tokens
from turnmeter.rules.prices.lookup import Prices

MAX_STEPS: Final = 100_000


class Sketch(NamedTuple):
    steps: int
    prefix: int = 0
    growth: int = 0  # all that a step adds to the history, its output included and its image aside
    output: int = 0
    gap: float = 0
    image: tuple[int, int] | None = None  # one with every call
    tools: int = 0  # the part of the prefix that is tool definitions
    prefix_changes: bool = False
    separate: bool = False  # each step is a question of its own, of `growth` tokens
    setup: Setup = Setup()


def script_of(sketch: Sketch, prices: Prices, is_chat: bool) -> Script:
    """In a chat, each step follows a prompt."""
    setup, now = sketch.setup, time.time()
    rules = cache_rules(prices.aliased(setup)) if setup.model else CacheRules()
    looking = Block(Kind.IMAGE, 0, tool="screenshot", image=Image(*sketch.image)) if sketch.image else None
    look = looking and looking.image and image_tokens(looking.image, setup, None, prices.image_rules)
    if looking and not look:
        raise TurnmeterError("--image needs a --model whose image rule is known.")
    rates, steps = prices.rates(setup), []
    for number in range(sketch.steps):
        text = sketch.growth if number or sketch.separate else 0
        pieces = [Piece(2 * number, looking, look)] if looking and look else []
        if number and text > sketch.output:
            result = Block(Kind.TOOL_RESULT, number, tool="read", tool_call_id=str(number))
            pieces.append(Piece(2 * number + 1, result, text - sketch.output))
        if sketch.tools and not number:
            pieces.append(Piece(-1, Block(Kind.TOOL_DEFINITION, 0, size=1, tool="tools"), sketch.tools))
        growth = 0 if number and sketch.separate else text + (look or 0) + (0 if number else sketch.prefix)
        step = Step(
            now + number * sketch.gap, setup, rules, rates, -1, growth, sketch.output, rules.lifetime, "none"
        )
        broke = "tools" if sketch.prefix_changes else "messages" if sketch.separate else ""
        steps.append(
            replace(step, observed=False, dated=False, pieces=tuple(pieces), broke=broke, new_prompt=is_chat)
        )
    return Script(steps, sketch.prefix, max(1, steps[0].growth))


def estimate(sketch: Sketch, policy: Policy, prices: Prices) -> dict[str, Any]:
    rates, assumed = prices.rates(sketch.setup), Assumptions()
    if rates.missing:
        raise TurnmeterError(f"'{sketch.setup.model}' is unpriced; give --input-price and --output-price.")
    if sketch.tools > sketch.prefix:
        raise TurnmeterError("--tools is part of --prefix, and cannot be larger.")
    script = script_of(sketch, prices, is_chat=bool(policy.restart_after or policy.restart_every))
    rules = script.steps[0].rules
    notes = list(vet(policy, {sketch.setup: None}, prices, None if sketch.setup.model else rules))
    policy = replace(policy, cache=policy.cache or "all")

    @cache
    def bill_of(policy: Policy) -> Bill:
        return run(script, policy, prices, assumed)

    bill, steps = bill_of(policy), sketch.steps
    linear = steps * script.steps[0].growth
    peak = sum(step.growth for step in script.steps)
    if policy.cache == "prefix" and 0 < sketch.prefix < rules.minimum:
        notes.append(
            f"The prefix is below this model's minimum of {rules.minimum:,} tokens, so nothing is cached."
        )
    if 0 < rates.window < peak and not (
        policy.compact_at or policy.clear_at or policy.keep_images is not None
    ):
        notes.append(f"The context would reach {peak:,} tokens, beyond the window of {rates.window:,}.")
    if bill.rejected_calls:
        notes.append(
            f"The provider would reject {bill.rejected_calls:,} calls for their images' number or size."
        )
    uncached = policy.without("ttl", "keep_alive", "stable_prefix")
    write_rate = rates.long_write if policy.ttl and policy.ttl > rules.lifetime else rates.cache_write
    return {
        "policy": policy.written(),
        "input_tokens": bill.input + bill.cache_write + bill.cache_read,
        "output_tokens": bill.output,
        "cost": dollars(bill.cost),
        "input_cost": dollars(bill.cost - bill.output_cost),
        "output_cost": dollars(bill.output_cost),
        "calls": bill.calls,
        "input": bill.input,
        "cache_write": bill.cache_write,
        "cache_read": bill.cache_read,
        "compactions": bill.compactions,
        "linear_tokens": linear,
        "quadratic_tokens": sum(step.growth * (steps - at) for at, step in enumerate(script.steps)) - linear,
        "break_even_hits": hits_to_repay(write_rate, rates.cache_read, rates.input),
        "cost_by_cache": {
            mode: dollars(bill_of(replace(uncached if mode == "none" else policy, cache=mode)).cost)
            for mode in ("none", "prefix", "all")
        },
        "assumptions": list(assumptions_of(policy, {}, Stated())),
        "notes": notes,
    }
