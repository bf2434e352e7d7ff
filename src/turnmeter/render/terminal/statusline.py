"""Draws the live figures of a session as one line.

Claude Code starts a process for each refresh, so this module does without click, which is slow to import.
"""

import os
import sys
import time
from collections.abc import Iterator
from typing import Final

from msgspec import DecodeError, json

from turnmeter.clients.statusline import SessionStatus, StatusLine, status_of
from turnmeter.engine.cache.outlook import CompactHint, Outlook, RestartHint
from turnmeter.errors import TurnmeterError, is_debugging
from turnmeter.render.terminal import text
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

_LIMITS: Final = {"five_hour": "5h", "seven_day": "7d"}
_SOON_SECONDS: Final = 60

# The terminal's codes for each style.
_DIM: Final = "2"
_GREEN: Final = "32"
_YELLOW: Final = "33"
_BOLD_YELLOW: Final = "1;33"


def print_status_line(as_json: bool) -> None:
    """Claude Code hides the line of a command that fails, so an error is shown in the line itself."""
    try:
        sent = json.decode(sys.stdin.buffer.read().decode("utf-8-sig", "replace"), type=dict)
        prices = Prices(load_settings())
        status = status_of(sent, prices, time.time())
        prices.catalog.save()
        line = json.encode(status).decode() if as_json else draw_status(status)
    except Exception as error:
        if is_debugging():
            raise
        line = json.encode({"error": _reason(error)}).decode() if as_json else f"turnmeter: {_reason(error)}"
    sys.stdout.buffer.write(f"{line}\n".encode(errors="replace"))


def _reason(error: Exception) -> str:
    if isinstance(error, DecodeError):
        return "the input is not Claude Code's status JSON"
    # Another error's message could quote the transcript.
    return text.safe(error) if isinstance(error, TurnmeterError | OSError) else type(error).__name__


def draw_status(status: SessionStatus, agent: str = "claude-code") -> str:
    return _styled(" · ", _DIM).join(_parts(status, agent))


def _styled(words: str, style: str) -> str:
    return words if os.environ.get("NO_COLOR") else f"\x1b[{style}m{words}\x1b[0m"


def _parts(status: SessionStatus, agent: str) -> Iterator[str]:
    """The most pressing come first, since a narrow terminal cuts the end."""
    yield f"{text.BLANK if status.context is None else text.count(status.context)} context"
    if status.hint:
        yield _styled(_hint(status.hint, agent), _BOLD_YELLOW)
    if status.context is not None:
        yield from _next_call(status)
    yield _session(status)
    for name, used in status.quotas.items() if isinstance(status, StatusLine) else ():
        yield f"{text.safe(_LIMITS.get(name, name.replace('_', ' ')))} {text.percent(used / 100)}"


def _next_call(status: Outlook) -> Iterator[str]:
    left = status.cache_seconds_left
    if status.cold_usd is None or status.warm_usd is None:
        yield "next unpriced"
    elif left == 0 or not status.is_cached:
        yield f"next {_styled(text.money(status.cold_usd), _YELLOW)}"
    else:
        yield f"next {_styled(text.money(status.warm_usd), _GREEN)} warm, {text.money(status.cold_usd)} cold"
    if not status.is_cached:
        yield "not cached"
    elif left == 0:
        yield _styled("cache cold", _YELLOW)
    elif left is not None:
        # Rounded down: it must never promise time that is gone.
        shown = f"cache {left // 60:.0f}m" if left >= 60 else f"cache {int(left)}s"
        yield _styled(shown, _YELLOW) if left < _SOON_SECONDS else shown


def _hint(hint: RestartHint | CompactHint, agent: str) -> str:
    is_claude = agent == "claude-code"
    if isinstance(hint, RestartHint):
        return f"{'/clear' if is_claude else 'a new session'} saves ~{text.money(hint.saving_usd)}"
    return f"{'/compact' if is_claude else 'compacting'} repays in ~{hint.repaid_in_calls} calls"


def _session(status: SessionStatus) -> str:
    remark = " (unpriced tokens)" if status.has_unpriced_tokens else ""
    if isinstance(status, StatusLine) and status.unread_share:
        remark = f" ({text.percent(1 - status.unread_share)} read)"
    if status.session_usd is None:
        return f"session {text.BLANK}{remark}"
    return f"session {'≥' if remark else ''}{text.money(status.session_usd)}{remark}"
