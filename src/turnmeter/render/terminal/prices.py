"""Draws a model's rates."""

from typing import TYPE_CHECKING, Final

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, table
from turnmeter.reports.prices import ModelPrices
from turnmeter.reports.results import cells_of
from turnmeter.rules.prices.rates import COUNTS

if TYPE_CHECKING:
    from turnmeter.rules.prices.update import PriceUpdate

_MODELS_NAMED: Final = 8


def draw_prices(prices: ModelPrices) -> str:
    columns = [Column("prompt_above", "prompt", lambda above: f"over {above:,}" if above else "any")]
    columns += [Column(name, name.replace("_", " "), lambda rate: f"{rate:g}") for name in COUNTS]
    facts = [
        "Dollars per million tokens. A long write lasts 1h at Anthropic and 12h at OpenAI.",
        *(f"Each {name} costs {text.money(fee)}." for name, fee in prices.fees_usd.items()),
        *(f"Applied: {modifier}." for modifier in prices.modifiers),
        *([f"In force since {prices.since}."] if prices.since else []),
        *([f"Context window: {prices.context_window:,} tokens."] if prices.context_window else []),
        f"Source: {prices.source}",
        *prices.notes,
    ]
    rates = table(columns, list(map(cells_of, prices.rows)))
    return f"{text.heading(prices.entry)}\n{rates}\n\n{text.notes(facts)}"


def draw_update(update: "PriceUpdate") -> str:
    lines = [f"Fetched the prices of {update.models:,} models from {update.url}."]
    for label, names in (("New", update.added), ("Changed", update.changed)):
        if names:
            rest = len(names) - _MODELS_NAMED
            lines.append(f"{label}: {', '.join(names[:_MODELS_NAMED])}{f' and {rest} more' * (rest > 0)}.")
    if not update.added and not update.changed:
        lines.append("No price has changed.")
    return "\n".join(map(text.safe, lines))
