"""One question that takes 40 look-ups: as a plain loop, with caching, and from the model's own script."""

import argparse
import json
import random
from dataclasses import asdict, dataclass

import anthropic
from harness import started
from standin import Program, Request, ToolUse

import turnmeter

MODEL = "claude-sonnet-5"
QUESTION = "Which warehouse has the most late shipments? Answer with its id."
WAREHOUSES = [f"W{number:02}" for number in range(1, 41)]


@dataclass
class Shipment:
    order: str
    carrier: str
    promised_days: int
    actual_days: int


def list_warehouses() -> list[str]:
    """The ids of all warehouses."""
    return WAREHOUSES


def shipments(warehouse: str) -> list[Shipment]:
    """A warehouse's shipments of last month."""
    chance = random.Random(warehouse)
    return [
        Shipment(f"{warehouse}-{n:03}", chance.choice(["rail", "road", "air"]), 4, chance.randint(1, 6))
        for n in range(70)
    ]


def plain(client) -> str:
    """The SDK's own tool runner, as it comes."""

    @anthropic.beta_tool(name="list_warehouses", description=list_warehouses.__doc__)
    def listed() -> str:
        return json.dumps(list_warehouses())

    @anthropic.beta_tool(name="shipments", description=shipments.__doc__)
    def looked_up(warehouse: str) -> str:
        return json.dumps(list(map(asdict, shipments(warehouse))), separators=(",", ":"))

    messages = [{"role": "user", "content": QUESTION}]
    runner = client.beta.messages.tool_runner(
        model=MODEL, max_tokens=1024, tools=[listed, looked_up], messages=messages, thread=False
    )
    return runner.until_done().content[-1].text


def cached(client) -> str:
    transcript = turnmeter.Transcript(MODEL, tools=[list_warehouses, shipments])
    return turnmeter.run_tools(client, transcript, QUESTION).text


def programmatic(client) -> str:
    transcript = turnmeter.Transcript(MODEL, tools=[list_warehouses, shipments], programmatic=True)
    return turnmeter.run_tools(client, transcript, QUESTION, workers=8).text


def count_late(rows: list[dict]) -> int:
    return sum(row["actual_days"] > row["promised_days"] for row in rows)


PROGRAM = """
import asyncio, json
ids = json.loads(await list_warehouses({}))
results = await asyncio.gather(*(shipments({"warehouse": id}) for id in ids))
late = [sum(row["actual_days"] > row["promised_days"] for row in json.loads(rows)) for rows in results]
print(ids[late.index(max(late))])
"""


def scripted_model(request: Request):
    """It knows only what the request shows it."""
    results = [part.text for part in request.results]
    if "code_execution" in request.tools:
        return f"It is {results[-1].strip()}." if results else Program(PROGRAM)
    if not results:
        return ToolUse("list_warehouses")
    ids, *found = map(json.loads, results)
    if len(found) < len(ids):
        return ToolUse("shipments", {"warehouse": ids[len(found)]})
    return f"It is {ids[found.index(max(found, key=count_late))]}."


def main() -> None:
    worst = max(WAREHOUSES, key=lambda name: count_late(list(map(asdict, shipments(name)))))
    with started(argparse.ArgumentParser(description=__doc__)) as harness:
        for way in (plain, cached, programmatic):
            with harness.run("late-shipments", way.__name__, scripted_model) as (client, attempt):
                answer = way(client)
                attempt.outcome(worst in answer, "names the right warehouse")
            print(f"{way.__name__:<14}${attempt.cost_usd:.4f}  {answer}")
        harness.show("compare plain cached programmatic")


if __name__ == "__main__":
    main()
