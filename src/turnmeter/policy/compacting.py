"""When the history is replaced by a summary."""

from typing import Final

from turnmeter.policy.settings import Policy

WINDOW_SHARE: Final = 0.9  # where clients compact by themselves
_REGROWTH: Final = 1.1


def is_compaction_due(size: int, size_after_last: int, policy: Policy, window: int = 0) -> bool:
    """A context that the last compaction left above the threshold must first grow, or it would never end.

    Give `window` where the work was not done with this model's window in mind.
    """
    is_large = 0 < (policy.compact_at or 0) < size or 0 < window * WINDOW_SHARE < size
    return is_large and size > _REGROWTH * size_after_last
