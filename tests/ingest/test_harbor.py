import shutil

import pytest
from agent_helpers import counts, read, write

from turnmeter.model.thread import Flag

TIME = "2026-05-01T10:00:00Z"
METRICS = {"prompt_tokens": 1000, "cached_tokens": 600, "completion_tokens": 50}


def step(number=1, extra_metrics=None, **fields):
    metrics = METRICS | {"extra": extra_metrics}
    return {
        "step_id": number,
        "timestamp": TIME,
        "source": "agent",
        "message": "Yes",
        "metrics": metrics,
    } | fields


def trial(folder, *steps, agent="terminus-2", rewards=None, **fields):
    result = {"id": folder.name, "task_name": "fix", "verifier_result": rewards and {"rewards": rewards}}
    write(folder / "result.json", result)
    about = {"name": agent, "version": "1", "model_name": "anthropic/claude-sonnet-4-5"}
    trajectory = {"schema_version": "ATIF-v1.7", "session_id": "s1", "agent": about, "steps": steps}
    return write(folder / "agent/trajectory.json", trajectory | fields)


@pytest.mark.parametrize(
    ("agent", "extra", "expected"),
    [
        ("claude-code", {"cache_creation_input_tokens": 300}, (100, 300, 600, 50)),
        ("codex", {"cache_write_input_tokens": 300, "reasoning_output_tokens": 9}, (100, 300, 600, 50)),
        ("pi", {"cache_write_tokens": 300, "reasoning_tokens": 9}, (100, 300, 600, 50)),
        ("opencode", {"cache_write_tokens": 300, "reasoning_tokens": 9}, (400, 300, 600, 59)),
        ("gemini-cli", {"thoughts_tokens": 9, "tool_tokens": 4}, (404, 0, 600, 46)),
    ],
)
def test_each_agents_counts_become_disjoint(tmp_path, agent, extra, expected):
    assert counts(read(trial(tmp_path, step(1, extra), agent=agent))[0]) == [expected]


@pytest.mark.parametrize(
    ("rewards", "success"),
    [({"reward": 1, "style": 0}, True), ({"reward": 0.5}, False), ({"a": 1, "b": 0}, False), (None, None)],
)
def test_the_reward_decides_the_outcome(tmp_path, rewards, success):
    attempt = read(trial(tmp_path / "t1", step(), rewards=rewards))[0].attempt
    assert (attempt.task, attempt.id, attempt.success) == ("fix", "t1", success)


def test_subagents_have_their_own_threads_and_copied_steps_are_not_billed(tmp_path):
    child = {"agent": {"name": "searcher"}, "steps": [step(1, is_copied_context=True), step(2)]}
    sidechain = step(2, extra={"is_sidechain": True, "agent_id": "a1"})
    threads = read(trial(tmp_path, step(1), sidechain, subagent_trajectories=[child]))
    assert [(thread.subagent, len(thread.calls)) for thread in threads] == [
        ("", 1),
        ("subagent", 1),
        ("searcher", 1),
    ]
    assert {thread.attempt.task for thread in threads} == {"fix"}


def test_totals_stand_in_for_steps_without_usage(tmp_path):
    totals = {"total_prompt_tokens": 900_000, "total_completion_tokens": 70}
    [thread] = read(trial(tmp_path, step(metrics={"completion_tokens": 50}), final_metrics=totals))
    assert counts(thread) == [(0, 0, 0, 50), (900_000, 0, 0, 20)]
    assert thread.calls[1].flags & Flag.SUMMED


def test_a_copy_counts_once_and_a_second_trial_with_equal_counts_again(tmp_path, turnmeter):
    shutil.copy(trial(tmp_path / "t1", step()), tmp_path / "copy.json")
    trial(tmp_path / "t2", step(timestamp="2026-05-01T10:00:01Z"))
    assert turnmeter.tokens(tmp_path) == (800, 0, 1200, 100)


def test_claude_codes_own_log_in_the_trial_counts_once(tmp_path, turnmeter):
    trial(tmp_path, step(), agent="claude-code")
    usage = {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 50}
    message = {"id": "msg_1", "model": "claude-sonnet-4-5", "stop_reason": "end_turn", "usage": usage}
    line = {"type": "assistant", "parentUuid": None, "sessionId": "s1", "timestamp": TIME, "message": message}
    write(tmp_path / "agent/sessions/s1.jsonl", [line])
    assert turnmeter.tokens(tmp_path / "agent/sessions") == turnmeter.tokens(tmp_path) == (400, 0, 600, 50)


def test_mini_swe_agents_own_trajectory_in_the_trial_counts_once(tmp_path, turnmeter):
    trial(tmp_path, step(), agent="mini-swe-agent")
    usage = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 600}}
    run = {
        "info": {"mini_version": "2"},
        "messages": [{"role": "assistant", "extra": {"response": {"usage": usage}}}],
    }
    own = write(tmp_path / "agent/mini-swe-agent.trajectory.json", run)
    assert turnmeter.tokens(own) == turnmeter.tokens(tmp_path) == (400, 0, 600, 50)


@pytest.mark.parametrize(
    ("lost", "flag"), [("prompt_tokens", Flag.NO_USAGE), ("completion_tokens", Flag.OUTPUT_AT_LEAST)]
)
def test_a_count_that_is_not_a_number_is_unknown(tmp_path, lost, flag):
    metrics = {"prompt_tokens": 1000, "completion_tokens": 50, lost: float("nan")}
    [thread] = read(trial(tmp_path, step(1), step(2, metrics=metrics)))
    assert [call.flags for call in thread.calls] == [0, flag]


def test_writes_that_only_the_cost_shows_are_found(tmp_path):
    """Input costs 3 dollars a million, a write 3.75, a read 0.3 and output 15."""
    [thread] = read(trial(tmp_path, step(metrics=METRICS | {"cost_usd": 0.002355})))
    assert counts(thread) == [(100, 300, 600, 50)]


def test_a_trajectory_with_no_session_id_counts_once_under_two_names(tmp_path, turnmeter):
    path = trial(tmp_path, step(), session_id=None)
    shutil.copy(path, tmp_path / "copy.json")
    assert turnmeter.tokens(tmp_path) == (400, 0, 600, 50)
