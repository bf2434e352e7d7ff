"""Draws a model's rates."""

from typing import Any

from turnmeter.render.terminal import text
from turnmeter.render.terminal.table import Column, table
from turnmeter.rules.prices.rates import COUNTS


def draw_prices(prices: dict[str, Any]) -> str:
    columns = [Column("prompt_above", "prompt", lambda above: f"over {above:,}" if above else "any")]
    columns += [Column(name, name.replace("_", " "), lambda rate: f"{rate:g}") for name in COUNTS]
    facts = [
        "Dollars per million tokens. A long write lasts 1h at Anthropic and 12h at OpenAI.",
        *(f"Each {name} costs {text.money(fee)}." for name, fee in prices["fees_usd"].items()),
        *(f"Applied: {modifier}." for modifier in prices["modifiers"]),
        *([f"In force since {prices['since']}."] if prices["since"] else []),
        *([f"Context window: {prices['context_window']:,} tokens."] if prices["context_window"] else []),
        f"Source: {prices['source']}",
        *prices["notes"],
    ]
    return f"{text.heading(prices['entry'])}\n{table(columns, prices['rows'])}\n\n{text.notes(facts)}"
