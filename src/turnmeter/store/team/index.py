"""One row for each pushed thread, without its calls and blocks: all that a report needs."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Thread
from turnmeter.providers.credentials import censored, holds_credential
from turnmeter.query.labels import Labeller
from turnmeter.settings import home, private_folder
from turnmeter.store.ledger.pool import batched
from turnmeter.store.team import objects
from turnmeter.store.team.columns import from_arrow
from turnmeter.store.team.layout import SCHEMA, may_hold_secrets, opened
from turnmeter.store.team.objects import Entry

_STORED: Final = [field for field in SCHEMA if field.name not in ("calls", "blocks")]
# `file` is a hash of the file's entry, and `row` the thread's place in that file.
INDEX_SCHEMA: Final = pa.schema(
    [*_STORED, ("file", pa.int64()), ("row", pa.int64()), ("key_id", pa.string())]
)

HEADS_AT_A_TIME: Final = 10_000
_FILES_WORTH_KEEPING: Final = 50
_GROUPS: Final = 200  # new files are read, and their rows joined, in about this many


def file_id(entry: Entry) -> int:
    return xxh3_64_intdigest(os.fsencode(" ".join(entry))) >> 1


@contextmanager
def read_index(entries: Sequence[Entry], place: str) -> Iterator[pa.Table]:
    """Pushed files never change, so the rows of a large place are kept and only new files are read."""
    name = xxh3_64_hexdigest(os.fsencode(place)) + ".arrow"
    listed = pa.array(map(file_id, entries), pa.int64())
    kept = _load(name)
    kept = rows_at(kept, np.flatnonzero(pc.is_in(kept["file"], listed)))
    known = set(kept["file"].unique().to_pylist())
    new = [entry for entry in entries if file_id(entry) not in known]
    groups = batched(new, lambda _: 1, len(new) // _GROUPS)
    is_remote = any(objects.is_remote(entry.address) for entry in new)
    index = pa.concat_tables([kept, *objects.for_each(_joined_rows_of, groups, is_remote)])
    if len(key_ids := sorted(index["key_id"].unique().to_pylist())) > 1:
        raise TurnmeterError(
            f"these files were pushed with different team keys ({', '.join(key_ids)}), so a session "
            "might count twice; name one key=… folder, or delete the others and push again with one key"
        )
    with ThreadPoolExecutor(1) as meanwhile:
        if len(new) >= _FILES_WORTH_KEEPING:
            meanwhile.submit(_keep, name, index)
        yield index


def rows_at(table: pa.Table, rows: np.ndarray) -> pa.Table:
    """The rows are ascending. Arrow's own `take` would first copy the whole table."""
    batches, start = [], 0
    for batch in table.to_batches():
        own = rows[slice(*np.searchsorted(rows, (start, start + len(batch))))] - start
        batches.append(batch if np.array_equal(own, np.arange(len(batch))) else batch.take(own))
        start += len(batch)
    return pa.Table.from_batches(batches, table.schema)


def heads_of(index: pa.Table, labeller: Labeller | None = None) -> Iterator[Thread]:
    """Each row's thread, without calls and blocks. With a labeller, only the fields that it reads are set."""
    if labeller:
        read = {field for entry in labeller.of_threads.values() for field in entry.fields}
        marks = ["branch_attempts"] if labeller.reads_attempts else []
        index = index.select([*{"id", "agent", "session", "depth", *read, *marks}])
    for batch in index.to_batches(HEADS_AT_A_TIME):
        yield from from_arrow(batch.to_struct_array(), Thread)


def standing_rows(index: pa.Table) -> pa.ChunkedArray:
    """Whether each row holds a thread that was not withdrawn."""
    withdrawn = index["row_id"].filter(index["withdrawn"])
    return pc.invert(pc.is_in(index["row_id"], withdrawn.combine_chunks()))


def _joined_rows_of(entries: list[Entry]) -> pa.Table:
    return pa.concat_tables(map(_rows_of, entries)).combine_chunks()


def _rows_of(entry: Entry) -> pa.Table:
    with opened(entry.address) as (file, key_id):
        table = file.read([field.name for field in _STORED], use_threads=False)
        count = len(table)
        # An older file lacks the fields that were added since; the cast leaves those null.
        columns = [table[x.name] if x.name in table.schema.names else pa.nulls(count) for x in _STORED]
        own = [np.full(count, file_id(entry)), np.arange(count), pa.repeat(key_id, count)]
        rows = pa.table([*columns, *own], schema=INDEX_SCHEMA)
        return _censored(rows) if may_hold_secrets(file) else rows


def _censored(rows: pa.Table) -> pa.Table:
    """The rows without credentials in their names. Few files have any, so only those are rebuilt."""
    models = pc.struct_field(pc.list_flatten(rows["tallies"]), ["setup", "model"])
    names = [name for column in (rows["project"], rows["subagent"], models) for name in column.unique()]
    if not any(holds_credential(name.as_py() or "") for name in names):
        return rows
    plain = rows.to_pylist()
    for row in plain:
        row["project"] = censored(row["project"])
        row["subagent"] = censored(row["subagent"])
        for tally in row["tallies"]:
            tally["setup"]["model"] = censored(tally["setup"]["model"])
    return pa.Table.from_pylist(plain, INDEX_SCHEMA)


def _load(name: str) -> pa.Table:
    with suppress(OSError, pa.ArrowException), pa.OSFile(str(home() / "places" / name)) as file:
        table = pa.ipc.open_file(file).read_all()
        if table.schema == INDEX_SCHEMA:
            return table
    return INDEX_SCHEMA.empty_table()


def _keep(name: str, index: pa.Table) -> None:
    # A read-only or full home only costs time.
    with suppress(OSError), TemporaryDirectory(dir=private_folder("places")) as scratch:
        with pa.OSFile(f"{scratch}/{name}", "wb") as file, pa.ipc.new_file(file, INDEX_SCHEMA) as writer:
            writer.write_table(index)
        os.replace(f"{scratch}/{name}", home() / "places" / name)
