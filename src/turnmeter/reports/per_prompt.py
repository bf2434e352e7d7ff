"""Compares two groups of sessions by what one of the user's prompts takes in each."""

from collections.abc import Callable, Sequence
from math import exp
from typing import Final

from msgspec import Struct

from turnmeter.model.cost import dollars
from turnmeter.model.sample import Sample
from turnmeter.reports.tasks.bootstrap import FEWEST_UNITS, Ratio, margins

_WIDEST_MARGIN: Final = 100  # of a logarithm; beyond it, some resamples had no prompt at all


class Side(Struct):
    """A group's figures. Work that has no price would pass for a saving, so it leaves no cost for a unit."""

    sessions: int
    prompts: int
    calls: int
    cost_usd: float
    unpriced_tokens: int
    cost_per_prompt_usd: float | None
    cost_per_call_usd: float | None
    calls_per_prompt: float | None


class Difference(Struct):
    """The new against the old, as a share: -0.3 is 30% less. The interval is of 95%."""

    change: float
    interval: tuple[float, float] | None


def side_of(sessions: Sequence[Sample]) -> Side:
    total = Sample.sum(sessions)
    cost, usage = total.cost, total.usage
    return Side(
        sessions=len(sessions),
        prompts=usage.prompts,
        calls=usage.calls,
        cost_usd=dollars(cost.amount),
        unpriced_tokens=cost.unpriced_tokens,
        cost_per_prompt_usd=None if cost.unpriced_tokens else cost.usd_per(usage.prompts),
        cost_per_call_usd=None if cost.unpriced_tokens else cost.usd_per(usage.calls),
        calls_per_prompt=usage.calls / usage.prompts if usage.prompts else None,
    )


def cost_difference(old: Sequence[Sample], new: Sequence[Sample]) -> Difference | None:
    if any(session.cost.unpriced_tokens for session in (*old, *new)):
        return None
    return _difference(old, new, lambda session: session.cost.amount)


def calls_difference(old: Sequence[Sample], new: Sequence[Sample]) -> Difference | None:
    return _difference(old, new, lambda session: session.usage.calls)


def _difference(
    old: Sequence[Sample], new: Sequence[Sample], measure: Callable[[Sample], int]
) -> Difference | None:
    """The interval comes from resampling whole sessions."""
    old_amounts, new_amounts = ([float(measure(session)) for session in side] for side in (old, new))
    old_prompts, new_prompts = ([float(session.usage.prompts) for session in side] for side in (old, new))
    if not all(map(sum, (old_amounts, new_amounts, old_prompts, new_prompts))):
        return None
    ratio = (sum(new_amounts) / sum(new_prompts)) / (sum(old_amounts) / sum(old_prompts))
    if min(len(old), len(new)) >= FEWEST_UNITS:
        reach = margins([Ratio([old_prompts], [old_amounts]), Ratio([new_amounts], [new_prompts])], seed=0)
        if max(reach) < _WIDEST_MARGIN:
            return Difference(ratio - 1, (ratio * exp(-reach.below) - 1, ratio * exp(reach.above) - 1))
    return Difference(ratio - 1, None)
