"""`session --follow`: the status line's figures for any agent, under the session's chart."""

import sys
import time
from contextlib import suppress
from typing import Any, Final, NamedTuple

import click
from msgspec import json

from turnmeter.cli.output import Output
from turnmeter.engine.cache.outlook import CacheState, outlook, position_of
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.session import draw_context
from turnmeter.render.terminal.statusline import draw_status
from turnmeter.reports.timeline import Timeline, choose_session, timeline
from turnmeter.store.inputs import Inputs

_TICK_SECONDS: Final = 1
_REST_FACTOR: Final = 5  # reading takes at most a sixth of the time, however long the log


class _Look(NamedTuple):
    session: Timeline
    position: CacheState | None


def follow_session(inputs: Inputs, scope: Scope, output: Output) -> None:
    """Until interrupted. A terminal is redrawn; a pipe gets a line for each change but the clock's."""
    if output.format == "csv":
        raise click.UsageError("--follow prints text or JSON lines, not CSV.")
    is_live = output.format == "text" and sys.stdout.isatty()
    look, due, shown = None, 0.0, None
    with suppress(KeyboardInterrupt):
        while True:
            if look is None or (time.monotonic() >= due and not inputs.demo):
                start = time.monotonic()
                look = _look(inputs, scope, look and look.session.session)
                due = time.monotonic() + _REST_FACTOR * (time.monotonic() - start)
            status = _status(look, scope)
            line = draw_status(status, look.session.agent)
            screen = f"{draw_context(look.session)}\n\n{line}" if is_live else line
            news = screen if is_live else status | {"cache_seconds_left": status["cache_seconds_left"] == 0}
            if news != shown:
                if is_live:
                    click.clear()
                click.echo(json.encode(status).decode() if output.format == "json" else screen)
                shown = news
            time.sleep(_TICK_SECONDS)


def _look(inputs: Inputs, scope: Scope, name: str | None) -> _Look:
    """The ledger is open only meanwhile, so other commands do not wait."""
    with inputs.store() as store:
        name = name or choose_session(store, scope)
        threads = store.threads(scope.selection.where(session=(name,)), blocks=False)
        steps = [x for x in threads if x.session == name and any(call.is_step for call in x.calls)]
        latest = max(steps, key=lambda x: (not x.subagent, x.calls[-1].time or 0), default=None)
        return _Look(timeline(store, scope, name), position_of(latest, scope.prices) if latest else None)


def _status(look: _Look, scope: Scope) -> dict[str, Any]:
    total = look.session.total
    is_unpriced = bool(total.unpriced_tokens)
    return outlook(look.position, scope.prices, time.time()) | {
        "session": look.session.session,
        "session_usd": total.cost_usd,
        "has_unpriced_tokens": is_unpriced,
    }
