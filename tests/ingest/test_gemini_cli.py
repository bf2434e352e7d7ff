import pytest
from agent_helpers import context, counts, read, write

HEADER = {"sessionId": "s1", "projectHash": "ab12", "startTime": "2026-05-01T10:00:00Z"}
TIME = "2026-05-01T10:00:05Z"


def user(name, *parts):
    return {"id": name, "timestamp": TIME, "type": "user", "content": list(parts) or [{"text": "Hi"}]}


def answer(name, prompt, tokens=None, **fields):
    tokens = {"input": prompt, "output": 10} | (tokens or {})
    message = {"id": name, "timestamp": TIME, "type": "gemini", "content": "Yes", "tokens": tokens}
    return message | {"model": "gemini-2.5-flash"} | fields


@pytest.mark.parametrize(("total", "fresh"), [(1037, 407), (1637, 1007)])
def test_the_total_shows_whether_input_includes_the_cache(tmp_path, total, fresh):
    tokens = {"cached": 600, "thoughts": 20, "tool": 7, "total": total}
    [thread] = read(write(tmp_path / "chat.json", HEADER | {"messages": [answer("a", 1000, tokens)]}))
    assert counts(thread) == [(fresh, 0, 600, 30)]


def test_a_message_written_again_is_one_call_and_its_result_one_block(tmp_path):
    result = {"functionResponse": {"id": "t", "name": "read_file", "response": {"output": "x = 1"}}}
    asked = {"id": "t", "name": "read_file", "args": {"file_path": "a.py"}}
    lines = [
        HEADER,
        user("u"),
        answer("a", 100) | {"tokens": None},
        answer("a", 100, toolCalls=[asked]),
        answer("a", 100, toolCalls=[asked | {"result": [result]}]),
        user("r", result),
        answer("b", 150),
    ]
    [thread] = read(write(tmp_path / "chat.jsonl", lines))
    assert counts(thread) == [(100, 0, 0, 10), (150, 0, 0, 10)]
    assert context(thread, 1) == ["user prompt", "assistant text", "tool call a.py", "tool result a.py"]


@pytest.mark.parametrize("edit", [{"$rewindTo": "v"}, {"$patch": {"removeIds": ["v", "b"]}}])
def test_undone_messages_leave_the_context_but_stay_billed(tmp_path, edit):
    lines = [
        HEADER,
        user("u"),
        answer("a", 100),
        user("v"),
        answer("b", 120),
        edit,
        user("w"),
        answer("c", 121),
    ]
    [thread] = read(write(tmp_path / "chat.jsonl", lines))
    assert len(thread.calls) == 3
    assert context(thread, 2) == ["user prompt", "assistant text", "user prompt"]


def test_a_compressed_history_starts_with_its_summary(tmp_path):
    summary = user("s", {"text": "<state_snapshot>So far</state_snapshot>"})
    kept = [user("v"), answer("b", 900)]
    lines = [
        HEADER,
        user("u"),
        answer("a", 800),
        *kept,
        {"$set": {"messages": [summary, *kept]}},
        answer("c", 90),
    ]
    [thread] = read(write(tmp_path / "chat.jsonl", lines))
    assert [call.input for call in thread.calls] == [800, 900, 90]
    assert context(thread, 2) == ["summary", "user prompt", "assistant text"]
    assert [compaction.before_call for compaction in thread.compactions] == [2]


def test_a_bad_message_costs_only_itself(tmp_path):
    messages = [answer("a", 100, timestamp="noon"), answer("b", 200, model=5), answer("c", 300)]
    [thread] = read(write(tmp_path / "chat.json", HEADER | {"messages": messages}), problems=2)
    assert counts(thread) == [(300, 0, 0, 10)]


def test_a_chat_in_both_forms_counts_once_and_is_found_unasked(home, turnmeter):
    chats = home / ".gemini/tmp/app/chats"
    write(chats / "session-1.json", HEADER | {"messages": [answer("a", 100)]})
    write(chats / "session-1.jsonl", [HEADER, answer("a", 100), answer("b", 100)])
    sub = write(chats / "s1/s2.jsonl", [HEADER | {"sessionId": "s2", "kind": "subagent"}, answer("c", 50)])
    assert turnmeter.tokens() == (250, 0, 0, 30)
    assert [(thread.session, thread.parent) for thread in read(sub)] == [("s1", "s1")]


@pytest.mark.parametrize("tokens", [None, {}])
def test_an_answer_has_an_unknown_cost_until_its_usage_comes(turnmeter, home, tokens):
    path, lines = home / ".gemini/tmp/ab12/chats/chat.jsonl", [HEADER, answer("a", 100) | {"tokens": tokens}]
    for expected in (1, 1, 0), (1, 0, 100):
        write(path, lines)
        total = turnmeter.json("report")["total"]
        assert (total["calls"], total["calls_without_usage"], total["input"]) == expected
        assert (total["cost_usd"] is None) == (total["input"] == 0)
        lines.append(answer("a", 100))


@pytest.mark.parametrize("opening", [[], [{"$set": {"messages": [user("u")]}}]], ids=["a message", "an edit"])
def test_a_journal_without_its_header_is_still_one(tmp_path, opening):
    [thread] = read(write(tmp_path / "renamed.jsonl", [*opening, answer("a", 100), answer("b", 200)]))
    assert counts(thread) == [(100, 0, 0, 10), (200, 0, 0, 10)]


def test_a_tool_call_names_the_subagent_that_it_ran(tmp_path):
    asked = {"id": "t", "name": "invoke_agent", "agentId": "s2"}
    [parent] = read(write(tmp_path / "chats/main.jsonl", [HEADER, answer("a", 100, toolCalls=[asked])]))
    lines = [HEADER | {"sessionId": "s2", "kind": "subagent"}, answer("b", 50)]
    [child] = read(write(tmp_path / "chats/s1/s2.jsonl", lines))
    assert [spawn.id for spawn in parent.spawns] == [child.subagent_id] == ["s2"]
