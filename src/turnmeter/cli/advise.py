from typing import Final

import click

from turnmeter.analysis.recent import recent_if_long
from turnmeter.analysis.replay.advice import advise
from turnmeter.analysis.selection import Scope
from turnmeter.cli.inputs import Inputs
from turnmeter.cli.options import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.rules.policy import Policy
from turnmeter.views.advice import draw_advice

_NOT_IN_CSV: Final = ("policy", "setting")


@click.command("advise")
@click.option("--save", type=click.Path(dir_okay=False), help="Save the advised policy, for the runtime.")
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, save: str | None) -> None:
    """What to change, ranked by what it would have saved you.

    A long history is narrowed to its last 30 days, unless you give --since.

    \b
      turnmeter advise
      turnmeter advise traffic.jsonl --save policy.toml
    """
    with inputs.books() as books:
        scope = recent_if_long(books, scope)
        since = scope.selection.stamp(scope.selection.since)
        result = {"since": since and since[:10], **advise(books, scope)}
    if save:
        if len(result["policies"]) > 1:
            raise TurnmeterError(f"choose whose policy to save with --agent: {', '.join(result['policies'])}")
        Policy.of(next(iter(result["policies"].values()), {})).save(save)
    rows = [{key: value for key, value in x.items() if key not in _NOT_IN_CSV} for x in result["advice"]]
    output.emit(result, rows, lambda: draw_advice(result))
