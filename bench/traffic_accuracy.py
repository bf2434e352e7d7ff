"""Compares computed costs with what OpenRouter billed, and sorts the differences by their cause.

python bench/traffic_accuracy.py FILE.jsonl... [--list]
"""

import json
import sys
from collections import Counter

from msgspec.structs import replace

from turnmeter.ingest.formats.traffic import seconds_of
from turnmeter.model.cost import dollars
from turnmeter.providers.exchange import exchange_of
from turnmeter.providers.wire import events_of, merged
from turnmeter.rules.prices.lookup import Prices

AGREES = "within 1%"
UNPRICED = "no price"


def near(one, other):
    return abs(one - other) <= 0.01 * other


def verdict(call, rates, computed, answer):
    """A cause is named only where the answer's own fields show it."""
    billed = dollars(call.recorded_cost)
    if rates.unpriced_tokens(call):
        return UNPRICED
    if near(computed, billed):
        return AGREES
    parts = answer["usage"].get("cost_details") or {}
    for_tokens = sum(cost or 0 for name, cost in parts.items() if name != "upstream_inference_cost")
    if for_tokens and not near(for_tokens, billed):
        return "a fee beside the tokens (search, per request)"
    if call.meters:
        return "audio or images at another rate"
    if not call.setup.provider:
        return "open model: each host behind OpenRouter has its own price"
    return "closed model at another price than the list's"


def billed_calls(lines):
    for line in lines:
        time = seconds_of(line["time"])
        exchange = exchange_of(line["url"], line["status"], None, line["response"], time=time)
        if exchange and exchange.calls[-1].recorded_cost is not None:
            yield (
                exchange.calls,
                merged([one.get("response", one) for one in events_of(line["response"])]),
            )


def main(paths, listing):
    lines = {}
    for path in paths:
        with open(path, "rb") as file:
            for number, line in enumerate(map(json.loads, file)):
                if "openrouter.ai" in line["url"]:
                    lines[line.get("source", path), line.get("seq", number)] = line
    prices = Prices()
    for title, with_host_rates in (
        ("From price lists alone", False),
        ("As reported, with hosts' rates", True),
    ):
        verdicts = Counter()
        for (*parts, call), answer in billed_calls(lines.values()):
            if not with_host_rates:
                call.setup = replace(call.setup, rates=None)
            rates = prices.of(call)
            computed = dollars(sum(map(rates.cost, (*parts, call))))
            verdicts[found := verdict(call, rates, computed, answer)] += 1
            if listing and found != AGREES:
                ratio = computed / dollars(call.recorded_cost or 1)
                print(found, call.setup.model, answer.get("provider"), f"{ratio:.2f}", sep="\t")
        priced = verdicts.total() - verdicts[UNPRICED]
        print(f"{title}: {verdicts[AGREES] / priced:.1%} of {priced} priced answers are {AGREES}")
        for cause, count in verdicts.most_common():
            print(f"{count:5}  {cause}")


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--list"], "--list" in sys.argv)
