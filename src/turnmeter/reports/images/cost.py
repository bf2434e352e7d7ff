"""Predicts what an image costs on a model, once and over the steps of an agent."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.image_files import Picture, picture_of
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Call, Meter, Setup
from turnmeter.rules.images import Size, checked_rule
from turnmeter.rules.images.limits import limits_of
from turnmeter.rules.images.methods import Look, apply, cells, interval
from turnmeter.rules.models import maker_of
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

MOST_STEPS: Final = 10_000


class Smaller(Struct, frozen=True):
    """The largest size of the same shape that takes fewer tokens."""

    width: int
    height: int
    tokens: int


class ImageCost(Struct, frozen=True, kw_only=True):
    """One image on one model. Dollars are at today's rates, and None for a model with no price."""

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


class ImageTotal(Struct, frozen=True):
    """All images on one model, each sent once. The limits are those that one request with all would break."""

    model: str
    images: int
    tokens: int
    cost_usd: float | None
    broken_limits: tuple[str, ...]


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
        self.steps = steps
        self.prices = prices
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

    def total(self, pictures: Sequence[Picture], costs: Sequence[ImageCost]) -> ImageTotal:
        priced = [cost.cost_usd for cost in costs if cost.cost_usd is not None]
        sizes = [(picture.width, picture.height) for picture in pictures]
        encoded = [picture.base64_bytes for picture in pictures]
        return ImageTotal(
            model=self.setup.model,
            images=len(costs),
            tokens=sum(cost.tokens for cost in costs),
            cost_usd=round(sum(priced), 12) if len(priced) == len(costs) else None,
            broken_limits=tuple(self.limits.broken(sizes, encoded)),
        )

    def uncached_usd(self, image_tokens: int, text_tokens: int = 0, steps: int = 1) -> float | None:
        """The cost of steps that each add these tokens and resend the earlier ones."""
        tokens = image_tokens + text_tokens
        return self._dollars(
            Call(None, self.setup, tokens * step, meters={Meter.IMAGE_INPUT: image_tokens * step})
            for step in range(1, steps + 1)
        )

    def cached_usd(self, tokens: int) -> float | None:
        """The cost of all steps, when each writes these tokens to the cache and reads the earlier ones."""
        return self._dollars(Call(None, self.setup, 0, tokens, tokens * step) for step in range(self.steps))

    def broken_window(self, tokens: int) -> Iterator[str]:
        """Why the last step would be refused, if each step adds these tokens."""
        window = self.prices.rates(self.setup).window
        if window and tokens * self.steps > window:
            yield f"{tokens * self.steps:,} tokens in a request; the window is {window:,}"

    def _cost_of(self, size: Size) -> ImageCost:
        seen = apply(self.rule, *size)
        low, high = interval(self.rule, *size)
        tokens = seen.tokens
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
            cost_usd=self.uncached_usd(tokens),
            smaller=self._smaller(seen),
            steps=self.steps,
            steps_tokens=tokens * sum(range(self.steps + 1)),
            steps_uncached_usd=self.uncached_usd(tokens, steps=self.steps),
            steps_cached_usd=self.cached_usd(tokens),
            calculation=seen.steps,
            doubt=self.rule.doubt,
            source=self.rule.source,
            broken_limits=tuple(self._token_limits(seen)),
            warnings=("a computer or browser toolset refuses an image that it would have to shrink",)
            if shrunk and self.rule.method == "claude"
            else (),
        )

    def _dollars(self, calls: Iterable[Call]) -> float | None:
        priced = [(call, self.prices.of(call)) for call in calls]
        if any(rates.unpriced_tokens(call) for call, rates in priced):
            return None
        return dollars(sum(rates.cost(call) for call, rates in priced))

    def _token_limits(self, seen: Look) -> Iterator[str]:
        if self.limits.patches and self.rule.patch:
            across, down = cells((seen.width, seen.height), self.rule.patch)
            if across * down > self.limits.patches:
                yield f"{across * down:,} patches in an image; the limit is {self.limits.patches:,}"
        yield from self.broken_window(seen.tokens)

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
