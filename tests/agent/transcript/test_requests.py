import json
import time

import pytest
from standin import Fault, Text, Thinking, ToolSearch, ToolUse
from transcript_helpers import CLAUDE, GPT, MANUAL, STRICT, script, texts, transcript_of, weather

from turnmeter import CacheWarning, Policy, Tool, Transcript, TurnmeterError, run_tools
from turnmeter.agent.transcript import keep_alive
from turnmeter.policy.settings import OPTIONS

pytestmark = pytest.mark.filterwarnings("error::turnmeter.CacheWarning")

OSLO = ToolUse("weather", {"city": "Oslo"})


def page(number: int) -> str:
    return f"page {number} " + "word " * 8000  # 10,000 tokens


def pages(count):
    return [[Thinking("Next."), ToolUse("page", {"number": n})] for n in range(count)]


def is_chained(provider):
    """Each request read all that the one before it sent."""
    usage = [served.usage for served in provider.served]
    return [one.cache_read for one in usage[1:]] == [one.prompt for one in usage[:-1]]


@pytest.mark.parametrize("model", [CLAUDE, STRICT, GPT])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_loop_of_your_own_hits_the_cache(provider, claude, gpt, model, streamed):
    script(provider, [Thinking("Hm."), "Looking.", OSLO], "Sunny.")
    api, transcript = gpt.responses if model == GPT else claude.messages, transcript_of(model)

    transcript.user("Oslo?")
    while transcript.unfinished:
        if streamed:
            with api.stream(**transcript.request()) as stream:
                reply = stream.get_final_response() if model == GPT else stream.get_final_message()
        else:
            reply = api.create(**transcript.request())
        for call in transcript.add(reply):
            transcript.result(call, weather(**call.input))

    assert (transcript.text, transcript.stop) == ("Sunny.", "end_turn")
    assert is_chained(provider)
    assert b"parsed" not in provider.served[-1].raw
    assert transcript.tokens == provider.served[-1].usage.prompt + provider.served[-1].usage.output


def test_a_step_longer_than_the_lookback_still_hits(provider, claude):
    script(provider, "Go on.", [*(Text(f"Point {n}.") for n in range(30)), OSLO], "Sunny.")
    transcript = transcript_of()
    run_tools(claude, transcript, "Hello.")
    run_tools(claude, transcript, "Oslo?")
    assert is_chained(provider)


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_conversations_share_their_prefix_in_any_order_of_tools(provider, client_for, model):
    run_tools(client_for(model), transcript_of(model, tools=[weather, page]), "One.")
    run_tools(client_for(model), transcript_of(model, tools=[page, weather]), "Two.")
    assert provider.served[1].usage.cache_read > len(MANUAL) // 4


def test_neither_a_failed_call_nor_the_caller_changes_the_history(provider, claude):
    transcript, block = (
        transcript_of(),
        {"type": "text", "text": "Oslo?", "cache_control": {"type": "ephemeral"}},
    )
    transcript.user([block] * 5)
    first = json.dumps(transcript.request())
    block["text"] = transcript.request()["messages"][0]["content"][0]["text"] = "Rome?"
    provider.fail(Fault(500))
    with pytest.raises(Exception, match="500"):
        run_tools(claude, transcript)

    assert json.dumps(transcript.request()) == first
    assert run_tools(claude, transcript).text == "Done."


@pytest.mark.parametrize(
    ("model", "name", "value", "message"),
    [
        (CLAUDE, "system", [MANUAL, "It is 12:30."], "system prompt's block 2 was added"),
        (GPT, "system", MANUAL + "2027-01-04", r"block 1 changed \(it holds a clock\)"),
        (CLAUDE, "tools", [weather, page], "definition of 'page' was added"),
        (GPT, "tools", [], "definition of 'weather' was removed"),
        (CLAUDE, "tools", [Tool(weather, description="New.")], "definition of 'weather' changed"),
        (CLAUDE, "parameters", {"tool_choice": {"type": "none"}}, "tool_choice changed.* from the messages"),
        (GPT, "parameters", {"reasoning": {"effort": "low"}}, "effort changed.* from the tools"),
    ],
)
def test_a_changed_prefix_is_named_before_it_is_sent(client_for, model, name, value, message):
    transcript = transcript_of(model)
    run_tools(client_for(model), transcript, "One.")
    setattr(transcript, name, value)
    transcript.user("Two.")
    with pytest.warns(CacheWarning, match=message) as caught:
        transcript.request()
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(("model", "policy"), [(CLAUDE, {"stable_prefix": True}), (STRICT, None)])
def test_a_changed_prefix_is_refused_by_the_policy_or_for_the_model(provider, claude, model, policy):
    script(provider, [Thinking("Hm."), "One."], "Two.")
    transcript = transcript_of(model, policy=policy)
    run_tools(claude, transcript, "One.")
    transcript.system = "Other."
    with pytest.raises(TurnmeterError, match=r"block 1 changed, which .* does not allow"):
        run_tools(claude, transcript, "Two.")

    transcript.system = MANUAL
    assert run_tools(claude, transcript).text == "Two."


def test_a_prompt_too_short_to_cache_is_reported_once(claude):
    transcript = Transcript("claude-haiku-4-5", system=MANUAL)
    with pytest.warns(CacheWarning, match="too short to cache: claude-haiku-4-5 needs 4,096"):
        run_tools(claude, transcript, "One.")
    run_tools(claude, transcript, "Two.")


@pytest.mark.parametrize("model", [CLAUDE, STRICT, GPT])
def test_results_are_cleared_in_batches(provider, client_for, model):
    asked = script(provider, *pages(8), "Done.")
    policy = {"clear_at": "35k", "clear_keep": 1}
    run_tools(client_for(model), transcript_of(model, tools=[page], policy=policy), "Read.")

    assert [sum("word" in text for text in texts(request)) for request in asked] == [
        0,
        1,
        2,
        3,
        1,
        2,
        3,
        1,
        2,
    ]
    assert (b"clear_tool_uses" in provider.served[-1].raw) == (model == STRICT)


@pytest.mark.parametrize(
    ("model", "size", "by_server"), [(STRICT, 55_000, True), (GPT, 55_000, True), (STRICT, 35_000, False)]
)
def test_notes_come_back_after_a_compaction(provider, client_for, tmp_path, model, size, by_server):
    notes, read = tmp_path / "notes.md", size // 10_000 + 1
    notes.write_text("From yesterday.", "utf-16")
    noting = ToolUse("write_notes", {"text": "The key is 7."})
    asked = script(provider, noting, *pages(read), "All read so far.", *pages(1), "Done.")
    transcript = transcript_of(model, tools=[page], policy={"compact_at": size}, notes=notes)

    assert run_tools(client_for(model), transcript, "Read.").text == "Done."

    first, last = (" ".join(part.text for part in asked[at].parts) for at in (0, -1))
    assert "From yesterday." in first
    assert "All read so far." in last
    assert "From yesterday.\nThe key is 7." in last
    assert len(texts(asked[-1])) == 1
    assert len(provider.served[-1].raw) < 60_000
    assert any(request.compacting for request in asked) == by_server
    assert notes.read_text() == "From yesterday.\nThe key is 7.\n"


def test_a_compaction_keeps_the_new_prompt_and_a_failed_one_keeps_everything(provider, claude):
    asked = script(provider, "One.", OSLO, "Two.", "In short.", "Three.")
    transcript = transcript_of(policy={"compact_at": "5k"})
    run_tools(claude, transcript, page(1))
    with pytest.warns(CacheWarning, match="no summary"):
        assert run_tools(claude, transcript, "Second.").text == "Two."
    assert page(1) in [part.text for part in asked[-1].parts]

    assert run_tools(claude, transcript, page(3)).text == "Three."
    summary, prompt = (part.text for part in asked[-1].parts if part.role == "user")
    assert "In short." in summary
    assert prompt == page(3)


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_deferred_tools_stay_out_until_found(provider, client_for, model):
    asked = script(provider, ToolSearch("weather"), ToolUse("mcp__met__weather", {"city": "Oslo"}), "Sunny.")
    tools = [page, Tool(weather, name="mcp__met__weather"), Tool(weather, name="mcp__old__weather")]
    policy = {"defer_tools": "met", "remove_tools": "old"}
    run_tools(client_for(model), transcript_of(model, tools=tools, policy=policy), "Oslo?")

    assert [name.removesuffix("_tool_regex") for name in asked[0].tools] == ["page", "tool_search"]
    assert texts(asked[-1])[-1] == "Sunny in Oslo for 1."
    assert b"mcp__old" not in provider.served[0].raw


def test_a_thread_keeps_the_cache_warm_until_the_transcript_closes(provider, claude, monkeypatch):
    monkeypatch.setattr(keep_alive, "_LOOK_SECONDS", 0.005)
    with transcript_of(policy={"keep_alive": "1h"}, keep_warm_with=claude) as transcript:
        run_tools(claude, transcript, "One.")
        provider.clock.advance(280)
        deadline = time.monotonic() + 10
        while len(provider.served) < 2 and time.monotonic() < deadline:
            time.sleep(0.005)
        transcript.keep_warm()  # waits for the call in flight
    provider.clock.advance(280)
    transcript.keep_warm()
    run_tools(claude, transcript, "Two.")

    assert [served.body["max_tokens"] for served in provider.served] == [8192, 0, 8192]
    assert is_chained(provider)


def test_bedrock_gets_its_betas_in_the_body(provider):
    anthropic, model = pytest.importorskip("anthropic"), "us.anthropic.claude-opus-5-5"
    client = anthropic.AnthropicBedrock(base_url=provider.url, aws_region="us-east-1")
    with pytest.raises(TurnmeterError, match="platform='bedrock'"):
        run_tools(client, transcript_of(model), "Hello.")

    transcript = transcript_of(model, platform="bedrock", policy={"clear_at": "30k"}, betas=["mine"])
    assert run_tools(client, transcript, "Hello.").text == "Done."
    assert provider.served[0].body["anthropic_beta"] == ["mine", "context-management-2025-06-27"]


REFUSED = [
    (CLAUDE, {"ttl": "12h"}, "The choices are 5m and 1h"),
    (CLAUDE, {"keep_alive": "1h"}, "keep_warm_with"),
    (CLAUDE, {"delegate_reading": "10k"}, "subagent"),
    (CLAUDE, {"zoom": "400x300"}, "Screen.zoom"),
    (CLAUDE, {"zoom_share": 0.5}, "Screen.zoom"),
    (CLAUDE, {"remove_tools": "all"}, "must name its tools"),
    (CLAUDE, {"switch_to": GPT}, "another client"),
    (CLAUDE, {"detail": "low"}, "level of detail"),
    (CLAUDE, {"compact_at": "2m"}, "context window"),
    (STRICT, {"clear_at": "50k", "keep_images": 3}, "one rule"),
    ("claude-opus-4-1", {"defer_tools": "all"}, "cannot defer"),
    ("gpt-5.4", {"cache": "none"}, "caches by itself"),
    ("gemini-3.5-flash", {}, "not a model of Anthropic or OpenAI"),
    (CLAUDE, "absent.toml", "absent.toml: No such file"),
]


@pytest.mark.parametrize(("model", "policy", "message"), REFUSED)
def test_what_cannot_be_enforced_is_refused_at_once(model, policy, message):
    with pytest.raises(TurnmeterError, match=message):
        transcript_of(model, policy=policy)


def test_the_manual_says_what_becomes_of_every_setting(pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "transcript.md").read_text("utf-8")
    assert {*OPTIONS} == {*Policy.__struct_fields__}
    assert [name for name in OPTIONS if f"`{name}`" not in manual] == []


def test_calls_out_of_order_say_what_is_missing(provider, claude):
    script(provider, OSLO)
    transcript = transcript_of()
    with pytest.raises(TurnmeterError, match="add a prompt"):
        transcript.request()
    transcript.user("Oslo?")
    reply = claude.messages.create(**transcript.request())
    with pytest.raises(TurnmeterError, match="not a whole reply"):
        transcript.add({"choices": []})
    (call,) = transcript.add(reply)
    with pytest.raises(TurnmeterError, match="added already"):
        transcript.add(reply)
    with pytest.raises(TurnmeterError, match="weather still need a result"):
        transcript.user("And Rome?")
    transcript.result(call.id, "Sunny.")
    with pytest.raises(TurnmeterError, match="no call with this id"):
        transcript.result(call, "Again.")
