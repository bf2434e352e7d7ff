from typing import Any

import click

from turnmeter.cli.empty import why_empty
from turnmeter.cli.options.amounts import SHARE, Amount
from turnmeter.cli.options.common import input_options
from turnmeter.cli.options.policy import policy_options, replay_rows, require_prices
from turnmeter.cli.output import Output, output_options
from turnmeter.engine.replay.assumptions import Stated
from turnmeter.policy.settings import AS_RAN, Policy
from turnmeter.query.selection import Scope
from turnmeter.render.terminal.replay import draw_whatif
from turnmeter.reports.whatif import Sweep, whatif
from turnmeter.rules.units import tokens_named
from turnmeter.store.inputs import Inputs


@click.command("whatif")
@policy_options
@click.option("--summary", type=tokens_named, metavar="TOKENS", help="Assume a compaction leaves this much.")
@click.option("--reread", type=tokens_named, metavar="TOKENS", help="Assume this much is then read again.")
@click.option(
    "--brief",
    type=tokens_named,
    metavar="TOKENS",
    help="Assume this size for a script or a subagent's brief.",
)
@click.option("--digest", type=SHARE, help="Assume either hands back this share of its reading.")
@click.option(
    "--fetches",
    type=Amount("factor", "0, 0.5 or 2, up to 10", most=10),
    metavar="FACTOR",
    help="Assume this many times the usual fetching of removed text; 0 for none.",
)
@input_options
@output_options
def command(
    inputs: Inputs, scope: Scope, output: Output, policy: Policy, sweep: Sweep | None, **stated: Any
) -> None:
    """Replay your sessions under other settings.

    Settings combine. With none, it shows how closely the replay follows the bill.

    \b
      turnmeter whatif --ttl 1h --compact-at 350k
      turnmeter whatif --keep-images 3 --sweep prune-every
    """
    with inputs.store() as store:
        result = whatif(
            store, scope, policy, sweep, blind=policy == AS_RAN and not sweep, stated=Stated(**stated)
        )
        empty = "" if result.billed_usd else why_empty(store, scope)
    require_prices(result)
    rows = replay_rows(result)
    output.emit(result, rows, lambda: empty or draw_whatif(result, policy))
