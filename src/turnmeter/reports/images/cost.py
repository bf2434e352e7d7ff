"""Predicts: what an image costs on a model, once and over the steps of an agent."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, Final

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.image_files import Picture, picture_of
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Call, Meter, Setup
from turnmeter.reports.results import LIST_PRICES
from turnmeter.rules.images import Size, checked_rule
from turnmeter.rules.images.limits import limits_of
from turnmeter.rules.images.methods import Look, apply, cells, interval
from turnmeter.rules.models import maker_of
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

MOST_STEPS: Final = 10_000
RECOMPRESSING: Final = "Tokens follow pixels, not bytes: recompressing an image saves nothing."
_OVER_STEPS: Final = (
    "Over steps, each adds one such image and resends the earlier ones. Text is left out, and the cache "
    "never misses. `turnmeter estimate` prices a whole agent."
)


class Smaller(Struct, frozen=True):
    """The largest size of the same shape that takes fewer tokens."""

    width: int
    height: int
    tokens: int


class ImageCost(Struct, frozen=True, kw_only=True):
    """Dollars are at today's rates, and None for a model with no price."""

    image: str = ""
    model: str
    detail: str
    sent_width: int
    sent_height: int
    width: int  # as the model sees it
    height: int
    tokens: int
    tokens_low: int
    tokens_high: int
    cost_usd: float | None
    smaller: Smaller | None
    steps: int
    steps_tokens: int
    steps_uncached_usd: float | None
    steps_cached_usd: float | None
    calculation: tuple[str, ...]
    doubt: str
    source: str
    broken_limits: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def image_cost(
    image: str | os.PathLike[str] | bytes | Size,
    model: str,
    *,
    detail: str = "",
    platform: str = "",
    steps: int = 1,
) -> ImageCost:
    """Prices a size such as (1920, 1080) or "1920x1080", an image file, or a file's bytes."""
    return Pricer(Setup(model, platform=platform), detail, steps, Prices(load_settings())).cost(
        picture_of(image)
    )


class Pricer:
    """Prices images on one model. Each size is worked out once."""

    def __init__(self, setup: Setup, detail: str, steps: int, prices: Prices) -> None:
        if not 1 <= steps <= MOST_STEPS:
            raise TurnmeterError(f"steps must be from 1 to {MOST_STEPS:,}")
        self.setup = replace(setup, provider=maker_of(setup.model))
        self.steps, self.prices = steps, prices
        self.rule = checked_rule(setup, detail, prices.image_rules)
        self.detail = (detail.lower() or "auto") if self.rule.details else ""
        self.limits = limits_of(replace(setup, model=prices.model_of(setup)))
        self._sizes: dict[Size, ImageCost] = {}

    def cost(self, picture: Picture) -> ImageCost:
        size = picture.width, picture.height
        cost = self._sizes.get(size) or self._sizes.setdefault(size, self._cost_of(size))
        encoded = picture.base64_bytes
        broken = [*self.limits.broken_by(self.steps, max(size), encoded, encoded * self.steps)]
        if picture.format and self.limits.formats and picture.format not in self.limits.formats:
            broken.append(f"a {picture.format} file; the formats are {', '.join(self.limits.formats)}")
        return replace(
            cost,
            image=picture.name,
            broken_limits=(*broken, *cost.broken_limits),
            warnings=(*_file_warnings(picture), *cost.warnings),
        )

    def total(self, pictures: Sequence[Picture], costs: Sequence[ImageCost]) -> dict[str, Any]:
        """Each image sent once. The limits are those that one request with all of them would break."""
        priced = [cost.cost_usd for cost in costs if cost.cost_usd is not None]
        sizes, encoded = [(x.width, x.height) for x in pictures], [x.base64_bytes for x in pictures]
        return {
            "model": self.setup.model,
            "images": len(costs),
            "tokens": sum(cost.tokens for cost in costs),
            "cost_usd": round(sum(priced), 12) if len(priced) == len(costs) else None,
            "broken_limits": list(self.limits.broken(sizes, encoded)),
        }

    def _cost_of(self, size: Size) -> ImageCost:
        seen = apply(self.rule, *size)
        low, high = interval(self.rule, *size)
        tokens, prompts = seen.tokens, range(seen.tokens, seen.tokens * self.steps + 1, seen.tokens)
        shrunk = (seen.width, seen.height) != size
        return ImageCost(
            model=self.setup.model,
            detail=self.detail,
            sent_width=size[0],
            sent_height=size[1],
            width=seen.width,
            height=seen.height,
            tokens=tokens,
            tokens_low=low,
            tokens_high=high,
            cost_usd=self._dollars([self._uncached(tokens)]),
            smaller=self._smaller(seen),
            steps=self.steps,
            steps_tokens=sum(prompts),
            steps_uncached_usd=self._dollars(list(map(self._uncached, prompts))),
            steps_cached_usd=self._dollars([Call(None, self.setup, 0, tokens, x - tokens) for x in prompts]),
            calculation=seen.steps,
            doubt=self.rule.doubt,
            source=self.rule.source,
            broken_limits=tuple(self._token_limits(seen)),
            warnings=("a computer or browser toolset refuses an image that it would have to shrink",)
            if shrunk and self.rule.method == "claude"
            else (),
        )

    def _uncached(self, tokens: int) -> Call:
        return Call(None, self.setup, tokens, meters={Meter.IMAGE_INPUT: tokens})

    def _dollars(self, calls: list[Call]) -> float | None:
        priced = [(call, self.prices.of(call)) for call in calls]
        if any(rates.unpriced_tokens(call) for call, rates in priced):
            return None
        return dollars(sum(rates.cost(call) for call, rates in priced))

    def _token_limits(self, seen: Look) -> Iterator[str]:
        if self.limits.patches and self.rule.patch:
            across, down = cells((seen.width, seen.height), self.rule.patch)
            if across * down > self.limits.patches:
                yield f"{across * down:,} patches in an image; the limit is {self.limits.patches:,}"
        window = self.prices.rates(self.setup).window
        if 0 < window < seen.tokens * self.steps:
            yield f"{seen.tokens * self.steps:,} tokens in a request; the window is {window:,}"

    def _smaller(self, seen: Look) -> Smaller | None:
        if self.rule.method in ("flat", "grid"):
            return None
        long = max(seen.width, seen.height)

        def at(side: int) -> Smaller:
            width, height = (max(1, round(x * side / long)) for x in (seen.width, seen.height))
            return Smaller(width, height, apply(self.rule, width, height).tokens)

        side = bisect_left(range(1, long), True, key=lambda side: at(side).tokens >= seen.tokens)
        return at(side) if side else None


def _file_warnings(picture: Picture) -> Iterator[str]:
    if picture.sideways:
        yield "it is stored on its side; a server may ignore the rotation tag, so send it upright"
    if picture.cut_short:
        yield f"it does not end as a {picture.format} file does, and may be damaged or cut short"


def image_costs(pictures: Sequence[Picture], pricers: Sequence[Pricer]) -> dict[str, Any]:
    """Every image on every model, ready for JSON."""
    costs = [[pricer.cost(picture) for picture in pictures] for pricer in pricers]
    notes = [RECOMPRESSING, *([_OVER_STEPS] if pricers[0].steps > 1 else []), LIST_PRICES]
    return {
        "images": to_builtins([cost for side_by_side in zip(*costs, strict=True) for cost in side_by_side]),
        "totals": [pricer.total(pictures, own) for pricer, own in zip(pricers, costs, strict=True)],
        "notes": notes,
    }
