import asyncio
import json
import threading
from dataclasses import dataclass

import pytest
from standin import Pause, Program, Refusal, ToolUse
from transcript_helpers import CLAUDE, GPT, MANUAL, script, texts, transcript_of, weather

from turnmeter import (
    BudgetExceeded,
    Tool,
    Transcript,
    TurnmeterError,
    meter,
    run_tools,
    run_tools_async,
    subagent,
    task,
)

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")
pytestmark = pytest.mark.filterwarnings("ignore:.*too short to cache")

OSLO = ToolUse("weather", {"city": "Oslo"})
LOG = "".join(f"line {n}: {'disk Full' if n == 4321 else 'fine'}\r\n" for n in range(9000))


@dataclass
class Stock:
    units: int


@dataclass
class Tree:
    branches: list["Tree"]


def stock(item: str) -> Stock:
    """What is left of an item."""
    return Stock({"nails": 7, "screws": 5}[item])


def prune(tree: Tree) -> str:
    return "Pruned."


def log() -> str:
    return LOG


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_each_call_of_a_reply_gets_its_result_or_its_error(provider, client_for, model):
    calls = [
        ToolUse("weather", {"city": "Oslo", "days": "3"}),
        ToolUse("stock", {"item": "nails"}),
        ToolUse("stock", {"item": "glue"}),
        ToolUse("weather", {"town": "Oslo"}),
        ToolUse("absent"),
    ]
    asked = script(provider, calls, "Done.")

    answer = run_tools(client_for(model), transcript_of(model, tools=[weather, stock]), "Go.")

    sunny, units, failed, invalid, absent = texts(asked[1])
    assert answer == ("Done.", "end_turn", 2)
    assert (sunny, units) == ("Sunny in Oslo for 3.", '{"units":7}')
    assert failed.endswith("KeyError: 'glue'")
    assert "city" in invalid
    assert absent.endswith("There is no tool named 'absent'.")
    assert provider.served[1].raw.count(b'"Error:"' if model == GPT else b'"is_error"') == 3


def test_a_function_is_described_by_its_hints_and_the_sdks_tools_fit_too(provider, claude):
    assert Tool(weather).definition == {
        "name": "weather",
        "description": "The weather in a city.",
        "input_schema": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "days": {"type": "integer", "default": 1}},
            "required": ["city"],
            "additionalProperties": False,
        },
    }
    asked = script(provider, OSLO, "Done.")
    run_tools(claude, transcript_of(tools=[anthropic.beta_tool(weather)]), "Go.")
    assert texts(asked[1]) == ["Sunny in Oslo for 1."]


def test_workers_run_calls_at_once(provider, claude):
    together = threading.Barrier(3, timeout=10)
    asked = script(provider, [ToolUse("meet")] * 3, "Done.")
    run_tools(claude, transcript_of(tools=[Tool(lambda: together.wait(), name="meet")]), "Go.", workers=3)
    assert sorted(texts(asked[1])) == ["0", "1", "2"]


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_async_clients_tools_and_subagents(provider, model):
    async def fails() -> str:
        raise OSError("no line")

    async def main():
        async with openai.AsyncOpenAI() if model == GPT else anthropic.AsyncAnthropic() as client:
            tools = [weather, fails, subagent(client, model, [weather])]
            with pytest.raises(TurnmeterError, match="run_tools_async"):
                run_tools(client, transcript_of(model), "Go.")
            return await run_tools_async(client, transcript_of(model, tools=tools), "Go.")

    asked = script(
        provider, [OSLO, ToolUse("fails"), ToolUse("delegate", {"errand": "Look."})], "Seen.", "Done."
    )
    assert asyncio.run(main()).text == "Done."
    assert [text.removeprefix("Error:\n") for text in texts(asked[-1])] == [
        "Sunny in Oslo for 1.",
        "OSError: no line",
        "Seen.",
    ]


def test_a_pause_goes_on_a_refusal_ends_and_a_step_limit_can_be_resumed(provider, claude):
    script(provider, ["Searching.", Pause()], OSLO, [OSLO, Refusal("No.")], "Fine.")
    transcript = transcript_of()
    assert run_tools(claude, transcript, "Go.", max_steps=2).stop == "max_steps"
    assert run_tools(claude, transcript) == ("No.", "refusal", 1)
    assert run_tools(claude, transcript, "Then this.").text == "Fine."
    assert b"Not run" in provider.served[-1].raw


def test_a_program_calls_the_tools_and_only_its_output_is_billed(provider, claude):
    code = """
import asyncio, json
nails, screws, glue = await asyncio.gather(*(stock({"item": x}) for x in ("nails", "screws", "glue")))
print(json.loads(nails)["units"] + json.loads(screws)["units"], glue, len(await log({})))
"""
    asked = script(provider, Program(code), "Twelve.", Program("print(len(nails))"), "Again.", "Later.")
    policy = {"programmatic": True, "cap_results": "1k", "clear_at": "8k", "clear_keep": 0}
    transcript = transcript_of(tools=[stock, log], policy=policy)

    assert run_tools(claude, transcript, "Count.") == ("Twelve.", "end_turn", 3)

    assert texts(asked[1]) == [f"12 KeyError: 'glue' {len(LOG)}\n"]
    tools = {tool["name"]: tool for tool in provider.served[0].body["tools"]}
    assert '"units":{' in tools["stock"]["description"]
    assert "allowed_callers" not in tools["read_result"]
    assert transcript.tokens < 8000

    run_tools(claude, transcript, "Again.")
    assert texts(asked[-1])[-1] == "11\n"  # the container kept its variables
    provider.clock.advance(600)
    assert run_tools(claude, transcript, "Later.").text == "Later."  # and now it has gone


def test_a_recorded_program_is_answered_as_its_own_client_did(provider, claude, api_traffic):
    lines = next(api_traffic.rglob("tools.jsonl")).read_text("utf-8").splitlines()
    recorded = [
        json.loads(line) for line in lines if '"allowed_callers":["code_execution' in line.replace(" ", "")
    ][:2]
    theirs = recorded[1]["request"]
    result = theirs["messages"][-1]["content"][0]["content"]
    tools = [Tool(lambda call: result, theirs["tools"][0])]
    transcript = Transcript(theirs["model"], tools=tools, programmatic=True, policy={"cache": "none"})
    provider.replay(recorded)

    run_tools(claude, transcript, theirs["messages"][0]["content"], max_steps=2)

    ours = provider.served[1].body
    assert (ours["container"], ours["messages"][1:]) == (theirs["container"], theirs["messages"][1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "claude-haiku-4-5"}, "cannot call tools from code"),
        ({"model": GPT}, "cannot call tools from code"),
        ({"platform": "bedrock"}, "cannot call tools from code"),
        ({"tools": [Tool(weather, strict=True)]}, "strict tool 'weather'"),
        ({"tools": [prune]}, "recursive schema of 'prune'"),
        ({"tools": [{"type": "computer_toolset_20260801"}]}, "toolset 'computer'"),
        ({"tools": [{"type": "mcp_toolset", "mcp_server_name": "wiki"}]}, "toolset 'wiki'"),
        ({"tool_choice": {"type": "tool", "name": "weather"}}, "forces 'weather'"),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, "disable_parallel"),
    ],
)
def test_what_a_program_cannot_go_with_is_refused_before_sending(options, message):
    with pytest.raises(TurnmeterError, match=message):
        transcript_of(programmatic=True, **options)


def test_a_large_result_is_spilled_and_can_be_searched_and_read(provider, claude, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    at = LOG.index("line 4321")
    readings = [{"search": "DISK full"}, {"start": at}, {"search": "fine"}, {"search": ".*"}, {"result": 2}]
    asked = script(
        provider, ToolUse("log"), [ToolUse("read_result", {"result": 1} | x) for x in readings], "Done."
    )

    with transcript_of(tools=[log], policy={"cap_results": 500}) as transcript:
        run_tools(claude, transcript, "What failed?")
        assert [path.read_bytes() for path in tmp_path.glob("*/*")] == [LOG.encode()]

    preview, found, read, many, literal, absent = texts(asked[-1])
    assert preview.startswith("line 0:")
    assert preview.endswith("line 8999: fine\r\n")
    assert found == f"{at}: line 4321: disk Full\r"
    assert read.startswith("line 4321: disk Full\r\nline 4322")
    assert "[More from" in many
    assert max(map(len, (preview, read, many))) <= 4 * 500
    assert (literal, absent) == ("No match.", "TurnmeterError: there is no result 2")
    assert not list(tmp_path.iterdir())


def test_a_subagent_returns_only_its_answer_and_is_charged_to_the_task(provider, claude, turnmeter):
    asked = script(
        provider, ToolUse("delegate", {"errand": "Read the log."}), ToolUse("log"), "The disk.", "Done."
    )
    helper = subagent(claude, "claude-sonnet-5", [log])

    with task("diagnose") as attempt:
        run_tools(claude, transcript_of(tools=[helper]), "What failed?", workers=2)

    assert MANUAL not in [part.text for part in asked[1].parts]
    assert (texts(asked[2]), texts(asked[3])) == ([LOG], ["The disk."])
    assert turnmeter.tokens() == provider.totals()
    assert attempt.cost_usd == turnmeter.json("report")["total"]["cost_usd"]


def test_a_budget_spent_in_a_subagent_stops_the_loop_which_can_go_on_later(provider):
    client = meter(anthropic.Anthropic())
    asked = script(provider, ToolUse("delegate", {"errand": "Look."}), "Seen.", "Done.")
    transcript = transcript_of(tools=[subagent(client, CLAUDE, [])])
    with pytest.raises(BudgetExceeded), task("poor", budget_usd=0.001):
        run_tools(client, transcript, "Go.")

    assert run_tools(client, transcript).text == "Done."
    assert texts(asked[-1]) == ["Seen."]
