"""The process that answers the shim: one line of JSON in, one out. It ends when Claude Code does.

It keeps no state, so the shim may end it and start another at any time. `null` means "change nothing".
"""

import sys
from collections.abc import Callable
from typing import Any, Final

from msgspec import json

from turnmeter.clients.plugin import protocol
from turnmeter.clients.plugin.conversation import Conversation, check
from turnmeter.clients.plugin.records import SessionRecord
from turnmeter.clients.plugin.results import note_fetch, shorten
from turnmeter.clients.plugin.start import defer, shorten_listing, start
from turnmeter.clients.plugin.trimming import trim_rows
from turnmeter.policy.decision import tokens_saved


def _warn(request: protocol.Warn, record: SessionRecord) -> str | None:
    from turnmeter.clients.plugin.warning import cold_warning, logged_state  # prices are slow to import

    state = logged_state(record.opening.transcript)
    edits = Conversation(request).due_edits(record.opening.policy)
    return cold_warning(state, request.now, tokens_saved(edits), "/clear") if state else None


_HANDLERS: Final[dict[type, Callable[[Any, SessionRecord], object]]] = {
    protocol.Defer: defer,
    protocol.Listing: shorten_listing,
    protocol.Shorten: shorten,
    protocol.Fetch: note_fetch,
    protocol.Check: check,
    protocol.Trim: trim_rows,
    protocol.Warn: _warn,
}
_decode: Final = json.Decoder(protocol.AnyRequest).decode


def answer(line: bytes) -> object:
    request = _decode(line)
    if isinstance(request, protocol.Start):
        return start(request)
    record = SessionRecord.find(request.session)  # there is none once the plugin is uninstalled
    return _HANDLERS[type(request)](request, record) if record else None


def main() -> None:
    for line in sys.stdin.buffer:
        try:
            reply = json.encode(answer(line))
        except Exception as error:
            print(
                f"turnmeter: {type(error).__name__}", file=sys.stderr
            )  # its message could quote the session
            reply = b"null"
        sys.stdout.buffer.write(reply + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
