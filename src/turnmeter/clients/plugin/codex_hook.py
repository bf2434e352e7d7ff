"""The hook that Codex runs at each prompt. It only warns the person, and prints nothing if anything fails."""

import json
import os
import re
import sys
import time
from contextlib import suppress
from datetime import datetime
from typing import Final

_SHORTEST_LIFETIME: Final = 300
_TAIL_BYTES: Final = 1 << 18
_CALL_TIME: Final = re.compile(rb'^\{"timestamp":"([^"]+)".{0,80}?"token_count"', re.MULTILINE)


def main() -> None:
    transcript, now = json.loads(sys.stdin.buffer.read())["transcript_path"], time.time()
    if _has_call_since(transcript, now - _SHORTEST_LIFETIME):
        return
    from turnmeter.clients.plugin.warning import cold_warning, logged_state  # slow to import

    state = logged_state(transcript)
    is_cold = state and state.expires_at is not None and state.expires_at <= now
    if state and is_cold and (warning := cold_warning(state, now, 0, "/new")):
        print(json.dumps({"systemMessage": warning}))


def _has_call_since(transcript: str, since: float) -> bool:
    """Looks only at the end of the log, so that most prompts do not wait for it to be read."""
    with open(transcript, "rb") as log:
        log.seek(max(0, os.path.getsize(transcript) - _TAIL_BYTES))
        times = _CALL_TIME.findall(log.read())
    return bool(times) and datetime.fromisoformat(times[-1].decode()).timestamp() > since


if __name__ == "__main__":
    with suppress(Exception):
        main()
