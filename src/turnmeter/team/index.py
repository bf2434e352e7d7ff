"""One row for each pushed thread, without its calls and blocks: all that a report needs."""

import os
from collections.abc import Sequence
from contextlib import suppress
from tempfile import NamedTemporaryFile
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from turnmeter.errors import TurnmeterError
from turnmeter.settings import home, private_folder
from turnmeter.team import stores
from turnmeter.team.layout import SCHEMA, opened
from turnmeter.team.stores import Entry

_STORED: Final = [field for field in SCHEMA if field.name not in ("calls", "blocks")]
# `file` is a hash of the file's entry, and `row` the thread's place in that file.
INDEX_SCHEMA: Final = pa.schema(
    [*_STORED, ("file", pa.int64()), ("row", pa.int64()), ("key_id", pa.string())]
)

_FILES_WORTH_KEEPING: Final = 50
_FILES_A_BATCH: Final = 64


def file_id(entry: Entry) -> int:
    return xxh3_64_intdigest(os.fsencode(" ".join(entry))) >> 1


def read_index(entries: Sequence[Entry], place: str) -> pa.Table:
    """Pushed files never change, so the rows of a large place are kept and only new files are read."""
    name = xxh3_64_hexdigest(os.fsencode(place)) + ".arrow"
    listed = pa.array(map(file_id, entries), pa.int64())
    batches = [only(batch, pc.is_in(batch["file"], listed)) for batch in _load(name)]
    known = {file for batch in batches for file in batch["file"].unique().to_pylist()}
    new = [entry for entry in entries if file_id(entry) not in known]
    for start in range(0, len(new), _FILES_A_BATCH):
        tables = stores.for_each(_rows_of, new[start : start + _FILES_A_BATCH])
        batches += pa.concat_tables(tables).combine_chunks().to_batches()
    if len(new) >= _FILES_WORTH_KEEPING:
        _keep(name, batches)
    index = pa.Table.from_batches(batches, INDEX_SCHEMA)
    if len(key_ids := sorted(index["key_id"].unique().to_pylist())) > 1:
        raise TurnmeterError(
            f"these files were pushed with different team keys ({', '.join(key_ids)}), so a session "
            "might count twice; name one key=… folder, or delete the others and push again with one key"
        )
    return index


def only(batch: pa.RecordBatch, wanted: pa.Array) -> pa.RecordBatch:
    """Filtering copies, even when it keeps every row."""
    return batch if wanted.true_count == len(batch) else batch.filter(wanted)


def standing_rows(index: pa.Table) -> pa.ChunkedArray:
    """Whether each row holds a thread that was not withdrawn."""
    withdrawn = index["row_id"].filter(index["withdrawn"])
    return pc.invert(pc.is_in(index["row_id"], withdrawn.combine_chunks()))


def _rows_of(entry: Entry) -> pa.Table:
    with opened(entry.address) as (file, key_id):
        table = file.read([field.name for field in _STORED], use_threads=False)
        count = len(table)
        # An older file lacks the fields that were added since; the cast leaves those null.
        columns = [table[x.name] if x.name in table.schema.names else pa.nulls(count) for x in _STORED]
        own = [np.full(count, file_id(entry)), np.arange(count), pa.repeat(key_id, count)]
        return pa.table([*columns, *own], schema=INDEX_SCHEMA)


def _load(name: str) -> list[pa.RecordBatch]:
    with suppress(OSError, pa.ArrowException), pa.OSFile(str(home() / "places" / name)) as file:
        table = pa.ipc.open_file(file).read_all()
        if table.schema == INDEX_SCHEMA:
            return list(table.to_batches())
    return []


def _keep(name: str, batches: list[pa.RecordBatch]) -> None:
    with suppress(OSError):  # a read-only home only costs time
        folder = private_folder("places")
        with (
            NamedTemporaryFile(dir=folder, delete=False) as file,
            pa.ipc.new_file(file, INDEX_SCHEMA) as writer,
        ):
            for batch in batches:
                writer.write_batch(batch)
        os.replace(file.name, folder / name)
