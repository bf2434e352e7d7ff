"""`session --follow`: the status line's figures for any agent, under the session's chart."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Final, NamedTuple

import click
from msgspec import json
from msgspec.structs import asdict, replace

from turnmeter.cli.output import Output
from turnmeter.clients.statusline import SessionStatus
from turnmeter.engine.cache.outlook import CacheState, cache_state_of, outlook
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.session import draw_context
from turnmeter.render.terminal.statusline import draw_status
from turnmeter.reports.timeline import Timeline, choose_session, timeline
from turnmeter.store.inputs import Inputs

_TICK_SECONDS: Final = 1
_REST_FACTOR: Final = 5  # reading takes at most a sixth of the time, however long the log


class FollowedSession(SessionStatus, kw_only=True):
    session: str


class _Latest(NamedTuple):
    """The session as it was last read."""

    timeline: Timeline
    cache_state: CacheState | None


def follow_session(inputs: Inputs, scope: Scope, output: Output) -> None:
    """Runs until interrupted. A terminal is redrawn; a pipe gets a line for each change but the clock's."""
    if output.format == "csv":
        raise click.UsageError("--follow prints text or JSON lines, not CSV.")
    is_live = output.format == "text" and sys.stdout.isatty()
    shown: object = None
    with suppress(KeyboardInterrupt):
        for latest in _ticks(replace(inputs, follows=True), scope):
            status = _status(latest, scope)
            line = draw_status(status, latest.timeline.agent)
            screen = f"{draw_context(latest.timeline)}\n\n{line}" if is_live else line
            is_cold = status.cache_seconds_left == 0
            news = screen if is_live else (replace(status, cache_seconds_left=None), is_cold)
            if news != shown:
                if is_live:
                    click.clear()
                click.echo(json.encode(status).decode() if output.format == "json" else screen)
                shown = news


def _ticks(inputs: Inputs, scope: Scope) -> Iterator[_Latest]:
    name = None
    while True:
        start = time.monotonic()
        latest = _read(inputs, scope, name)
        name = latest.timeline.session
        due = time.monotonic() + _REST_FACTOR * (time.monotonic() - start)
        while True:
            yield latest
            time.sleep(_TICK_SECONDS)
            if time.monotonic() >= due and not inputs.demo:
                break


def _read(inputs: Inputs, scope: Scope, name: str | None) -> _Latest:
    """The ledger is open only meanwhile, so other commands do not wait."""
    with inputs.store() as store:
        name = name or choose_session(store, scope)
        threads = store.threads(scope.selection.where(session=(name,)), blocks=False)
        with_steps = [x for x in threads if x.session == name and any(call.is_step for call in x.calls)]
        main = max(with_steps, key=lambda x: (not x.subagent, x.calls[-1].time or 0), default=None)
        return _Latest(timeline(store, scope, name), cache_state_of(main, scope.prices) if main else None)


def _status(latest: _Latest, scope: Scope) -> FollowedSession:
    return FollowedSession(
        **asdict(outlook(latest.cache_state, scope.prices, time.time())),
        session=latest.timeline.session,
        session_usd=latest.timeline.total.cost_usd,
        has_unpriced_tokens=bool(latest.timeline.total.unpriced_tokens),
    )
