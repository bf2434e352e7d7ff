import json

import pytest
from agent_helpers import context, counts, read, write

from turnmeter.model.thread import Flag

NOW = 1777629600000
ENVIRONMENT = "<environment_details>\n# Current Working Directory (/app) Files\n<model>gpt-5</model>"


def request(second, usage, say="api_req_started", **fields):
    return {"ts": NOW + 1000 * second, "type": "say", "say": say, "text": json.dumps(usage)} | fields


def said(role, *texts, **fields):
    return {"role": role, "content": [{"type": "text", "text": text} for text in texts]} | fields


def test_cline_places_history_by_index_and_drops_a_truncated_range(tmp_path):
    usage = {"tokensIn": 900, "tokensOut": 10, "cacheWrites": 200, "cacheReads": 300}
    entries = [
        request(0, usage, conversationHistoryIndex=-1),
        request(1, {"cancelReason": "streaming_failed"}, conversationHistoryIndex=1),
        request(2, usage, conversationHistoryIndex=2),
        request(3, usage, conversationHistoryIndex=3, conversationHistoryDeletedRange=[2, 3]),
        request(4, {"tokensIn": 5000, "tokensOut": 70}, say="subagent_usage"),
    ]
    history = [
        said("user", "<task>Fix it</task>", ENVIRONMENT),
        said("assistant", "<read_file><path>a.py</path></read_file>"),
        said("user", "[read_file for 'a.py'] Result:", "x = 1"),
        said("assistant", "<execute_command>…"),
        said("user", "[execute_command for 'KEY=secret make test'] Result:\nok"),
    ]
    write(tmp_path / "api_conversation_history.json", history)
    model = {"ts": NOW, "model_id": "claude-sonnet-4-5", "model_provider_id": "anthropic"}
    write(tmp_path / "task_metadata.json", {"model_usage": [model]})
    [thread] = read(write(tmp_path / "ui_messages.json", entries))
    step = (900, 200, 300, 10)
    assert counts(thread) == [step, (0, 0, 0, 0), step, step, (5000, 0, 0, 70)]
    assert thread.calls[1].flags & Flag.NO_USAGE
    assert (thread.agent, thread.project, thread.calls[0].setup.model) == ("cline", "/app", model["model_id"])
    opening = ["user prompt", "reminder environment_details", "assistant text"]
    assert context(thread, 2) == [*opening, "tool result a.py", "tool result a.py"]
    assert context(thread, 3) == [*opening, "tool result make"]


@pytest.mark.parametrize(
    ("second_input", "expected"), [(1100, [100, 100]), (4, [1000, 4])], ids=["new", "old"]
)
def test_roo_includes_the_cache_in_its_input_unless_the_task_shows_otherwise(
    tmp_path, second_input, expected
):
    entries = [
        request(0, {"apiProtocol": "anthropic", "tokensIn": 1000, "cacheWrites": 900}),
        request(2, {"apiProtocol": "anthropic", "tokensIn": second_input, "cacheReads": 1000}),
    ]
    history = [said("user", "Hi", ENVIRONMENT, ts=NOW + 5), said("assistant", "Yes", ts=NOW + 900)]
    write(tmp_path / "api_conversation_history.json", history)
    [thread] = read(write(tmp_path / "ui_messages.json", entries))
    assert [call.input for call in thread.calls] == expected
    assert (thread.agent, thread.calls[0].setup.model) == ("roo", "gpt-5")
    assert [len(context(thread, call)) for call in (0, 1)] == [2, 3]


def test_a_task_without_a_model_is_unpriced_and_its_copy_counts_once(tmp_path, turnmeter):
    for folder in ("1", "copy"):
        write(tmp_path / folder / "ui_messages.json", [request(0, {"tokensIn": 90, "tokensOut": 10})])
    assert turnmeter.json("report", tmp_path)["total"]["unpriced_tokens"] == 100
