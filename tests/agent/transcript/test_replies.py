"""Replies that need care: flagged clicks, fallbacks and streams."""

import asyncio
import json

import pytest
from PIL import Image
from standin import Thinking, ToolUse
from standin.messages import events_of
from transcript_helpers import CLAUDE, GPT, script, texts, transcript_of

from turnmeter import Tool, TurnmeterError, meter, run_tools, run_tools_async

anthropic, openai = pytest.importorskip("anthropic"), pytest.importorskip("openai")
pytestmark = pytest.mark.filterwarnings("ignore:.*too short to cache")

CHECKS = [{"id": "cu_sc_1", "code": "malicious_instructions", "message": "The page gives orders."}]
CLICK = {
    "type": "computer_call",
    "id": "cu_1",
    "call_id": "call_1",
    "actions": [{"type": "click", "x": 1, "y": 2, "button": "left"}],
    "pending_safety_checks": CHECKS,
}
DONE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}


@pytest.fixture(params=["sync", "async"])
def run(request, client_for):
    async def run_async(transcript, *prompt, **options):
        async with openai.AsyncOpenAI() if transcript.model == GPT else anthropic.AsyncAnthropic() as client:
            return await run_tools_async(meter(client), transcript, *prompt, **options)

    def run(transcript, *prompt, **options):
        if request.param == "async":
            return asyncio.run(run_async(transcript, *prompt, **options))
        return run_tools(client_for(transcript.model), transcript, *prompt, **options)

    return run


def replay(provider, *responses):
    provider.replay([{"status": 200, "response": response} for response in responses])


def as_stream(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def flagged(provider, **options):
    clicks = []
    replay(provider, {"output": [CLICK]}, {"output": [DONE]})
    computer = Tool(lambda call: clicks.append(call.id) or Image.new("L", (8, 8)), {"type": "computer"})
    return transcript_of(GPT, tools=[computer], **options), clicks


@pytest.mark.parametrize("callback", [None, lambda call: False, lambda call: "no"])
def test_a_flagged_click_stops_the_loop_until_it_is_acknowledged(provider, run, callback):
    transcript, clicks = flagged(provider)
    assert run(transcript, "Pay.", on_safety_check=callback).stop == "safety_check"
    assert run(transcript) == ("", "safety_check", 0)
    (call,) = transcript.calls
    with pytest.raises(TurnmeterError, match="acknowledge"):
        transcript.run(call)
    assert (clicks, len(provider.served)) == ([], 1)

    transcript.acknowledge(call)
    assert run(transcript).text == "Done."
    assert clicks == ["call_1"]


def test_checks_are_acknowledged_when_the_callback_agrees(provider, run):
    transcript, clicks = flagged(provider)
    run(transcript, "Pay.", on_safety_check=lambda call: list(call.safety_checks) == CHECKS)
    assert clicks == ["call_1"]
    assert provider.served[1].body["input"][-1]["acknowledged_safety_checks"] == CHECKS
    assert transcript_of(GPT, history=transcript.messages).messages == transcript.messages


def test_a_new_prompt_takes_the_place_of_a_flagged_reply(provider, run):
    transcript, clicks = flagged(provider)
    run(transcript, "Pay.")
    assert run(transcript, "Leave that page.").text == "Done."
    assert not clicks
    assert [item["role"] for item in provider.served[1].body["input"]] == ["developer", "user", "user"]


def test_a_flagged_click_is_still_flagged_after_a_restart(provider, gpt, tmp_path):
    transcript, clicks = flagged(provider)
    run_tools(gpt, transcript, "Pay.")
    transcript.save(tmp_path / "saved")
    for history in (tmp_path / "saved", transcript.messages):
        assert (
            run_tools(gpt, transcript_of(GPT, tools=transcript.tools, history=history)).stop == "safety_check"
        )
    assert not clicks


def test_async_callbacks_are_awaited_or_refused(provider, gpt):
    async def declines(call):
        return False

    async def main():
        async with openai.AsyncOpenAI() as client:
            return await run_tools_async(client, transcript, "Pay.", on_safety_check=declines)

    transcript, clicks = flagged(provider)
    with pytest.raises(TurnmeterError, match="run_tools_async"):
        run_tools(gpt, transcript, "Pay.", on_safety_check=declines)
    assert (asyncio.run(main()).stop, clicks) == ("safety_check", [])


def message(content, stop):
    usage = {"input_tokens": 9, "output_tokens": 9}
    start = {"id": "msg_1", "type": "message", "role": "assistant", "model": CLAUDE}
    return start | {"content": content, "stop_reason": stop, "usage": usage}


@pytest.mark.parametrize("stream", [False, True])
def test_an_attempt_declined_before_a_fallback_is_neither_run_nor_sent_back(provider, run, stream):
    def use(city):
        return {"type": "tool_use", "id": f"toolu_{city}", "name": "weather", "input": {"city": city}}

    def search(number):
        return {"type": "server_tool_use", "id": f"srvtoolu_{number}", "name": "web_search", "input": {}}

    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    fallback = {"type": "fallback", "from": {"model": CLAUDE}, "to": {"model": "claude-opus-4-8"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
    said = {"type": "text", "text": "Looking."}
    first = [thinking, search(1), found, said, use("Rome"), fallback]
    second = [thinking, search(2), use("Bonn"), fallback]
    replies = [message([*first, *second, thinking, use("Oslo")], "tool_use"), message([said], "end_turn")]
    replay(provider, *(as_stream(events_of(reply)) if stream else reply for reply in replies))
    cities = []
    tool = Tool(lambda city: cities.append(city), name="weather")

    run(transcript_of(tools=[tool], policy={"cache": "none"}, stream=stream), "Go.")

    _, sent_back, results = provider.served[1].body["messages"]
    assert cities == ["Oslo"]
    assert sent_back["content"] == [search(1), found, said, fallback, fallback, thinking, use("Oslo")]
    assert [result["tool_use_id"] for result in results["content"]] == ["toolu_Oslo"]


def test_a_large_max_tokens_is_streamed(provider, run):
    asked = script(provider, [Thinking("Hm."), ToolUse("weather", {"city": "Oslo"})], "Done.")
    assert run(transcript_of(max_tokens=64000), "Go.") == ("Done.", "end_turn", 2)
    assert texts(asked[1]) == ["Sunny in Oslo for 1."]


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_a_caller_sees_the_events_and_the_stream_is_metered(provider, run, model, turnmeter):
    script(provider, ["Looking. ", ToolUse("weather", {"city": "Oslo"})], "It is sunny.")
    events = []
    assert run(transcript_of(model), "Go.", on_event=events.append).text == "It is sunny."
    pieces = [x.text for x in events if x.type == "text"]
    pieces += [x.delta for x in events if x.type == "response.output_text.delta"]
    assert "".join(pieces) == "Looking. It is sunny."
    assert b"parsed" not in provider.served[1].raw
    assert turnmeter.tokens() == provider.totals()


def test_a_stream_that_breaks_off_adds_nothing(provider, run):
    replay(provider, as_stream(events_of(message([{"type": "text", "text": "Half"}], "end_turn"))[:-2]))
    script(provider, "Whole.")
    transcript = transcript_of(stream=True)
    with pytest.raises(TurnmeterError, match="stream ended"):
        run(transcript, "Go.")
    assert run(transcript).text == "Whole."
    assert provider.served[1].body == provider.served[0].body


def test_a_response_that_reaches_its_limit_ends_a_stream(provider, run):
    response = {
        "status": "incomplete",
        "incomplete_details": {"reason": "max_output_tokens"},
        "output": [DONE],
    }
    replay(provider, as_stream([{"type": "response.incomplete", "response": response}]))
    assert run(transcript_of(GPT, stream=True), "Go.") == ("Done.", "max_tokens", 1)


def test_bedrock_streams_too(provider):
    keys = {"aws_access_key": "none", "aws_secret_key": "none", "aws_region": "us-east-1"}
    client = anthropic.AnthropicBedrock(base_url=provider.url, **keys)
    script(provider, ToolUse("weather", {"city": "Oslo"}), "Done.")
    transcript = transcript_of("anthropic.claude-opus-5", platform="bedrock", max_tokens=64000)
    assert run_tools(client, transcript, "Go.") == ("Done.", "end_turn", 2)
