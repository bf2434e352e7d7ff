import json

from transcripts import (
    START,
    claude_log,
    codex_log,
    counts,
    event,
    reply,
    result,
    threads_in,
    token_count,
    tool_use,
    usage,
)

from turnmeter.engine.subagents import subagents_with_logs, with_missing_spawns
from turnmeter.query.selection import Scope, Selection
from turnmeter.reports.bill import bill
from turnmeter.rules.prices.lookup import Prices
from turnmeter.store.memory import MemoryStore


def missing_subagents(threads):
    lacking = with_missing_spawns(threads, subagents_with_logs(threads))
    return {spawn.id for thread in lacking for spawn in thread.spawns}


def test_claude_code_subagents_without_logs(home):
    lines = []
    for name, told in {"a": {"agentId": "kept"}, "b": {"agentId": "gone"}, "c": "User rejected"}.items():
        lines.append(reply(name, usage(10), block=tool_use(name, "Agent", subagent_type="Explore")))
        lines.append(result(name, "Launched.", 60, toolUseResult=told))
    own = reply("d", usage(10), isSidechain=True, agentId="kept")
    logs = [claude_log(home, "fork", lines), claude_log(home, "s", [own], name="agent-kept.jsonl")]
    threads = [thread for path in logs for thread in threads_in(path)]
    assert missing_subagents(threads) == {"gone"}
    store = MemoryStore(threads)
    assert bill(store, Scope(Selection(), Prices())).missing_subagents == 1
    assert bill(store, Scope(Selection(since=START.timestamp() + 61), Prices())).missing_subagents == 0


def test_codex_subagents_without_logs(home):
    call = token_count(5, counts(10), counts(10))
    lines = [
        event("response_item", 1, type="function_call", name="spawn_agent", call_id="c", arguments="{}"),
        event(
            "response_item", 2, type="function_call_output", call_id="c", output=json.dumps({"agent_id": "x"})
        ),
        *(event("event_msg", 3, type="item_completed", item={"agent_thread_id": name}) for name in "yz"),
    ]
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "t"}}}
    logs = [codex_log(home, "t", [*lines, call]), codex_log(home, "z", [call], source=spawned)]
    threads = [thread for path in logs for thread in threads_in(path)]
    assert missing_subagents(threads) == {"x", "y"}
