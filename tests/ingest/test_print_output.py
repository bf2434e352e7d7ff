import json

import pytest
from transcripts import claude_log, reply, usage, write

FIRST, SECOND = usage(10, 2000, 0, 700), usage(10, 300, 2000, 300)
INIT = {"type": "system", "subtype": "init", "cwd": "/code/shop", "session_id": "s"}


def streamed(name, counts, parent=None):
    message = reply(name, counts | {"output_tokens": 1})["message"] | {"stop_reason": None}
    return {"type": "assistant", "message": message, "parent_tool_use_id": parent, "session_id": "s"}


def by_model(input, write, read, output):
    names = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")
    return {"claude-opus-5": dict(zip(names, (input, write, read, output), strict=True))}


def ending(main, totals, **fields):
    line = {"type": "result", "session_id": "s", "uuid": str(totals), "total_cost_usd": 1}
    return line | {"usage": main, "modelUsage": by_model(*totals)} | fields


RESULT = ending(usage(20, 2300, 2000, 1000), (20, 2300, 2000, 1000))
RUN = [INIT, streamed("a", FIRST), streamed("b", SECOND), RESULT]


def test_the_result_gives_the_true_output(turnmeter, tmp_path):
    total = turnmeter.json("report", write(tmp_path / "run.jsonl", RUN))["total"]
    assert (total["calls"], total["output"], total["calls_with_output_lower_bound"]) == (2, 1000, 0)
    assert total["cost_usd"] == pytest.approx((20 * 5 + 2300 * 6.25 + 2000 * 0.5 + 1000 * 25) / 1e6)


def test_a_killed_run_is_a_lower_bound(turnmeter, tmp_path):
    total = turnmeter.json("report", write(tmp_path / "run.jsonl", RUN[:-1]))["total"]
    assert (total["output"], total["calls_with_output_lower_bound"]) == (2, 2)


@pytest.mark.parametrize("text", [json.dumps(RESULT), json.dumps(RESULT, indent=2), json.dumps(RUN)])
def test_one_json_document_alone_and_beside_its_transcript(turnmeter, home, tmp_path, text):
    (output := tmp_path / "run.json").write_text(text)
    assert turnmeter.tokens(output) == (20, 2300, 2000, 1000)
    transcript = claude_log(home, "s", [reply("a", FIRST), reply("b", SECOND)])
    assert turnmeter.tokens(output, transcript) == (20, 2300, 2000, 1000)


def test_turns_and_a_subagents_unlisted_calls_count_once(turnmeter, tmp_path):
    lines = [
        *(INIT, streamed("a", FIRST), streamed("sub", usage(500), parent="t1")),
        ending(FIRST, (1110, 2000, 0, 750)),
        streamed("b", SECOND),
        ending(SECOND, (1120, 2300, 2000, 1050)),
    ]
    copies = [write(tmp_path / name, lines) for name in ("run.jsonl", "copy.jsonl")]
    assert turnmeter.tokens(*copies) == (1120, 2300, 2000, 1050)


def test_a_resumed_run_leaves_out_the_earlier_ones(turnmeter, tmp_path):
    last = ending(SECOND, (20, 2300, 2000, 1000), model_usage_since_last_result=by_model(10, 300, 2000, 300))
    assert turnmeter.tokens(write(tmp_path / "run.jsonl", [INIT, RUN[2], last])) == (10, 300, 2000, 300)
