"""When a prompt begins a fresh history, with no summary."""

from turnmeter.policy.settings import Policy


def is_restart_due(prompts: int, idle_seconds: float, policy: Policy) -> bool:
    """`prompts` is the number that the history already holds."""
    was_idle = policy.restart_after is not None and idle_seconds > policy.restart_after
    is_long = policy.restart_every is not None and prompts >= policy.restart_every
    return was_idle or is_long
