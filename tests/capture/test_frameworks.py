"""Agents on real frameworks, which build their own clients, are metered exactly by `turnmeter.meter()`."""

from importlib.util import find_spec

import pytest
from meter_helpers import CLAUDE, GEMINI, GPT, MANUAL, calls, looks_up_the_weather, run, threads
from standin import ToolUse

pytestmark = pytest.mark.integration

OPENING = f'''
import asyncio, json, turnmeter
turnmeter.meter()
asyncio.set_event_loop(events := asyncio.new_event_loop())
CLAUDE, GPT, GEMINI, MANUAL = {(CLAUDE, GPT, GEMINI, MANUAL)}
def weather(city: str) -> str:
    """The weather in a city."""
    return "sunny"
'''
CLOSING = """
for number, way in enumerate(ways):
    with turnmeter.task(f"way {number}"):
        answer = way()
        print(events.run_until_complete(answer) if asyncio.iscoroutine(answer) else answer)
try:
    with turnmeter.task("penniless", budget_usd=0):
        ways[0]()
except turnmeter.BudgetExceeded:
    print("stopped")
"""
AGENTS = {
    "pydantic_ai": """
from pydantic_ai import Agent
def agent(model):
    return Agent(model, instructions=MANUAL, tools=[weather], model_settings={"anthropic_cache": True})
async def streamed(model):
    async with agent(model).run_stream("Oslo?") as result:
        return await result.get_output()
ways = [
    lambda: agent(f"anthropic:{CLAUDE}").run_sync("Oslo?").output,
    lambda: streamed("openai-chat:gpt-4.1"),
    lambda: streamed(f"openai-responses:{GPT}"),
    lambda: streamed(f"google:{GEMINI}"),
]
""",
    "langchain": """
from langchain.agents import create_agent
def agent(model):
    return create_agent(model, [weather], system_prompt=MANUAL)
question = {"messages": [("user", "Oslo?")]}
async def streamed(model):
    return "".join([piece.text async for piece, _ in agent(model).astream(question, stream_mode="messages")])
ways = [
    lambda: agent(f"anthropic:{CLAUDE}").invoke(question)["messages"][-1].text,
    lambda: agent(f"openai:{GPT}").invoke(question)["messages"][-1].text,
    lambda: streamed(f"anthropic:{CLAUDE}"),
]
""",
    "litellm": """
import litellm
tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
async def loop(complete):
    messages = [{"role": "system", "content": MANUAL}, {"role": "user", "content": "Oslo?"}]
    while (message := await complete(messages=messages, tools=tools)).tool_calls:
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "sunny"}
        messages += [message, result]
    return message.content
async def whole(**request):
    return litellm.completion(f"anthropic/{CLAUDE}", **request).choices[0].message
def streamed(model):
    async def complete(**request):
        request |= {"stream": True, "stream_options": {"include_usage": True}}
        stream = await litellm.acompletion(model, **request)
        return litellm.stream_chunk_builder([chunk async for chunk in stream]).choices[0].message
    return loop(complete)
ways = [
    lambda: events.run_until_complete(loop(whole)),
    lambda: streamed(f"anthropic/{CLAUDE}"),
    lambda: streamed(f"openai/{GPT}"),
]
""",
    "agents": """
from agents import Agent, Runner, function_tool
agent = Agent("forecaster", instructions=MANUAL, model=GPT, tools=[function_tool(weather)])
async def streamed():
    result = Runner.run_streamed(agent, "Oslo?")
    [event async for event in result.stream_events()]
    return result.final_output
ways = [lambda: events.run_until_complete(Runner.run(agent, "Oslo?")).final_output, streamed]
""",
}


@pytest.mark.parametrize("framework", AGENTS)
def test_one_line_meters_the_agent(provider, turnmeter, monkeypatch, framework):
    if not find_spec(framework):
        pytest.skip(f"{framework} is not installed; it comes with the `integration` extra")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    provider.provider.model = looks_up_the_weather

    stdout, _ = run("-c", OPENING + AGENTS[framework] + CLOSING)

    *ways, stopped = threads()
    assert stdout.count("It is sunny in Oslo.") == len(ways) > 1
    assert [(thread.attempt.task, len(thread.calls)) for thread in ways] == [
        (f"way {n}", 2) for n in range(len(ways))
    ]
    assert (stopped.attempt.criterion, stdout.split()[-1]) == ("over budget", "stopped")
    assert turnmeter.tokens() == provider.totals()
    assert turnmeter.json("report")["total"]["calls"] == len(provider.served)


NAMED = {
    "pydantic_ai": """
from pydantic_ai import Agent
researcher = Agent(f"anthropic:{CLAUDE}", name="researcher")
async def weather(city: str) -> str:
    return (await researcher.run(city)).output
planner = Agent(f"anthropic:{CLAUDE}", name="planner", tools=[weather])
async def main():
    async with planner.run_stream("Oslo?") as result:
        await result.get_output()
""",
    "langchain": """
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langgraph.graph import START, MessagesState, StateGraph
model = init_chat_model(f"anthropic:{CLAUDE}")
graph = StateGraph(MessagesState)
graph.add_node("researcher", lambda state: {"messages": [model.invoke(state["messages"])]})
graph.add_edge(START, "researcher")
async def main():
    await graph.compile().ainvoke({"messages": [("user", "Oslo?")]})
    create_agent(model, [weather], name="planner").invoke({"messages": [("user", "Oslo?")]})
""",
    "agents": """
from agents import Agent, Runner
researcher = Agent("researcher", model=GPT)
planner = Agent("planner", model=GPT, tools=[researcher.as_tool("weather", "The weather.")])
async def main():
    await Runner.run(planner, "Oslo?")
""",
}


@pytest.mark.parametrize("framework", NAMED)
def test_a_frameworks_agents_and_nodes_are_spans(provider, monkeypatch, framework):
    if not find_spec(framework):
        pytest.skip(f"{framework} is not installed; it comes with the `integration` extra")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    arguments = {"input" if framework == "agents" else "city": "Oslo"}
    provider.provider.model = lambda x: (
        ToolUse("weather", arguments) if x.tools and not x.results else "Sunny."
    )

    run("-c", OPENING + NAMED[framework] + 'with turnmeter.span("trip"): events.run_until_complete(main())')

    assert sorted(call.setup.span for call in calls()) == ["trip/planner", "trip/planner", "trip/researcher"]
