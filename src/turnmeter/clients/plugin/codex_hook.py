"""The hook that Codex runs at each prompt. It only warns the person, and prints nothing if anything fails."""

import sys
import time
from contextlib import suppress

from msgspec import Struct, json

from turnmeter.clients.plugin.warning import cold_warning, logged_state


class _Prompt(Struct):
    transcript_path: str


def main() -> None:
    prompt = json.decode(sys.stdin.buffer.read(), type=_Prompt)
    state, now = logged_state(prompt.transcript_path), time.time()
    is_cold = state and state.expires_at is not None and state.expires_at <= now
    if state and is_cold and (warning := cold_warning(state, now, 0, "/new")):
        sys.stdout.buffer.write(json.encode({"systemMessage": warning}))


if __name__ == "__main__":
    with suppress(Exception):
        main()
