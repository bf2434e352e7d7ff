"""A LangChain agent that misses its cache for two reasons, found and fixed one after the other."""

import argparse
from datetime import datetime

from harness import print_gaps, started
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_anthropic import ChatAnthropic
from standin import Request, ToolUse

import turnmeter

MODEL = "claude-sonnet-5-5"
MARKER = {"type": "ephemeral"}
HANDBOOK = "".join(f"Rule {n}: refund an order of class {n} only if it is unopened.\n" for n in range(400))
QUESTION = "Which of the orders 1 to 12 can be refunded?"


def order(number: int) -> str:
    """An order's history."""
    return "".join(f"Order {number}, day {day}: scanned at depot {day % 7}, unopened.\n" for day in range(90))


@dynamic_prompt
def with_the_time(request) -> str:
    return f"It is {datetime.now()}.\n{HANDBOOK}"


def first(place: dict):
    model = ChatAnthropic(model=MODEL, **place).bind(cache_control=MARKER)
    return create_agent(model, [order], middleware=[with_the_time]), QUESTION


def marked(place: dict):
    model = ChatAnthropic(model=MODEL, model_kwargs={"cache_control": MARKER}, **place)
    return create_agent(model, [order], middleware=[with_the_time]), QUESTION


def fixed(place: dict):
    model = ChatAnthropic(model=MODEL, model_kwargs={"cache_control": MARKER}, **place)
    return create_agent(model, [order], system_prompt=HANDBOOK), f"It is {datetime.now()}. {QUESTION}"


def scripted_model(request: Request):
    done = len(request.results)
    return ToolUse("order", {"number": done + 1}) if done < 12 else "All of them."


def main() -> None:
    turnmeter.meter()
    with started(argparse.ArgumentParser(description=__doc__)) as harness:
        for version in (first, marked, fixed):
            with harness.run("refunds", version.__name__, scripted_model) as (client, attempt):
                agent, question = version({"base_url": str(client.base_url), "api_key": client.api_key})
                answer = agent.invoke({"messages": [("user", question)]})["messages"][-1].text
                attempt.outcome(bool(answer), "answers")
            harness.show(f"cache {version.__name__}")
        harness.show("whatif first --cache all")
        harness.show("check fixed --stable-prefix")
        print_gaps({"fixed": (harness.predicted("first --cache all --stable-prefix"), attempt.cost_usd)})


if __name__ == "__main__":
    main()
