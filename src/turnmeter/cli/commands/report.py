import click

from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.common import by_option, input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.query.dimensions import OF_CALLS
from turnmeter.query.selection import Scope
from turnmeter.query.store import Store
from turnmeter.render.terminal.report import draw_calls, draw_report
from turnmeter.reports.results import cells_of
from turnmeter.reports.usage import Figures, Report, report
from turnmeter.store.inputs import Inputs

UNGROUPED = ("call", "limit-window")
MAX_CALLS_DRAWN = 250_000


@click.command("report")
@by_option([*OF_CALLS, *UNGROUPED], default="day")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Only the costliest rows.")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, by: tuple[str, ...], top: int | None) -> None:
    """Tokens and cost by day, session, model and more.

    \b
      turnmeter report --by week
      turnmeter report --by session --top 10 --branch main
      turnmeter report --by project,model --since 2026-07 --csv
    """
    if len(by) > 1 and set(UNGROUPED) & set(by):
        raise click.UsageError("--by call and --by limit-window do not combine with other groups.")
    if top and by == ("limit-window",):
        raise click.UsageError("Windows overlap, so --top cannot add up the others.")
    with inputs.store() as store:
        result = _report(store, scope, by, top)
        if by == ("call",) and result.rows:
            return _emit_calls(store, scope, output, result, top)
        empty = "" if result.rows else why_empty(store, scope)
    return output.emit(result, result.rows, lambda: empty or draw_report(result, by))


def _report(store: Store, scope: Scope, by: tuple[str, ...], top: int | None) -> Report[Figures]:
    if by == ("limit-window",):
        from turnmeter.reports.limits import report_limit_windows

        return report_limit_windows(store, scope)
    return report(store, scope, () if by == ("call",) else by, top)


def _emit_calls(store: Store, scope: Scope, output: Output, whole: Report[Figures], top: int | None) -> None:
    from turnmeter.reports.listing import costliest_calls, list_calls

    if top:
        result = costliest_calls(store, scope, top)
        return output.emit(result, result.rows, lambda: draw_calls(list(map(cells_of, result.rows)), result))
    if output.format == "text" and whole.total.calls > MAX_CALLS_DRAWN:
        raise TurnmeterError(f"a table holds up to {MAX_CALLS_DRAWN:,} calls; use a filter, --csv or --json")
    rows = list_calls(store, scope)
    return output.emit(whole, rows, lambda: draw_calls(list(rows), whole))
