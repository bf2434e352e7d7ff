"""Copilot CLI: each session's `events.jsonl`, and the usage of all sessions in `session-store.db`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final

from msgspec import json

from turnmeter.ingest.database import is_database
from turnmeter.ingest.documents import parse_record
from turnmeter.ingest.formats.copilot import store
from turnmeter.ingest.formats.copilot.records import Data, Event
from turnmeter.ingest.formats.copilot.session import READ_EVENTS, Session
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Thread

_EVENT: Final = re.compile(
    rb'\s*\{(?:.*"type": ?"session\.(?:start|resume)"'
    rb'|"type": ?"(?:session|assistant|tool|user|system|subagent|model|hook)\.\w+", ?"data": ?\{)'
)
_MARKS_WITHIN: Final = 8000  # bytes
_EVENTS: Final = json.Decoder(Event)


def recognises(log: Log) -> bool:
    return store.recognises(log) if is_database(log) else bool(_EVENT.match(log.head[:_MARKS_WITHIN]))


def read(log: Log) -> Iterator[Thread]:
    if is_database(log):
        yield from store.threads_of(log)
        return
    path = Path(log.path).absolute()
    # Early versions kept one file a session, with no folder around it.
    is_flat = path.parent.name == "session-state"
    copilot_home = path.parent.parent if is_flat else path.parent.parent.parent
    session = Session(path.name.partition(".")[0] if is_flat else path.parent.name)
    seen: set[str | None] = {None}
    for event in log.records(_EVENTS):
        if event.parent_id not in seen and not event.type.startswith("model."):  # these have their own chain
            session.note_gap()
        seen.add(event.id)
        if event.type in READ_EVENTS and (data := parse_record(log, event.data, Data, event.type)):
            session.read(event, data)
    if session.lacks_usage():
        session.complete_from(store.calls_of_session(log, copilot_home, session.id))
    yield from session.threads(bad_lines=log.skipped)
