import click

from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.common import by_option, input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.query.disk_rows import DiskRows
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.render.terminal.report import draw_report
from turnmeter.reports.usage import GROUPS, PERIODS, Report, report
from turnmeter.store.inputs import Inputs

UNGROUPED = ("call", "limit-window")
MAX_CALLS_DRAWN = 250_000


@click.command("report")
@by_option([*PERIODS, *GROUPS, *UNGROUPED], default="day")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, by: tuple[str, ...]) -> None:
    """Tokens and cost by day, session, model and more.

    \b
      turnmeter report --by week
      turnmeter report --by project,model --since 2026-07 --csv
    """
    if len(by) > 1 and set(UNGROUPED) & set(by):
        raise click.UsageError("--by call and --by limit-window do not combine with other groups.")
    with inputs.store() as store:
        result = _report(store, scope, by)
        rows = _calls(store, scope, output, result.total["calls"]) if by == ("call",) else result.rows
        empty = "" if rows else why_empty(store, scope)
    output.emit(
        result._asdict() | {"rows": rows},
        rows,
        lambda: empty or draw_report(result._replace(rows=list(rows)), by),
    )


def _report(store: Store, scope: Scope, by: tuple[str, ...]) -> Report:
    if by == ("limit-window",):
        from turnmeter.reports.limits import report_limit_windows

        return report_limit_windows(store, scope)
    return report(store, scope, () if by == ("call",) else by)


def _calls(store: Store, scope: Scope, output: Output, count: int) -> DiskRows:
    from turnmeter.reports.listing import list_calls

    if output.format == "text" and count > MAX_CALLS_DRAWN:
        raise TurnmeterError(f"a table holds up to {MAX_CALLS_DRAWN:,} calls; use a filter, --csv or --json")
    return list_calls(store, scope)
