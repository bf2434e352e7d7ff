import pytest
from agent_helpers import write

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


@pytest.fixture
def total(home, turnmeter):
    def total(*events):
        lines = [
            {"type": kind, "data": data, "id": f"e{number}", "timestamp": "2026-05-01T10:00:00Z"}
            for number, (kind, data) in enumerate([START, *events])
        ]
        write(home / ".copilot/session-state/s1/events.jsonl", lines)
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
