import click

from turnmeter.cli.options.common import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.table import Column, table
from turnmeter.store.inputs import Inputs
from turnmeter.store.ledger.sql import VIEWS, query


@click.command(
    "sql", epilog="\n\n".join(f"{name}: {view.columns.replace(' ', ', ')}" for name, view in VIEWS.items())
)
@click.argument("sql")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, sql: str) -> None:
    """Query the views calls, blocks and threads, in SQLite's dialect.

    \b
      turnmeter ledger sql "SELECT model, sum(cost_usd) FROM calls GROUP BY 1"
    """
    with inputs.store() as store:
        names, rows = query(store, scope, sql)
    has_text = {name for row in rows for name, value in row.items() if isinstance(value, str | bytes)}
    columns = [Column(name, name, None if name in has_text else _number) for name in names]
    output.emit({"rows": rows}, rows, lambda: table(columns, rows) or "No rows.")


def _number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.4f}"
