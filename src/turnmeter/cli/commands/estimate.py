from collections.abc import Callable
from typing import Any

import click
from msgspec.structs import replace

from turnmeter.cli.options.amounts import SHARE
from turnmeter.cli.options.policy import policy_options, replay_rows
from turnmeter.cli.output import Output, output_options
from turnmeter.engine.replay.sketch import Sketch
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Setup, StatedRates
from turnmeter.policy.settings import Policy
from turnmeter.render.terminal.replay import draw_estimate
from turnmeter.reports.estimate import MAX_STEPS, estimate
from turnmeter.reports.whatif import Sweep
from turnmeter.rules.models import maker_of
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.units import frame_named, seconds_named, tokens_named
from turnmeter.settings import load_settings

PRICE = click.FloatRange(0, 1e6)


def parsed(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    def callback(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except TurnmeterError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def tokens_option(name: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        name, name[2:] + "_tokens", default="0", metavar="TOKENS", callback=parsed(tokens_named), help=help
    )


@click.command("estimate")
@click.option(
    "--steps", type=click.IntRange(1, MAX_STEPS), required=True, metavar="N", help="How many calls it makes."
)
@tokens_option("--prefix", "The first prompt: tools, system prompt and task.")
@tokens_option("--growth", "All that a step adds to the history, its output included.")
@tokens_option("--output", "The output of each call.")
@tokens_option("--tools", "The part of the prefix that is tool definitions.")
@click.option(
    "--gap", default="0", metavar="TIME", callback=parsed(seconds_named), help="Time between calls."
)
@click.option(
    "--image", metavar="WxH", callback=parsed(frame_named), help="One image a call, beside the growth."
)
@click.option("--prefix-changes", is_flag=True, help="The prefix changes before each call.")
@click.option("--separate", is_flag=True, help="Each call is a question of its own, of --growth tokens.")
@click.option("--model", default="", metavar="NAME", help="Use this model's prices and cache rules.")
@click.option("--input-price", type=PRICE, metavar="PRICE", help="Per million tokens, in any currency.")
@click.option("--output-price", type=PRICE, metavar="PRICE", help="Per million tokens.")
@click.option(
    "--read-factor", type=SHARE, default="10%", show_default=True, help="Of --input-price, for a cache read."
)
@policy_options
@output_options
def command(output: Output, policy: Policy, sweep: Sweep | None, model: str, **given: Any) -> None:
    """The cost of an agent that is not built yet.

    \b
      turnmeter estimate --steps 90 --prefix 20k --growth 3k --model claude-opus-5
      turnmeter estimate --steps 6 --prefix 10k --growth 1k --output 500 \\
          --input-price 1 --output-price 5 --cache prefix
    """
    rates = _stated_rates(*(given.pop(name) for name in ("input_price", "output_price", "read_factor")))
    if not model and (rates.input is None or (rates.output is None and given["output_tokens"])):
        raise click.UsageError("Give --model, or --input-price and --output-price.")
    setup = Setup(model, maker_of(model), rates=rates if model else replace(rates, output=rates.output or 0))
    sketch = Sketch(setup=setup, **{name.removesuffix("_tokens"): value for name, value in given.items()})
    prices = Prices(load_settings())
    result = estimate(sketch, policy, prices, sweep)
    prices.catalog.save()
    rows = replay_rows(result)
    output.emit(result, rows, lambda: draw_estimate(result, in_dollars=rates == StatedRates()))


def _stated_rates(input_price: float | None, output_price: float | None, read_factor: float) -> StatedRates:
    """Writes cost 1.25 times the input, or twice for the long lifetime."""
    output = None if output_price is None else round(output_price * 10**6)
    if input_price is None:
        return StatedRates(output=output)
    input, write, long_write, read = (
        round(input_price * 10**6 * factor) for factor in (1, 1.25, 2, read_factor)
    )
    return StatedRates(input, write, long_write, read, output)
