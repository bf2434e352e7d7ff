"""Runs a program behind the proxy from start to end, for `turnmeter record`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from msgspec.structs import replace

from turnmeter.capture import origin
from turnmeter.capture.attempt import start_attempt
from turnmeter.capture.launch import Launch, agent_of
from turnmeter.capture.proxy import Proxy
from turnmeter.capture.recorder import Recorder
from turnmeter.errors import TurnmeterError

_INTERRUPTED: Final = 130


class Recorded(NamedTuple):
    exit_code: int
    calls: int  # requests that were recorded
    path: Path | None  # None if nothing was worth keeping, or could be kept
    stopped: str  # why a budget refused a call, if one did
    hints: list[str]  # why calls may have gone unseen


def record_program(
    command: Sequence[str], task: str | None, tags: Mapping[str, object], budget_usd: float | None
) -> Recorded:
    """With a task, tags or a budget the run is an attempt, nested in any task that started this process."""
    file = Recorder(agent_of(command), restores=True)
    enclosing = origin.current().open_part()
    attempt = None
    try:
        if task is not None or tags or budget_usd is not None:
            name = Path(command[0]).stem if task is None else task
            attempt = start_attempt(name, tags, budget_usd, enclosing.attempts, to=lambda: file)
            enclosing = replace(enclosing, attempts=(*enclosing.attempts, attempt))
        proxy = Proxy(file, enclosing)
        launch = Launch(command, os.environ, proxy)
        with proxy.serving():
            code = launch.run()
    except (TurnmeterError, OSError):
        if next(file.numbers) == 1:  # it never ran
            file.discard()
        raise

    stopped = next(filter(None, (x.account.state().stopped for x in enclosing.attempts)), "")
    if attempt and stopped:
        attempt.outcome(False, "over budget")
    elif attempt and code != _INTERRUPTED:
        attempt.outcome(code == 0, "exit code")
    calls = next(file.numbers) - 1
    if not (calls or attempt):
        file.discard()
    hints = [] if stopped else launch.bypasses or [_likely_reason(proxy.requests, code)]
    return Recorded(code, calls, file.finish() if calls or attempt else None, stopped, hints)


def _likely_reason(requests: int, code: int) -> str:
    if requests:
        return "The program reached the proxy, but only to list models, open a WebSocket or the like."
    if code:
        return f"The program ended with code {code} before it reached the proxy."
    return (
        "If it made any, its base URL is set in its code or its settings, or it uses Bedrock or Vertex. "
        "Let it read ANTHROPIC_BASE_URL, OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL; "
        "in Python, turnmeter.meter() needs none of them."
    )
