from collections.abc import Sequence
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import IO

import click

from turnmeter.analysis.export import COLUMNS, call_rows
from turnmeter.analysis.report import grand_total
from turnmeter.analysis.selection import Scope
from turnmeter.cli.inputs import Inputs
from turnmeter.cli.options import input_options
from turnmeter.cli.output import notice
from turnmeter.cli.sharing import FILE, anonymize_option, anonymized, spare_inputs, write_file
from turnmeter.errors import TurnmeterError
from turnmeter.views.table import Row, as_csv


def _write_csv(rows: Sequence[Row], file: IO[bytes]) -> None:
    file.write(_csv_text(rows).encode("utf-8-sig"))  # without the mark, Excel garbles accents


def _csv_text(rows: Sequence[Row]) -> str:
    return as_csv(rows) if rows else ",".join(COLUMNS) + "\n"


def _write_xlsx(rows: Sequence[Row], file: IO[bytes]) -> None:
    from turnmeter.views.workbook import write_workbook

    write_workbook(rows, file)


def _write_parquet(rows: Sequence[Row], file: IO[bytes]) -> None:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise TurnmeterError("Parquet needs pyarrow: pip install 'turnmeter[team]'") from None
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), datetime: pa.timestamp("ms", "UTC")}
    schema = pa.schema({name: types[COLUMNS.get(name, str)] for name in (rows[0] if rows else COLUMNS)})
    parquet.write_table(pa.Table.from_pylist(list(rows), schema), file)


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
    with inputs.books() as books:
        books, scope = anonymized(books, scope, secret)
        rows = call_rows(books, scope)
        notes = grand_total(books, scope).notes()
    if target:
        content = BytesIO()
        _WRITERS[target.suffix.lower()](rows, content)
        write_file(target, content.getvalue())
        notes.append(f"Wrote {len(rows):,} rows to {target}.")
    else:
        click.echo(_csv_text(rows), nl=False)
    for note in notes:
        notice(note)
