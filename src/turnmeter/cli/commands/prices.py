from datetime import UTC, datetime
from typing import Any

import click

from turnmeter.cli.output import Output, output_options
from turnmeter.errors import TurnmeterError
from turnmeter.model.cost import dollars
from turnmeter.model.thread import Meter, Setup
from turnmeter.query.selection import period_named
from turnmeter.render.terminal.prices import draw_prices
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.rates import COUNTS, Rates
from turnmeter.settings import load_settings, settings_path


@click.command("prices")
@click.argument("model")
@click.option("--date", default="today", metavar="DATE", help="The prices of this day.  [default: today]")
@click.option("--platform", default="", metavar="NAME", help="bedrock, vertex, azure, openrouter, …")
@click.option("--tier", default="", metavar="NAME", help="fast, batch, flex, priority, …")
@click.option("--region", default="", metavar="NAME", help="A region that costs extra, such as us.")
@output_options
def command(output: Output, model: str, date: str, platform: str, tier: str, region: str) -> None:
    """The rates used for a model, and where they come from.

    \b
      turnmeter prices claude-opus-5-5
      turnmeter prices gpt-5.6-sol --date 2026-09-01 --tier priority
    """
    prices = Prices(load_settings())
    setup = Setup(model, platform=platform.lower(), tier=tier.lower(), region=region.lower())
    try:
        time = period_named(date, UTC)[0]
    except TurnmeterError as error:
        raise click.BadParameter(str(error), param_hint="--date") from None
    steps = prices.steps(setup, time)
    prices.catalog.save()
    rates = steps[0]
    if rates.missing == COUNTS:
        reason = " ".join(rates.assumptions) or f"'{model}' is unpriced."
        raise TurnmeterError(f"{reason} Add its rates, or an alias, to {settings_path()}")
    result: dict[str, Any] = {
        "model": model,
        "entry": rates.entry,
        "source": rates.source,
        "since": f"{datetime.fromtimestamp(rates.since, UTC):%Y-%m-%d}" if rates.since else None,
        "context_window": rates.window or None,
        "modifiers": rates.modifiers,
        "rows": [_row(above, step) for above, step in steps.items()],
        "fees_usd": {
            x.value: dollars(rates.fees[x]) for x in (Meter.WEB_SEARCH, Meter.FILE_SEARCH) if x in rates.fees
        },
        "notes": rates.assumptions,
    }
    output.emit(result, result["rows"], lambda: draw_prices(result))


def _row(above: int, rates: Rates) -> dict[str, Any]:
    per_million = {name: None if name in rates.missing else getattr(rates, name) / 10**6 for name in COUNTS}
    return {"prompt_above": above, **per_million}
