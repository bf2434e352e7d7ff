import sys
from datetime import datetime
from io import TextIOWrapper
from pathlib import Path
from typing import IO

import click

from turnmeter.cli.options.common import input_options
from turnmeter.cli.options.sharing import FILE, anonymize_option, anonymized, created, spare_inputs
from turnmeter.cli.output import notes_option, notices
from turnmeter.errors import TurnmeterError
from turnmeter.extras import install_command
from turnmeter.query.disk_rows import DiskRows
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.table import write_csv
from turnmeter.reports.bill import bill
from turnmeter.reports.export import COLUMNS, call_rows
from turnmeter.store.inputs import Inputs
from turnmeter.store.ledger.pool import batched

_ROWS_A_GROUP = 50_000


def _write_csv(rows: DiskRows, file: IO[bytes]) -> None:
    text = TextIOWrapper(file, "utf-8-sig", newline="")  # without the mark, Excel garbles accents
    write_csv(rows, text)
    text.detach()


def _write_xlsx(rows: DiskRows, file: IO[bytes]) -> None:
    from turnmeter.render.exports.workbook import write_workbook

    write_workbook(rows, file)


def _write_parquet(rows: DiskRows, file: IO[bytes]) -> None:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise TurnmeterError(f"Parquet needs pyarrow: {install_command('team')}") from None
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), datetime: pa.timestamp("ms", "UTC")}
    schema = pa.schema({name: types[COLUMNS.get(name, str)] for name in rows.names})
    with parquet.ParquetWriter(file, schema) as writer:
        for group in batched(rows, lambda _: 1, _ROWS_A_GROUP):
            writer.write_table(pa.Table.from_pylist(group, schema))


_WRITERS = {".csv": _write_csv, ".xlsx": _write_xlsx, ".parquet": _write_parquet}


@click.command("export")
@click.option(
    "-o",
    "--output",
    "target",
    type=FILE,
    help="A .csv, .xlsx or .parquet file. Without it, CSV is printed.",
)
@anonymize_option
@notes_option
@input_options
def command(inputs: Inputs, scope: Scope, target: Path | None, secret: str | None) -> None:
    """Write one row a call as CSV, Parquet or a live workbook.

    \b
      turnmeter ledger export -o july.xlsx --since 2026-07 --until 2026-07
      turnmeter ledger export runs/ -o runs.parquet
    """
    if target and target.suffix.lower() not in _WRITERS:
        raise click.UsageError(f"--output must end in one of {', '.join(_WRITERS)}.")
    spare_inputs(target, inputs)
    with inputs.store() as store:
        store, scope = anonymized(store, scope, secret)
        rows = call_rows(store, scope)
        notes = bill(store, scope).notes
    if target:
        with created(target) as file:
            _WRITERS[target.suffix.lower()](rows, file)
        notes.append(f"Wrote {len(rows):,} rows to {target}.")
    else:
        write_csv(rows, sys.stdout)
    notices(notes)
