import click

from turnmeter.analysis.cache.report import cache_report
from turnmeter.analysis.selection import Scope
from turnmeter.cli.empty import why_empty
from turnmeter.cli.inputs import Inputs
from turnmeter.cli.options import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.views.cache import draw_cache


@click.command("cache")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output) -> None:
    """Each cache miss: its cost, its cause and the fix.

    \b
      turnmeter cache --since 7d
      turnmeter cache traffic.jsonl --csv
    """
    with inputs.books() as books:
        result = cache_report(books, scope)
        empty = "" if result["total"]["billed_usd"] else why_empty(books, scope)
    output.emit(result, result["misses"], lambda: empty or draw_cache(result))
