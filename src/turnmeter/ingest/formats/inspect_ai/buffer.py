"""The samples that a running or killed evaluation has not yet written to its log.

Inspect keeps them in a database of its own, for three days.
"""

import sqlite3
from collections.abc import Iterator
from glob import escape
from pathlib import Path
from typing import Final

from msgspec import Raw

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.database import open_database, tables_of
from turnmeter.ingest.documents import parse_record
from turnmeter.ingest.formats.inspect_ai.records import Event, Pool, Sample
from turnmeter.ingest.log import Log
from turnmeter.ingest.places import paths_of

_TABLES: Final = ("samples", "events", "attachments", "message_pool")
_OF_SAMPLE: Final = "WHERE sample_id = ? AND sample_epoch = ? ORDER BY id"


def buffered_samples(log: Log) -> Iterator[Sample]:
    for path in paths_of(f"{{INSPECT_DATA}}/samplebuffer/*/{escape(Path(log.path).name)}.*.db"):
        try:
            with open_database(Log(path), _TABLES) as database:
                yield from _samples_in(log, database)
        except (TurnmeterError, OSError) as error:
            log.report(0, f"its unfinished samples: {error}")


def _samples_in(log: Log, database: sqlite3.Connection) -> Iterator[Sample]:
    has_pool = "message_pool" in tables_of(database)
    for name, epoch, summary in database.execute("SELECT id, epoch, data FROM samples").fetchall():
        if not (sample := parse_record(log, summary or "", Sample, f"unfinished sample {name}")):
            continue
        # An event is written again each time it changes.
        latest = dict(database.execute(f"SELECT event_id, data FROM events {_OF_SAMPLE}", (name, epoch)))
        events = (
            parse_record(log, data or "", Event, f"an event of sample {name}") for data in latest.values()
        )
        sample.events = list(filter(None, events))
        sample.attachments = dict(
            database.execute(f"SELECT hash, content FROM attachments {_OF_SAMPLE}", (name, epoch))
        )
        if has_pool:
            messages = database.execute(f"SELECT data FROM message_pool {_OF_SAMPLE}", (name, epoch))
            sample.events_data = Pool([Raw(data or "") for (data,) in messages])
        yield sample
