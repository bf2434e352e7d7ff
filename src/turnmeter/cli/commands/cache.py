import click

from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.common import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.cache import draw_cache
from turnmeter.reports.cache import cache_report
from turnmeter.store.inputs import Inputs


@click.command("cache")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output) -> None:
    """Each cache miss: its cost, its cause and the fix.

    \b
      turnmeter cache --since 7d
      turnmeter cache traffic.jsonl --csv
    """
    with inputs.store() as store:
        result = cache_report(store, scope)
        empty = "" if result.total.billed_usd else why_empty(store, scope)
    output.emit(result, result.misses, lambda: empty or draw_cache(result))
