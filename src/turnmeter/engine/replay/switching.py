"""Replays the same work on another model, with its tokenizer, its image rule, its cache and its prices."""

from msgspec.structs import replace

from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.editing import tokens_of, with_evidence
from turnmeter.engine.replay.script import Caching, Evidence, Resize, Script, Step
from turnmeter.model.thread import Setup
from turnmeter.policy.decision import Item
from turnmeter.policy.settings import Policy
from turnmeter.rules.caching.table import CacheRules, cache_rules
from turnmeter.rules.images import image_tokens
from turnmeter.rules.models import maker_of, plain_name
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.tokens import tokenizer_of


def switch_model(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    if not script.steps:
        return script
    model = prices.model_of(Setup(policy.switch_to or ""))
    scale = _scale(script.steps[0], model)
    return replace(
        script,
        steps=[_switched(step, model, prices) for step in script.steps],
        prefix=round(script.prefix * scale),
        floor=round(script.floor * scale),
        unmarked_prefix=round(script.unmarked_prefix * scale),
    )


def _scale(step: Step, model: str) -> float:
    return tokenizer_of(model).density / tokenizer_of(step.pricing.setup.model).density


def _switched(step: Step, model: str, prices: Prices) -> Step:
    if step.evidence.changed == "model":  # that switch no longer happens
        step = with_evidence(step, changed="", read_at_most=None, read_short_by=0)
    own = step.pricing.setup
    has_no_price_to_compare = bool(step.pricing.rates.missing)
    if plain_name(own.model) == plain_name(model) or has_no_price_to_compare:
        return step
    same_maker = maker_of(model) == maker_of(own.model)
    setup = Setup(model, maker_of(model))
    if same_maker:
        setup = replace(setup, platform=own.platform, tier=own.tier, region=own.region)
    scale = _scale(step, model)

    def rescaled(item: Item) -> Item:
        by_pixels = item.block.image and image_tokens(item.block.image, setup, step.date, prices.image_rules)
        return Item(item.id, item.block, by_pixels or round(item.tokens * scale))

    entering = tuple(map(rescaled, step.entering))
    dropped = tuple(map(rescaled, step.dropped))
    other_growth = step.growth - tokens_of(step.entering) + tokens_of(step.dropped)
    size = round(step.pricing.rated_size * scale)
    return replace(
        step,
        pricing=replace(
            step.pricing, setup=setup, rates=prices.rates(setup, step.date, size), rated_size=size
        ),
        caching=_caching(step.caching, cache_rules(setup, step.date), same_maker, scale),
        evidence=_evidence(step.evidence, scale),
        growth=round(other_growth * scale) + tokens_of(entering) - tokens_of(dropped),
        output=round(step.output * scale),
        entering=entering,
        dropped=dropped,
        resized=tuple(Resize(x.id, round(x.before * scale), round(x.after * scale)) for x in step.resized),
    )


def _caching(own: Caching, rules: CacheRules, same_maker: bool, scale: float) -> Caching:
    lifetime = own.lifetime if same_maker and own.lifetime in rules.lifetimes else rules.lifetime
    if rules.needs_markers:
        return Caching(rules, lifetime, own.mode, round(own.tail * scale))
    return Caching(rules, lifetime, "unknown" if own.mode == "unknown" else "all")


def _evidence(own: Evidence, scale: float) -> Evidence:
    return replace(
        own,
        previous_size=round(own.previous_size * scale),
        read_at_most=own.read_at_most and round(own.read_at_most * scale),
        read_short_by=round(own.read_short_by * scale),
        warm=round(own.warm * scale),
    )
