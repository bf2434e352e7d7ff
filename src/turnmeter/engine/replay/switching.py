"""The same work on another model, with its tokenizer, its image rule, its cache and its prices."""

from msgspec.structs import replace

from turnmeter.engine.replay.context import Assumptions
from turnmeter.engine.replay.script import Piece, Script, Step
from turnmeter.model.thread import Setup
from turnmeter.policy.settings import Policy
from turnmeter.rules.caching.table import cache_rules
from turnmeter.rules.images import image_tokens
from turnmeter.rules.models import maker_of, plain_name
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.tokens import tokenizer_of


def switch_model(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    if not script.steps:
        return script
    model = prices.model_of(Setup(policy.switch_to or ""))
    scales = [tokenizer_of(model).density / tokenizer_of(step.setup.model).density for step in script.steps]
    steps = [_switched(step, model, scale, prices) for step, scale in zip(script.steps, scales, strict=True)]
    return replace(
        script, steps=steps, prefix=round(script.prefix * scales[0]), floor=round(script.floor * scales[0])
    )


def _switched(step: Step, model: str, scale: float, prices: Prices) -> Step:
    if step.broke == "model":  # that switch no longer happens
        step = replace(step, broke="", read_at_most=None, read_short_by=0)
    if (
        plain_name(step.setup.model) == plain_name(model) or step.rates.missing
    ):  # it has no price to compare with
        return step
    same_maker = maker_of(model) == maker_of(step.setup.model)
    setup = Setup(model, maker_of(model))
    if same_maker:
        setup = replace(setup, platform=step.setup.platform, tier=step.setup.tier, region=step.setup.region)
    time, prompt = step.time if step.dated else None, round(step.prompt * scale)
    rules = cache_rules(setup, time)

    def rescaled(piece: Piece) -> Piece:
        by_pixels = piece.block.image and image_tokens(piece.block.image, setup, time, prices.image_rules)
        return replace(piece, tokens=by_pixels or round(piece.tokens * scale))

    pieces, dropped = tuple(map(rescaled, step.pieces)), tuple(map(rescaled, step.dropped))
    text = step.growth - _tokens(step.pieces) + _tokens(step.dropped)
    return replace(
        step,
        setup=setup,
        rules=rules,
        rates=prices.rates(setup, time, prompt),
        prompt=prompt,
        growth=round(text * scale) + _tokens(pieces) - _tokens(dropped),
        output=round(step.output * scale),
        lifetime=step.lifetime if same_maker and step.lifetime in rules.lifetimes else rules.lifetime,
        caching="all" if step.caching != "unknown" and not rules.needs_markers else step.caching,
        tail=round(step.tail * scale) if rules.needs_markers else 0,
        read_at_most=step.read_at_most and round(step.read_at_most * scale),
        read_short_by=round(step.read_short_by * scale),
        warm=round(step.warm * scale),
        pieces=pieces,
        dropped=dropped,
    )


def _tokens(pieces: tuple[Piece, ...]) -> int:
    return sum(piece.tokens for piece in pieces)
