import click

from turnmeter.analysis.replay.whatif import whatif
from turnmeter.analysis.selection import Scope
from turnmeter.cli.inputs import Inputs
from turnmeter.cli.options import input_options
from turnmeter.cli.output import Output, output_options
from turnmeter.cli.policy_options import Sweep, policy_options
from turnmeter.rules.policy import AS_RAN, Policy
from turnmeter.views.replay import draw_whatif


@click.command("whatif")
@policy_options
@input_options
@output_options
def command(inputs: Inputs, scope: Scope, output: Output, policy: Policy, sweep: Sweep | None) -> None:
    """Replay your sessions under other settings.

    Settings combine. With none, it shows how closely the replay follows the bill.

    \b
      turnmeter whatif --ttl 1h --compact-at 350k
      turnmeter whatif --keep-images 3 --sweep prune-every
    """
    with inputs.books() as books:
        result = whatif(books, scope, policy, sweep, blind=policy == AS_RAN and not sweep)
    rows = result.get("sweep") or [{key: x for key, x in result.items() if not isinstance(x, dict | list)}]
    output.emit(result, rows, lambda: draw_whatif(result, policy))
