import base64
import io
import json

import pytest
from PIL import Image
from transcripts import at, claude_log, reply, result, threads_in, tool_use, usage, user

from turnmeter.model.thread import Flag


def test_lines_of_one_reply_are_one_call_with_the_largest_output(turnmeter, home):
    claude_log(
        home,
        "s",
        [reply("a", usage(10, 100, 1000, output), seconds) for seconds, output in enumerate((9, 9, 159))],
    )
    assert turnmeter.tokens() == (10, 100, 1000, 159)
    assert turnmeter.json("report")["total"]["calls"] == 1


def test_a_reply_with_no_stop_reason_gives_a_lower_bound(turnmeter, home):
    claude_log(
        home,
        "s",
        [reply("a", usage(10, output=1), message={"stop_reason": None}), reply("b", usage(20, output=50))],
    )
    assert turnmeter.json("report")["total"]["calls_with_output_lower_bound"] == 1
    assert "lower bound in 1 calls" in turnmeter("report").stdout


def test_lines_merge_without_a_request_id(turnmeter, home):
    claude_log(
        home,
        "s",
        [reply("a", usage(10, output=5), requestId=None), reply("a", usage(10, output=5), requestId="")],
    )
    assert turnmeter.tokens() == (10, 0, 0, 5)


@pytest.mark.parametrize("relay_id", ["msg_1", "msg_01SameIdForEveryResponse"])
def test_a_relay_that_gives_every_reply_one_id(turnmeter, home, relay_id):
    for session, start in (("s", 0), ("t", 500)):
        lines = [
            reply("", usage(tokens, output=1), start + seconds, message={"id": relay_id}, requestId=None)
            for seconds, tokens in enumerate((100, 100, 200, 100))
        ]
        claude_log(home, session, lines)
    assert turnmeter.tokens() == (800, 0, 0, 6)


@pytest.mark.parametrize("fork_first", [False, True])
def test_a_fork_inherits_blocks_but_not_their_bill(turnmeter, home, fork_first):
    history = [user("Hello."), reply("a", usage(0, 1000, 0, 10), 1)]
    logs = {
        "original": history,
        "fork": [
            {"type": "queue-operation", "timestamp": at(90)},
            *history,
            reply("b", usage(0, 50, 1000, 10), 99),
        ],
    }
    for session in sorted(logs, reverse=not fork_first):
        claude_log(home, session, logs[session])
        rows = turnmeter.json("report", "--by", "session")["rows"]
    assert {row["session"]: row["cache_write"] for row in rows} == {"original": 1000, "fork": 50}
    carried = turnmeter.json("profile", "--session", "fork")["total"]["carry_usd"]
    assert carried == pytest.approx(1000 * 0.5e-6)


def test_copies_match_with_another_request_id_or_with_no_id(turnmeter, home):
    original = reply("a", usage(100, output=1))
    claude_log(home, "s", [original])
    aside = {"isSidechain": True, "agentId": "btw"}
    claude_log(
        home,
        "s",
        [original | aside | {"requestId": "other"}, reply("b", usage(7), 5, **aside)],
        "s/subagents/agent-btw.jsonl",
    )
    bare = original | {"requestId": None, "message": original["message"] | {"id": None}}
    claude_log(home, "t", [{"type": "queue-operation", "timestamp": at(60)}, bare])
    assert turnmeter.tokens() == (107, 0, 0, 1)


def test_one_id_with_other_request_ids_or_another_split_is_several_calls(turnmeter, home):
    claude_log(
        home, "s", [reply("a", usage(100), seconds, requestId=f"req_{seconds}") for seconds in range(3)]
    )
    claude_log(
        home, "t", [reply("b", counts, requestId=None) for counts in (usage(0, 1000), usage(0, 0, 1000))]
    )
    assert turnmeter.tokens() == (300, 1000, 1000, 0)


def test_a_copy_that_keeps_the_first_time_and_loses_its_ids(turnmeter, home):
    lines = [reply("a", usage(100)), reply("a", usage(100), 1)]
    bare = [line | {"requestId": None, "message": line["message"] | {"id": None}} for line in lines]
    claude_log(home, "original", lines)
    claude_log(home, "a-copy", [*bare, user("More.", 50), reply("b", usage(7), 60)])
    rows = turnmeter.json("report", "--by", "session")["rows"]
    assert {row["session"]: row["input"] for row in rows} == {"original": 100, "a-copy": 7}


def test_subagents_roll_up_and_count_once(turnmeter, home):
    inner = reply("b", usage(200, output=2), 2)
    progress = {"type": "progress", "data": {"type": "agent_progress", "agentId": "x", "message": inner}}
    claude_log(home, "s", [reply("a", usage(100, output=1)), progress])
    deep = claude_log(
        home, "s", [inner | {"isSidechain": True, "agentId": "x"}], "s/subagents/workflows/w/agent-x.jsonl"
    )
    deep.with_suffix(".meta.json").write_text('{"agentType": "Explore"}')
    assert [(x["session"], x["input"]) for x in turnmeter.json("report", "--by", "session")["rows"]] == [
        ("s", 300)
    ]
    rows = turnmeter.json("report", "--by", "subagent")["rows"]
    assert {row["subagent"]: row["input"] for row in rows} == {"Explore": 200, "main": 100}


def test_a_compaction_pass_is_outside_the_top_level(turnmeter, home):
    passes = [usage(180_000, output=3500, type="compaction"), usage(23_000, output=1000, type="message")]
    claude_log(home, "s", [reply("a", usage(23_000, output=1000, iterations=passes))])
    total = turnmeter.json("report")["total"]
    assert (total["cost_usd"], total["calls"], total["peak_context"]) == (1.1275, 1, 23_000)


def test_an_advisor_is_priced_at_its_own_model_even_when_passes_come_late(turnmeter, home):
    passes = [
        usage(412, output=89, type="message"),
        usage(823, output=1612, type="advisor_message", model="claude-opus-5"),
        usage(1348, read=412, output=442, type="message"),
    ]
    early = reply("a", usage(412, output=3), model="claude-haiku-4-5", message={"stop_reason": None})
    final = usage(1760, read=412, output=531, iterations=passes)
    claude_log(home, "s", [early, *(reply("a", final, model="claude-haiku-4-5") for _ in range(2))])
    rows = {
        row["model"]: (row["input"], row["output"])
        for row in turnmeter.json("report", "--by", "model")["rows"]
    }
    assert rows == {"claude-opus-5": (823, 1612), "claude-haiku-4-5": (1760, 531)}


def test_a_search_fee_is_charged_once_from_either_counter(turnmeter, home):
    def search(name, counts):
        return [
            reply(name, counts, block=tool_use(name, "WebSearch")),
            result(name, "…", toolUseResult={"searchCount": 2}),
        ]

    claude_log(
        home, "s", [*search("a", usage()), *search("b", usage(server_tool_use={"web_search_requests": 2}))]
    )
    assert turnmeter.json("report")["total"]["cost_usd"] == 0.04


def test_what_is_not_a_billed_call(turnmeter, home):
    failure = {
        "type": "system",
        "subtype": "api_error",
        "error": {"status": 529},
        "uuid": "e",
        "timestamp": at(0),
    }
    totals = {"type": "result", "total_cost_usd": 9, "usage": usage(999)}
    claude_log(home, "s", [failure, reply("a", usage(10)), reply("b", usage(5), model="<synthetic>"), totals])
    total = turnmeter.json("report")["total"]
    assert (total["calls"], total["failed_calls"], total["input"], total["unpriced_tokens"]) == (1, 1, 10, 0)


def test_an_image_is_sized_by_its_pixels(turnmeter, home):
    png = io.BytesIO()
    Image.new("1", (1280, 800)).save(png, "PNG")
    image = {"type": "image", "source": {"type": "base64", "data": base64.b64encode(png.getvalue()).decode()}}
    shot = tool_use("t", "mcp__browser__shot")
    claude_log(
        home,
        "s",
        [reply("a", usage(5000, output=40), 0, shot), result("t", [image]), reply("b", usage(6374))],
    )
    rows = turnmeter.json("profile", "--by", "server,kind")["rows"]
    assert next(row["tokens"] for row in rows if (row["server"], row["kind"]) == ("browser", "image")) == 1334


def test_the_public_logs_to_the_token(turnmeter, agent_logs):
    assert turnmeter.tokens(agent_logs / ".claude") == (276_534, 18_991_164, 656_467_643, 2_109_692)
    assert turnmeter.tokens(agent_logs / ".codex") == (15_511_032, 0, 192_831_488, 621_689)


@pytest.mark.parametrize(("client", "folder"), [("claude-code", ".claude"), ("codex", ".codex")])
def test_current_clients_equal_what_the_server_counted(turnmeter, current_clients, client, folder):
    served = map(json.loads, (current_clients / "served.jsonl").read_text().splitlines())
    logged = [call for call in served if call["client"] == client and call["in_log"]]
    expected = tuple(
        sum(call[key] for call in logged) for key in ("input", "cache_write", "cache_read", "output")
    )
    assert turnmeter.tokens(current_clients / folder) == expected


@pytest.mark.parametrize(("region", "factor"), [("us", 1.1), ("global", 1)])
def test_the_requested_id_shows_bedrocks_region(turnmeter, home, region, factor):
    requested = f"{region}.anthropic.claude-opus-5"
    claude_log(home, "s", [reply("a", usage(1000, output=100), requestedModel=requested)])
    assert turnmeter.json("report")["total"]["cost_usd"] == pytest.approx(0.0075 * factor)


@pytest.mark.parametrize("message_id", [None, "msg_1", "msg_01SameIdForEveryResponse"])
@pytest.mark.parametrize("lines_cut", [1, 2, 3, 4])
def test_a_cut_inside_a_reply_with_no_real_id_doubles_nothing(turnmeter, home, message_id, lines_cut):
    def answer(tokens, seconds):
        return reply("", usage(tokens, output=1), seconds, message={"id": message_id}, requestId=None)

    lines = [answer(100, 1), answer(100, 2), user("Go on.", 3), answer(200, 4), answer(200, 5)]
    claude_log(home, "s", lines)
    claude_log(home, "s", lines[lines_cut:], name="cut.jsonl")
    assert turnmeter.tokens() == (300, 0, 0, 2)


def test_history_that_a_trim_writes_again_is_context_and_no_call(home):
    def turn(counts):
        asked = tool_use("t", "Read", file_path="/a.py")
        return [user("Fix it."), reply("a", counts, 1, asked), result("t", "x = 1", 2)]

    boundary = {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto"}}
    lines = [*turn(usage(0, 1000, 0, 10)), boundary, *turn(usage()), reply("b", usage(0, 900, 0, 10), 5)]
    (thread,) = threads_in(claude_log(home, "s", lines))
    assert [(call.prompt, bool(call.flags & Flag.NEW_PROMPT)) for call in thread.calls] == [
        (1000, True),
        (900, False),
    ]
    assert [event.trigger for event in thread.compactions] == ["trim"]
    kept = [block.kind for block in thread.blocks if block.enters == 1 and block.leaves is None]
    assert kept == ["user prompt", "tool call", "tool result"]


def test_a_refusal_before_any_output_is_not_billed(turnmeter, home):
    refused = reply("a", usage(1000), message={"stop_reason": "refusal", "content": []})
    claude_log(home, "s", [refused, reply("b", usage(20, output=5))])
    assert turnmeter.tokens() == (20, 0, 0, 5)
