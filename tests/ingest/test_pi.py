import pytest
from agent_helpers import context, counts, read, write

from turnmeter.model.cost import DOLLAR
from turnmeter.model.thread import Flag

HEADER = {"type": "session", "version": 3, "id": "s1", "timestamp": "2026-05-01T10:00:00Z", "cwd": "/app"}


def entry(name, parent, kind="message", **fields):
    return {"type": kind, "id": name, "parentId": parent, "timestamp": "2026-05-01T10:00:05Z"} | fields


def user(name, parent):
    return entry(name, parent, message={"role": "user", "content": "Hi"})


def answer(name, parent, prompt, **fields):
    message = {"role": "assistant", "provider": "anthropic", "model": "claude-sonnet-4-5"}
    message |= {"timestamp": 1777629600000 + prompt, "content": [{"type": "text", "text": "Yes"}]}
    return entry(name, parent, message=message | {"usage": {"input": prompt, "output": 10}} | fields)


def test_a_branch_leaves_the_other_path_and_can_return_to_it(tmp_path):
    lines = [HEADER, user("u", None), answer("a", "u", 100), user("v", "a"), answer("b", "v", 200)]
    lines += [user("w", None), answer("c", "w", 101), answer("d", "b", 300)]
    [thread] = read(write(tmp_path / "s.jsonl", lines))
    assert context(thread, 2) == ["user prompt"]
    assert context(thread, 3) == ["user prompt", "assistant text"] * 2


def test_a_compaction_is_billed_and_keeps_its_tail(tmp_path):
    usage = {"input": 900, "output": 50, "cost": {"total": 0.5}}
    lines = [HEADER, user("u", None), answer("a", "u", 100), user("v", "a"), answer("b", "v", 900)]
    lines += [entry("k", "b", "compaction", summary="So far", firstKeptEntryId="v", usage=usage)]
    [thread] = read(write(tmp_path / "s.jsonl", [*lines, answer("c", "k", 80)]))
    side = thread.calls[2]
    assert (side.purpose, side.input, side.recorded_cost) == ("compaction", 900, DOLLAR // 2)
    assert context(thread, 3) == ["summary", "user prompt", "assistant text"]


def test_long_writes_the_system_prompt_and_aborted_calls(tmp_path):
    system = {"role": "system", "content": "Be brief", "toolsAdded": [{"name": "read"}]}
    lines = [
        {"type": "title", "title": "Before the header"},
        HEADER,
        entry("s", None, message=system),
        answer("a", "s", 1, usage={"input": 1, "cacheWrite": 90, "cacheWrite1h": 60, "output": 5}),
        answer("b", "a", 2, usage={}, stopReason="aborted"),
        answer("c", "b", 3, stopReason="error"),
    ]
    [thread] = read(write(tmp_path / "s.jsonl", lines))
    assert counts(thread) == [(1, 90, 0, 5), (0, 0, 0, 0), (3, 0, 0, 10)]
    assert thread.calls[0].long_write == 60
    assert [call.flags for call in thread.calls] == [0, Flag.NO_USAGE, Flag.OUTPUT_AT_LEAST]
    assert context(thread, 2) == ["tool definition", "system prompt", "assistant text"]


def test_a_fork_pays_only_for_its_own_calls(home, turnmeter):
    shared = [user("u", None), answer("a", "u", 100)]
    fork = HEADER | {"id": "s0", "timestamp": "2026-05-02T10:00:00Z"}
    write(home / ".pi/agent/sessions/app/1.jsonl", [HEADER, *shared])
    write(home / ".pi/agent/sessions/app/2.jsonl", [fork, *shared, answer("b", "a", 130)])
    rows = turnmeter.json("report", "--by", "session")["rows"]
    assert {row["session"]: row["input"] for row in rows} == {"s1": 100, "s0": 130}


def test_a_subagent_counts_once_beside_its_copies_and_its_parents_sum(home, turnmeter):
    folder = home / ".pi/agent/sessions/--app--"
    child = write(folder / "T_s1/r1/run-0/session.jsonl", [HEADER | {"id": "s2"}, answer("b", None, 70)])
    write(folder / "subagent-artifacts/r1_transcript.jsonl", [{"recordType": "truncated", "message": "Cut"}])
    result = {"role": "toolResult", "toolCallId": "t", "usage": {"input": 70, "output": 10}}
    result["details"] = {"results": [{"sessionFile": str(child)}]}
    parent = write(folder / "T_s1.jsonl", [HEADER, answer("a", None, 100), entry("r", "a", message=result)])
    report = turnmeter.json("report", "--by", "session")
    assert [(row["session"], row["input"]) for row in report["rows"]] == [("s1", 170)]
    assert turnmeter.json("ledger", "sources")["problems"] == []
    assert [spawn.id for spawn in read(parent)[0].spawns] == [read(child)[0].subagent_id]


def test_a_log_without_its_header_is_known_under_any_name(tmp_path, turnmeter):
    lines = [HEADER, answer("a", None, 100, stopReason="stop"), answer("b", "a", 200, stopReason="stop")]
    cut = write(tmp_path / "renamed.jsonl", lines[2:])
    assert turnmeter.tokens(cut) == (200, 0, 0, 10)
    assert turnmeter.tokens(cut, write(tmp_path / "s.jsonl", lines)) == (300, 0, 0, 20)


@pytest.mark.parametrize(("total", "fresh"), [(1010, 400), (1610, 1000)])
def test_the_total_shows_whether_input_includes_the_cache(tmp_path, total, fresh):
    usage = {"input": 1000, "cacheRead": 600, "output": 10, "totalTokens": total}
    [thread] = read(write(tmp_path / "s.jsonl", [HEADER, answer("a", None, 0, usage=usage)]))
    assert counts(thread) == [(fresh, 0, 600, 10)]


@pytest.mark.parametrize(("cost", "tier"), [(0.008, ""), (0.004, "flex"), (0.02, "priority"), (0.016, "")])
def test_a_tier_stands_only_in_the_cost(tmp_path, cost, tier):
    """Input costs 5 dollars a million and output 30; flex is half of that, and priority 2.5 times."""
    usage = {"input": 1000, "output": 100, "cost": {"total": cost}}
    line = answer("a", None, 0, provider="openai", model="gpt-5.5", usage=usage)
    assert read(write(tmp_path / "s.jsonl", [HEADER, line]))[0].calls[0].setup.tier == tier
