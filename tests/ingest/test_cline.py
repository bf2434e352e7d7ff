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


def task(folder, provider, model, *usages):
    """Each usage is input, writes, reads, output and the stated cost."""
    names = "tokensIn", "cacheWrites", "cacheReads", "tokensOut", "cost"
    info = {"providerId": provider, "modelId": model}
    entries = [
        request(second, dict(zip(names, usage, strict=True)), modelInfo=info)
        for second, usage in enumerate(usages)
    ]
    [thread] = read(write(folder / "ui_messages.json", entries))
    return thread


@pytest.mark.parametrize(
    ("provider", "model", "usage", "expected"),
    [
        ("openai", "gpt-5.5", (9000, 0, 8000, 50, None), (1000, 0, 8000, 50)),
        ("xai", "grok-4", (9000, 0, 8000, 50, None), (1000, 0, 8000, 50)),
        ("litellm", "claude-sonnet-4-5", (9000, 900, 8000, 50, None), (100, 900, 8000, 50)),
        ("qwen", "qwen3-coder-plus", (9000, 1000, 8000, 50, None), (1000, 0, 8000, 50)),
        ("deepseek", "deepseek-chat", (9000, 1000, 8000, 50, None), (1000, 0, 8000, 50)),
        ("deepseek", "deepseek-chat", (0, 1000, 8000, 50, None), (1000, 0, 8000, 50)),
        ("anthropic", "claude-sonnet-4-5", (9000, 900, 8000, 50, None), (9000, 900, 8000, 50)),
        # At 5, 0.5 and 30 dollars a million, the cost shows which way this version counted.
        ("openrouter", "openai/gpt-5.5", (9000, 0, 8000, 50, 0.0105), (1000, 0, 8000, 50)),
        ("openrouter", "openai/gpt-5.5", (9000, 0, 8000, 50, 0.0505), (9000, 0, 8000, 50)),
    ],
)
def test_each_providers_counts_become_disjoint(tmp_path, provider, model, usage, expected):
    assert counts(task(tmp_path, provider, model, usage)) == [expected]


@pytest.mark.parametrize(
    ("costs", "last"),
    [((0.03153, 0.005805), (10, 500, 8000, 100)), ((None, None), (510, 0, 8000, 100))],
    ids=["by the cost", "by the next read"],
)
def test_writes_that_a_gateway_left_in_the_input_are_found(tmp_path, costs, last):
    """Input costs 3 dollars a million, a write 3.75, a read 0.3 and output 15."""
    usages = (8010, 0, 0, 100, costs[0]), (510, 0, 8000, 100, costs[1])
    assert counts(task(tmp_path, "cline", "anthropic/claude-sonnet-4.5", *usages)) == [
        (10, 8000, 0, 100),
        last,
    ]


def test_geminis_thoughts_stand_only_in_the_cost(tmp_path):
    """Input costs 2 dollars a million and output 12."""
    thread = task(tmp_path, "gemini", "gemini-3.1-pro-preview", (1000, 0, 0, 100, 0.008))
    assert (counts(thread), thread.calls[0].reasoning) == ([(1000, 0, 0, 500)], 400)


def test_the_first_versions_gave_usage_in_a_second_entry(tmp_path):
    entries = [
        request(0, {"request": "Hi"}),
        request(1, {"tokensIn": 90, "tokensOut": 10}, "api_req_finished"),
    ]
    [thread] = read(write(tmp_path / "ui_messages.json", entries))
    assert counts(thread) == [(90, 0, 0, 10)]


def reply(second, prompt, written, cached, output, cost=None, content="Yes"):
    metrics = {"inputTokens": prompt, "cacheWriteTokens": written, "cacheReadTokens": cached}
    return {
        "id": f"a{second}",
        "role": "assistant",
        "content": content,
        "ts": NOW + 1000 * second,
        "modelInfo": {"id": "claude-sonnet-4-5", "provider": "anthropic"},
        "metrics": metrics | {"outputTokens": output, "cost": cost},
    }


def session(home, *messages, name="s1", agent="lead"):
    folder = home / ".cline/data/sessions" / name.partition("__")[0]
    write(folder / f"{folder.name}.json", {"cwd": "/app/src", "workspace_root": "/app"})
    document = {"agent": agent, "sessionId": name, "messages": messages, "system_prompt": "Be of use"}
    return write(folder / f"{name.rpartition('__')[2]}.messages.json", document)


def test_a_session_has_gross_input_and_files_each_result_under_its_own_query(home, turnmeter):
    use = {"type": "tool_use", "id": "t", "name": "read_files", "input": {"files": []}}
    found = [
        {"query": "/app/a.py:1-20", "result": "x"},
        {"query": "https://u:secret@host.test/b", "result": "y"},
    ]
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": found}]}
    path = session(
        home,
        said("user", "Hi"),
        reply(1, 5100, 5000, 0, 20, content=[use]),
        result,
        reply(2, 5400, 0, 5000, 30),
    )
    [thread] = read(path)
    assert (thread.project, turnmeter.tokens()) == ("/app", (500, 5000, 5000, 50))
    assert context(thread, 1)[:2] == ["system prompt", "user prompt"]
    assert context(thread, 1)[3:] == ["tool result /app/a.py", "tool result host.test"]


@pytest.mark.parametrize(
    ("costs", "outputs", "lower_bounds"),
    [((0.0036, 0.0033), [40, 20], 0), ((0.0036, 0.003307), [20, 20], 2), ((None, None), [20, 20], 2)],
    ids=["exact", "another price list", "no cost"],
)
def test_reasoning_is_taken_from_the_cost_only_if_every_call_agrees(home, costs, outputs, lower_bounds):
    """Input costs 3 dollars a million and output 15."""
    thinking = [{"type": "thinking", "thinking": "Hmm"}]
    replies = [reply(second, 1000, 0, 0, 20, cost, thinking) for second, cost in enumerate(costs)]
    [thread] = read(session(home, *replies))
    assert [call.output for call in thread.calls] == outputs
    assert sum(bool(call.flags & Flag.OUTPUT_AT_LEAST) for call in thread.calls) == lower_bounds


def test_a_subagent_joins_its_session_and_is_known_by_its_task(home):
    spawns = [
        {"type": "tool_use", "id": task, "name": "spawn_agent", "input": {"task": task}} for task in "AB"
    ]
    [lead] = read(session(home, reply(1, 100, 0, 0, 5, content=spawns)))
    [child] = read(session(home, said("user", "A"), reply(2, 50, 0, 0, 5), name="s1__x", agent="subagent"))
    assert (child.session, child.parent, child.project) == ("s1", "s1", "/app")
    assert [spawn.id == child.subagent_id for spawn in lead.spawns] == [True, False]


def test_a_compaction_replaces_the_messages_that_it_covers(home):
    kept = said("user", "Go on", id="u2")
    path = session(home, said("user", "Hi", id="u1"), reply(1, 900, 0, 0, 5), kept, reply(2, 200, 0, 0, 5))
    compaction = {"source_message_count": 3, "messages": [said("user", "So far"), kept]}
    write(path.with_name("s1.compaction.json"), compaction)
    assert context(read(path)[0], 1) == ["system prompt", "summary", "user prompt"]


def test_a_task_resumed_as_a_session_is_not_billed_again(home, turnmeter):
    write(home / f".cline/data/tasks/{NOW}/ui_messages.json", [request(0, {"tokensIn": 90, "tokensOut": 10})])
    carried_over = said("assistant", "Yes", metrics={"inputTokens": 90, "outputTokens": 10})
    session(home, carried_over, reply(9, 200, 0, 0, 5), name=str(NOW))
    assert turnmeter.tokens() == (290, 0, 0, 15)
