import click

from turnmeter.analysis.limits import report_limit_windows
from turnmeter.analysis.report import GROUPS, PERIODS, report, report_calls
from turnmeter.analysis.selection import Scope
from turnmeter.cli.empty import why_empty
from turnmeter.cli.inputs import Inputs
from turnmeter.cli.options import by_option, input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.views.report import draw_report

UNGROUPED = {"call": report_calls, "limit-window": report_limit_windows}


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
    if len(by) > 1 and UNGROUPED.keys() & by:
        raise click.UsageError("--by call and --by limit-window do not combine with other groups.")
    with inputs.books() as books:
        result = UNGROUPED[by[0]](books, scope) if by[0] in UNGROUPED else report(books, scope, by)
        empty = "" if result.rows else why_empty(books, scope)
    output.emit(result._asdict(), result.rows, lambda: empty or draw_report(result, by))
