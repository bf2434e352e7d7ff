import sqlite3
from contextlib import closing

import pytest
from agent_helpers import context, counts, read, write

from turnmeter.model.cost import DOLLAR

MODEL = "claude-sonnet-4.5"
START = ("session.start", {"sessionId": "s1", "selectedModel": MODEL})
RESUME = ("session.resume", {})


def answer(output, **fields):
    return "assistant.message", {"content": "Yes", "outputTokens": output} | fields


def shutdown(prompt, output, read=0, written=0, **others):
    usage = {
        "inputTokens": prompt,
        "outputTokens": output,
        "cacheReadTokens": read,
        "cacheWriteTokens": written,
    }
    usages = {MODEL: usage} | others
    return "session.shutdown", {"modelMetrics": {model: {"usage": usages[model]} for model in usages}}


def usage_record(response, prompt, output, read=0, written=0, **fields):
    usage = {
        "inputTokens": prompt,
        "outputTokens": output,
        "cacheReadTokens": read,
        "cacheWriteTokens": written,
    }
    return "session.usage_record", {"usage": usage | {"model": MODEL, "apiCallId": response} | fields}


def log(home, *events, first=0):
    """Event number N happens N minutes after ten."""
    lines = [
        {"type": kind, "data": data, "id": f"e{number}", "timestamp": f"2026-05-01T10:{number:02}:00Z"}
        for number, (kind, data) in enumerate([START, *events])
    ]
    return write(home / ".copilot/session-state/s1/events.jsonl", lines[first:])


def store(home, *rows):
    """Each row is a minute, then input, output, cache reads and writes, and what began the call."""
    (home / ".copilot").mkdir(exist_ok=True)
    with closing(sqlite3.connect(home / ".copilot/session-store.db")) as database, database:
        database.execute(
            "CREATE TABLE assistant_usage_events (session_id, model, created_at, total_nano_aiu,"
            " input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, initiator)"
        )
        database.executemany(
            "INSERT INTO assistant_usage_events VALUES ('s1', ?, ?, 2000000000, ?, ?, ?, ?, ?)",
            [(MODEL, f"2026-05-01 10:{minute:02}:00", *rest) for minute, *rest in rows],
        )


@pytest.fixture
def total(home, turnmeter):
    def total(*events):
        log(home, *events)
        return turnmeter.json("report")["total"]

    return total


def pick(total):
    return [total[key] for key in ("calls", "input", "cache_write", "cache_read", "output")]


def test_totals_complete_the_calls_of_a_session_that_was_read_while_open(total):
    running = total(answer(10), answer(20))
    assert (running["output"], running["calls_without_usage"]) == (30, 2)
    ended = total(answer(10), answer(20), shutdown(1000, 35, read=600, written=300))
    assert (pick(ended), ended["calls_without_usage"]) == ([2, 100, 300, 600, 35], 0)


@pytest.mark.parametrize("second", [shutdown(3000, 50), shutdown(4000, 60)], ids=["restarted", "counted on"])
def test_each_run_of_a_resumed_session_counts_once(total, second):
    assert pick(total(answer(10), shutdown(1000, 10), RESUME, answer(50), second)) == [2, 4000, 0, 0, 60]


def test_a_subagent_on_an_unnamed_model_is_not_counted_twice(total):
    ended = shutdown(1000, 10, small={"inputTokens": 500, "outputTokens": 20})
    assert pick(total(answer(10), answer(20, parentToolCallId="t"), ended)) == [2, 1500, 0, 0, 30]


def test_a_total_does_not_reach_the_long_prompt_price(total):
    assert total(answer(0), shutdown(1_000_000, 0))["cost_usd"] == pytest.approx(3)


RECORDED = [
    ("user.message", {"content": "Hi"}),
    usage_record("r1", 1000, 10, written=900),
    ("assistant.message", {"content": "Yes", "apiCallId": "r1"}),
    usage_record("r2", 1200, 20, read=900, written=200, cacheTtlSeconds=3600),
    ("assistant.message", {"content": "No", "apiCallId": "r2"}),
]


@pytest.mark.parametrize("ending", [[], [shutdown(2200, 30, read=900, written=1100)]], ids=["open", "closed"])
def test_usage_records_give_each_call_its_counts(home, ending):
    [thread] = read(log(home, *RECORDED, *ending))
    assert counts(thread) == [(100, 900, 0, 10), (100, 200, 900, 20)]
    assert [call.long_write for call in thread.calls] == [0, 200]
    assert context(thread, 1) == ["user prompt", "assistant text"]


def test_totals_add_only_what_no_call_shows(total):
    assert pick(total(*RECORDED, shutdown(2700, 37, read=900, written=1100))) == [2, 700, 1100, 900, 37]


def test_a_compaction_is_billed_once_beside_its_row(home, total):
    used = {"inputTokens": 1300, "outputTokens": 50, "model": MODEL}
    store(home, (2, 1000, 10, 0, 900, "user"), (6, 1300, 50, 0, 0, "compaction"))
    compaction = "session.compaction_complete", {"summaryContent": "So far", "compactionTokensUsed": used}
    assert pick(total(*RECORDED, compaction)) == [3, 1500, 1100, 900, 80]


STORED = [(1, 5000, 10, 0, 4000, "user"), (2, 5500, 20, 4000, 1000, "agent")]


@pytest.mark.parametrize("ending", [[], [shutdown(10500, 30, 4000, 5000)]], ids=["crashed", "closed"])
def test_the_store_completes_answers_that_logged_only_output(home, total, ending):
    store(home, *STORED)
    result = total(answer(10), answer(20), *ending)
    assert (pick(result), result["calls_without_usage"]) == ([2, 1500, 5000, 4000, 30], 0)
    [thread] = read(home / ".copilot/session-state/s1/events.jsonl")
    assert [call.recorded_cost for call in thread.calls] == [DOLLAR // 50] * 2  # two credits each


def test_a_row_with_no_answer_is_billed_once_and_taken_off_the_totals(home, total):
    store(home, *STORED)
    assert pick(total(answer(10), RECORDED[0], shutdown(10500, 30, 4000, 5000))) == [2, 1500, 5000, 4000, 30]


def test_totals_bill_an_answer_whose_row_is_missing(home, total):
    store(home, STORED[0])
    assert pick(total(answer(10), answer(20), shutdown(10500, 30, 4000, 5000))) == [2, 1500, 5000, 4000, 30]


def test_the_store_stands_in_for_events_that_are_gone(home, turnmeter):
    store(home, *STORED)
    assert (
        turnmeter.tokens() == turnmeter.tokens(home / ".copilot/session-store.db") == (1500, 5000, 4000, 30)
    )


@pytest.mark.parametrize(
    "events",
    [
        [*RECORDED, shutdown(2200, 30, 900, 1100)],
        [answer(10), answer(20), shutdown(1000, 35), RESUME, answer(5), shutdown(1500, 40)],
    ],
    ids=["usage records", "totals"],
)
def test_cutting_off_the_start_changes_no_total(home, turnmeter, events):
    log(home, *events)
    whole = turnmeter.tokens()
    for first in range(1, len(events) + 1):
        log(home, *events, first=first)
        assert turnmeter.tokens() == whole, first
