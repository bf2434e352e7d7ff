"""Draws the live figures of a session as one line."""

from collections.abc import Iterator
from typing import Any, Final

from turnmeter.render.terminal import text

_LIMITS: Final = {"five_hour": "5h", "seven_day": "7d"}
_SOON_SECONDS: Final = 60


def draw_status(status: dict[str, Any], agent: str = "claude-code") -> str:
    return text.style(" · ", dim=True).join(_parts(status, agent))


def _parts(status: dict[str, Any], agent: str) -> Iterator[str]:
    """The most pressing first, since a narrow terminal cuts the end."""
    context = status["context"]
    yield f"{text.BLANK if context is None else text.count(context)} context"
    if hint := status["hint"]:
        yield text.style(_hint(hint, agent), fg="yellow", bold=True)
    if context is not None:
        yield from _next_call(status)
    yield _session(status)
    for name, used in status.get("quotas", {}).items():
        yield f"{text.safe(_LIMITS.get(name, name.replace('_', ' ')))} {text.percent(used / 100)}"


def _next_call(status: dict[str, Any]) -> Iterator[str]:
    left, warm, cold = status["cache_seconds_left"], status["warm_usd"], status["cold_usd"]
    if cold is None:
        yield "next unpriced"
    elif left == 0 or not status["is_cached"]:
        yield f"next {text.style(text.money(cold), fg='yellow')}"
    else:
        yield f"next {text.style(text.money(warm), fg='green')} warm, {text.money(cold)} cold"
    if not status["is_cached"]:
        yield "not cached"
    elif left == 0:
        yield text.style("cache cold", fg="yellow")
    elif left is not None:
        # Rounded down: it must never promise time that is gone.
        shown = f"cache {left // 60:.0f}m" if left >= 60 else f"cache {int(left)}s"
        yield text.style(shown, fg="yellow") if left < _SOON_SECONDS else shown


def _hint(hint: dict[str, Any], agent: str) -> str:
    is_claude = agent == "claude-code"
    if hint["action"] == "restart":
        return f"{'/clear' if is_claude else 'a new session'} saves ~{text.money(hint['saving_usd'])}"
    return f"{'/compact' if is_claude else 'compacting'} repays in ~{hint['repaid_in_calls']} calls"


def _session(status: dict[str, Any]) -> str:
    cost, unread = status["session_usd"], status.get("unread_share")
    remark = (
        f" ({text.percent(1 - unread)} read)"
        if unread
        else " (unpriced tokens)" * status["has_unpriced_tokens"]
    )
    return f"session {text.BLANK if cost is None else '≥' * bool(remark) + text.money(cost)}{remark}"
