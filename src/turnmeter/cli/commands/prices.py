from datetime import UTC

import click

from turnmeter.cli.output import Output, notice, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Setup
from turnmeter.query.selection import period_named
from turnmeter.render.terminal.prices import draw_prices, draw_update
from turnmeter.reports.prices import model_prices
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.unusable import unusable_rows
from turnmeter.settings import load_settings, settings_path


@click.command("prices")
@click.argument("model", required=False)
@click.option("--date", default="today", metavar="DATE", help="The prices of this day.  [default: today]")
@click.option("--platform", default="", metavar="NAME", help="bedrock, vertex, azure, openrouter, …")
@click.option("--tier", default="", metavar="NAME", help="fast, batch, flex, priority, …")
@click.option("--region", default="", metavar="NAME", help="A region that costs extra, such as us.")
@click.option("--update", is_flag=True, help="Fetch genai-prices' newest published data, and keep it.")
@click.option("--url", metavar="URL", help="With --update, fetch it from this mirror.")
@output_options
def command(
    output: Output,
    model: str | None,
    date: str,
    platform: str,
    tier: str,
    region: str,
    update: bool,
    url: str | None,
) -> None:
    """The rates used for a model, and where they come from.

    \b
      turnmeter prices claude-opus-5-5
      turnmeter prices gpt-5.6-sol --date 2026-09-01 --tier priority
      turnmeter prices --update
    """
    if not model and not update:
        raise click.UsageError("Name a MODEL, or pass --update.")
    if url and not update:
        raise click.UsageError("--url needs --update.")
    if update:
        _update(url, None if model else output)
    if model:
        _show(Setup(model, platform=platform.lower(), tier=tier.lower(), region=region.lower()), date, output)


def _update(url: str | None, output: Output | None) -> None:
    """Without an `output`, the outcome is only a notice before the model's rates."""
    from turnmeter.rules.prices.update import update_prices

    result = update_prices(url)
    if output:
        output.emit(result, [result], lambda: draw_update(result))
    else:
        notice(draw_update(result).replace("\n", " "))


def _show(setup: Setup, date: str, output: Output) -> None:
    try:
        midnight = period_named(date, UTC)[0]
    except TurnmeterError as error:
        raise click.BadParameter(str(error), param_hint="--date") from None
    prices = Prices(load_settings())
    for fault in unusable_rows(prices):
        notice(f"{settings_path()}: {fault}")
    try:
        result = model_prices(prices, setup, midnight)
    finally:
        prices.catalog.save()
    output.emit(result, result.rows, lambda: draw_prices(result))
