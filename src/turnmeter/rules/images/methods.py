"""The vendors' arithmetic, from pixels to tokens. It is all in whole numbers, so no floor is off by one."""

from bisect import bisect_left
from collections.abc import Callable
from math import isqrt
from typing import Final, NamedTuple, TypeAlias

from turnmeter.rules.images.rule import Method, Rule

Size: TypeAlias = tuple[int, int]

_TILE: Final = 512
_TILED_SHORT_SIDE: Final = 768
_UNCROPPED_SIDE: Final = 384
_CROP_SIDES: Final = (256, 768)


class Look(NamedTuple):
    """What a model makes of an image."""

    width: int  # as sent, where the vendor does not say what it resizes to
    height: int
    tokens: int
    steps: tuple[str, ...]


def apply(rule: Rule, width: int, height: int) -> Look:
    assert rule.method
    return _METHODS[rule.method](rule, (width, height))


def interval(rule: Rule, width: int, height: int) -> tuple[int, int]:
    """The fewest and the most tokens that the sources allow."""
    counts = [apply(reading, width, height).tokens for reading in (rule, rule.rival) if reading]
    rounding = int(rule.multiplier != 1)  # OpenAI says that a bill may differ by one token
    return max(1, min(counts) - rounding), max(counts) + rounding


def cells(size: Size, side: int) -> Size:
    """How many squares across and down it takes to cover an image."""
    return -(-size[0] // side), -(-size[1] // side)


def _scaled(size: Size, numerator: int, denominator: int) -> Size:
    return max(1, size[0] * numerator // denominator), max(1, size[1] * numerator // denominator)


def _shrunk(size: Size, side: int, limit: int, name: str, steps: list[str]) -> Size:
    if not limit or side <= limit:
        return size
    size = _scaled(size, limit, side)
    steps.append(f"shrunk to {size[0]}×{size[1]}, for a {name} side of at most {limit:,}")
    return size


def _claude(rule: Rule, size: Size) -> Look:
    long, short = max(size), min(size)

    def at(side: int) -> Size:
        other = max(1, round(side / (long / short)))  # in floats and half to even, as the vendor has it
        return (side, other) if size[0] >= size[1] else (other, side)

    def too_large(candidate: Size) -> bool:
        across, down = cells(candidate, rule.patch)
        return max(across, down) * rule.patch > rule.max_side or across * down > rule.budget

    seen, steps = size, []
    if too_large(size):
        seen = at(bisect_left(range(1, long), True, key=lambda side: too_large(at(side))))
        steps.append(
            f"shrunk to {seen[0]}×{seen[1]}, to fit {rule.max_side:,} px a side and {rule.budget:,} tokens"
        )
    across, down = cells(seen, rule.patch)
    steps.append(f"{across} × {down} patches of {rule.patch} px = {across * down:,} tokens")
    return Look(*seen, across * down, tuple(steps))


def _grid_within(size: Size, budget: int) -> Size:
    """The most whole cells across and down that keep an image's shape within a budget."""
    width, height = size
    across, down = isqrt(budget * width // height), isqrt(budget * height // width)
    return min(budget, max(1, across)), min(budget, max(1, down))


def _patches(rule: Rule, size: Size) -> Look:
    steps: list[str] = []
    size = _shrunk(size, max(size), rule.max_side, "long", steps)
    across, down = cells(size, rule.patch)
    if rule.budget and across * down > rule.budget:
        across, down = _grid_within(size, rule.budget)
        count, side = (across, size[0]) if across * size[1] <= down * size[0] else (down, size[1])
        size = _scaled(size, count * rule.patch, side)
        steps.append(f"shrunk to {size[0]}×{size[1]}, for at most {rule.budget:,} patches")
        across, down = cells(size, rule.patch)
    tokens = rule.base - (-across * down * round(rule.multiplier * 10**6) // 10**6)
    steps.append(f"{across} × {down} patches of {rule.patch} px = {across * down:,}")
    base = f", + {rule.base:,}" if rule.base else ""
    steps.append(f"× {rule.multiplier:g}, rounded up{base} = {tokens:,} tokens")
    return Look(*size, tokens, tuple(steps))


def _tiled(rule: Rule, size: Size, side: int, steps: list[str]) -> Look:
    across, down = cells(size, side)
    tokens = rule.base + rule.per_tile * across * down
    steps.append(f"{across} × {down} tiles of {side} px = {across * down:,}")
    steps.append(f"× {rule.per_tile:,}, + {rule.base:,} for the whole = {tokens:,} tokens")
    return Look(*size, tokens, tuple(steps))


def _tiles(rule: Rule, size: Size) -> Look:
    steps: list[str] = []
    size = _shrunk(size, max(size), rule.max_side, "long", steps)
    return _tiled(rule, _shrunk(size, min(size), _TILED_SHORT_SIDE, "short", steps), _TILE, steps)


def _crops(rule: Rule, size: Size) -> Look:
    if max(size) <= _UNCROPPED_SIDE:
        return Look(*size, rule.per_tile, (f"no side over {_UNCROPPED_SIDE} px: {rule.per_tile:,} tokens",))
    least, most = _CROP_SIDES
    return _tiled(rule, size, min(most, max(least, min(size) * 2 // 3)), [])


def _grid(rule: Rule, size: Size) -> Look:
    across, down = _grid_within(size, rule.budget)
    step = (
        f"the largest grid of this shape within {rule.budget:,}: {across} × {down} = {across * down:,} tokens"
    )
    return Look(*size, across * down, (step,))


def _flat(rule: Rule, size: Size) -> Look:
    steps: list[str] = []
    size = _shrunk(size, max(size), rule.max_side, "long", steps)
    return Look(*size, rule.base, (*steps, f"{rule.base:,} tokens at any size"))


_METHODS: Final[dict[Method, Callable[[Rule, Size], Look]]] = {
    "claude": _claude,
    "patches": _patches,
    "tiles": _tiles,
    "grid": _grid,
    "crops": _crops,
    "flat": _flat,
}


def within(size: Size, box: Size) -> Size:
    scale = min(1, box[0] / size[0], box[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
