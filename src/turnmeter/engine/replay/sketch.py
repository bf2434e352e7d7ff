"""A script for an agent that is not built yet, from a few figures."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from turnmeter.engine.replay.script import Caching, Evidence, Pricing, Script, Step
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Block, Image, Kind, Setup, Trait
from turnmeter.policy.decision import Item
from turnmeter.rules.caching.table import CacheRules, cache_rules
from turnmeter.rules.images import image_tokens
from turnmeter.rules.prices.lookup import Prices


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


def script_of(sketch: Sketch, prices: Prices, is_chat: bool, reads: bool) -> Script:
    """In a chat, each step follows a prompt. With `reads`, each result is that of reading a file."""
    setup, now = sketch.setup, time.time()
    rules = cache_rules(prices.aliased(setup)) if setup.model else CacheRules()
    pricing = Pricing(setup, prices.rates(setup), rated_size=-1, is_dated=False)
    caching = Caching(rules, rules.lifetime, "none")
    changed = "tools" if sketch.prefix_changes else "messages" if sketch.separate else ""
    evidence = Evidence(is_shown=False, changed=changed)
    image = _image_tokens(sketch, prices)
    steps = []
    for number in range(sketch.steps):
        if number:
            growth = 0 if sketch.separate else sketch.growth + image
        else:
            growth = sketch.prefix + image + (sketch.growth if sketch.separate else 0)
        entering = tuple(_items(sketch, number, image, reads))
        step = Step(now + number * sketch.gap, pricing, caching, evidence, growth, sketch.output, entering)
        step.new_prompt = is_chat
        steps.append(step)
    return Script(steps, sketch.prefix, max(1, steps[0].growth))


def _image_tokens(sketch: Sketch, prices: Prices) -> int:
    if sketch.image is None:
        return 0
    if tokens := image_tokens(Image(*sketch.image), sketch.setup, None, prices.image_rules):
        return tokens
    raise TurnmeterError("--image needs a --model whose image rule is known.")


def _items(sketch: Sketch, number: int, image_tokens: int, reads: bool) -> Iterator[Item]:
    if sketch.image:
        image = Block(Kind.IMAGE, number, tool="screenshot", image=Image(*sketch.image))
        image.tool_call_id = f"screenshot {number}"
        yield Item(2 * number, image, image_tokens)
    if number and (tokens := sketch.growth - sketch.output) > 0:
        result = Block(Kind.TOOL_RESULT, number, size=4 * tokens, tool="tool", tool_call_id=str(number))
        result.traits = Trait.READS if reads else 0
        yield Item(2 * number + 1, result, tokens)
    if sketch.tools and not number:
        yield Item(-1, Block(Kind.TOOL_DEFINITION, 0, size=1, tool="tools"), sketch.tools)
