"""95% intervals for ratios of totals, such as all that was spent over all that succeeded."""

from collections.abc import Sequence
from math import hypot, inf, log, sqrt
from typing import Final, NamedTuple

RESAMPLES: Final = 2000
FEWEST_UNITS: Final = 5

_Z: Final = 1.96
_TAILS: Final = (0.025, 0.975)
# Beyond this many, units are dealt at random into bundles. Totals vary as before, and the work stops growing.
_BUNDLES: Final = 1000
# A resample that happens to hold only equal units has no spread, and would stretch the interval without end.
_LEAST_SPREAD: Final = 1 / 3


class Ratio(NamedTuple):
    """Columns over the same units, which are resampled together. Each total multiplies or divides."""

    over: Sequence[Sequence[float]]
    under: Sequence[Sequence[float]]


class Margins(NamedTuple):
    """How far an interval reaches from its estimate, as logarithms."""

    below: float
    above: float

    def widened(self, below: float, above: float) -> "Margins":
        """By a doubt that is independent of the resampled one."""
        return Margins(hypot(self.below, below), hypot(self.above, above))


def margins(samples: Sequence[Ratio], seed: int) -> Margins:
    """Of the product of independent samples' ratios. Every column's total is above zero.

    Each end is the further of the percentile bootstrap's and the studentised one's. The first alone is too
    narrow when a few tasks carry the cost, and the second alone when successes are few.
    """
    import numpy as np

    random = np.random.default_rng(seed)
    shift, variance, own_variance = np.zeros(RESAMPLES), np.zeros(RESAMPLES), 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        for sample in samples:
            signs = np.array([1] * len(sample.over) + [-1] * len(sample.under))
            shares = np.array([*sample.over, *sample.under], dtype=float)
            shares /= shares.sum(axis=1, keepdims=True)
            if shares.shape[1] > _BUNDLES:
                bundles = random.permutation(shares.shape[1]) % _BUNDLES
                shares = np.array([np.bincount(bundles, column) for column in shares])
            units = shares.shape[1]
            drawn = random.integers(units, size=(RESAMPLES, units)) + units * np.arange(RESAMPLES)[:, None]
            counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
            totals = counts @ shares.T
            shift += (np.log(totals) * signs).sum(axis=1)
            # The delta method: a unit moves the logarithm by its signed shares of the totals.
            variance += (counts * ((signs / totals) @ shares) ** 2).sum(axis=1)
            own_variance += float(((signs @ shares) ** 2).sum())
        # A resample with no success on either side says nothing, so it widens both ends.
        low = np.quantile(np.where(np.isnan(shift), -inf, shift), _TAILS[0], method="lower")
        high = np.quantile(np.where(np.isnan(shift), inf, shift), _TAILS[1], method="higher")
        studentised = shift / np.maximum(np.sqrt(variance / np.float64(own_variance)), _LEAST_SPREAD)
    least, most = np.quantile(np.append(studentised[np.isfinite(studentised)], 0), _TAILS)
    # Resamples of a few units vary less than new samples would. bench/tasks.py measures the result.
    stretch = 1 + 1 / (min(len(sample.over[0]) for sample in samples) - 1)
    return Margins(stretch * float(max(-low, most, 0)), stretch * float(max(high, -least, 0)))


def rate_interval(rate: float, units: int) -> tuple[float, float]:
    """Wilson's interval, which stays honest when all succeed or none does."""
    weight = _Z**2 / units
    reach = sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + step) / (1 + weight) for step in (-reach, reach))
    return low if rate > 0 else 0, high if rate < 1 else 1


def unseen_failures(units: int) -> float:
    """The margin that a clean record leaves: no resample of it holds a failure, yet the next try may fail."""
    return -log(rate_interval(1, units)[0])
