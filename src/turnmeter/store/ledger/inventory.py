"""What the ledger has read, source by source."""

import os
from collections import Counter
from typing import Any

from msgspec import msgpack

from turnmeter.ingest.discovery import places_of
from turnmeter.ingest.formats import SOURCES
from turnmeter.model.thread import Problem
from turnmeter.store.ledger.packing import decode_tallies
from turnmeter.store.ledger.rows import read_rows
from turnmeter.store.ledger.store import Ledger


def inventory(ledger: Ledger) -> dict[str, Any]:
    calls: Counter[int] = Counter()
    for _, file, _, _, tallies in read_rows(ledger.database, "threads"):
        calls[file] += sum(tally.calls for tally in decode_tallies(tallies))
    files = read_rows(ledger.database, "files")
    rows = []
    for source in SOURCES:
        own = [file for file in files if file[2] == source.module]
        paths = [os.fsdecode(file[1]) for file in own if file[1]]
        places = list(places_of(source))
        others = {os.path.dirname(path) for path in paths if not path.startswith(tuple(places))}
        rows.append(
            {
                "source": source.title,
                "files": len(own),
                "files_gone": sum(not os.path.exists(path) for path in paths),
                "bytes": sum(file[4] for file in own),
                "calls": sum(calls[file[0]] for file in own),
                "skipped": sum(file[5] for file in own),
                "found_in": list(map(_printable, [*filter(os.path.isdir, places), *sorted(others)])),
                "looked_in": list(map(_printable, places)),
                "cannot_show": source.cannot_show,
            }
        )
    problems = [
        Problem(os.fsdecode(file[1]), *problem) for file in files for problem in msgpack.decode(file[6])
    ]
    return {
        "rows": rows,
        "unknown_files": sum(not file[2] for file in files),
        "problems": [{"path": _printable(x.path), "line": x.line, "reason": x.reason} for x in problems],
    }


def _printable(path: str) -> str:
    return path.encode(errors="replace").decode()
