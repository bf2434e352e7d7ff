"""Amounts of money, which are whole numbers so that parts add up to their total exactly."""

from typing import Final, TypeAlias

Money: TypeAlias = int
"""Picodollars. A price in dollars per million tokens is a whole number of them per token."""

DOLLAR: Final = 10**12


def dollars(amount: Money | float) -> float:
    return amount / DOLLAR
