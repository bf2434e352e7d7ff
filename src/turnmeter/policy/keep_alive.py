"""When an idle cache is renewed by a call that produces nothing."""

from typing import Final

from turnmeter.policy.settings import Policy

_MARGIN: Final = 30  # seconds before the entry expires


def next_renewal(last_used: float, last_renewed: float, lifetime: int, policy: Policy) -> float | None:
    """The time of the next keep-alive call, or None once the cache will last as long as the policy asks."""
    expiry = last_renewed + lifetime
    return expiry - _MARGIN if expiry < last_used + (policy.keep_alive or 0) else None
