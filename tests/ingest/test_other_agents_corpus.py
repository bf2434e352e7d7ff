"""The readers on real logs, against what the mock server sent or what the agents themselves added up."""

import json
import zipfile

import pytest
from agent_helpers import read

from turnmeter.model.cost import dollars

COUNTS = ("input", "cache_write", "cache_read", "output")


def lines_of(*paths):
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize(("client", "folder"), [("opencode", ".local"), ("gemini-cli", ".gemini")])
def test_totals_equal_what_was_served(current_clients, turnmeter, client, folder):
    served = [x for x in lines_of(current_clients / "served.jsonl") if x["client"] == client and x["in_log"]]
    total = turnmeter.json("report", current_clients / folder)["total"]
    assert [total[key] for key in COUNTS] == [sum(call[key] for call in served) for key in COUNTS]
    assert total["calls"] == len(served)


@pytest.mark.parametrize(
    "folder",
    [
        ".gemini",
        ".pi",
        ".copilot",
        "trajectories/harbor",
        "trajectories/mini-swe-agent",
        "trajectories/inspect",
    ],
)
def test_the_profile_adds_up_to_the_bill(agent_logs, turnmeter, folder):
    bill = turnmeter.json("report", agent_logs / folder)["total"]["cost_usd"]
    rows = turnmeter.json("profile", agent_logs / folder, "--by", "kind")["rows"]
    assert 0 < bill == pytest.approx(sum(row["cost_usd"] for row in rows), abs=1e-9)


def test_pi_costs_what_it_recorded(agent_logs, turnmeter):
    messages = [line.get("message", {}) for line in lines_of(*agent_logs.glob(".pi/**/*.jsonl"))]
    recorded = sum(message["usage"]["cost"]["total"] for message in messages if "usage" in message)
    assert turnmeter.json("report", agent_logs / ".pi")["total"]["cost_usd"] == pytest.approx(recorded)


def test_mini_swe_agents_attempts_and_their_cost(agent_logs, turnmeter):
    folder = agent_logs / "trajectories/mini-swe-agent"
    attempts = [thread.attempt for path in folder.glob("*/*.traj.json") for thread in read(path)]
    assert sorted(attempt.success for attempt in attempts) == [False] * 6 + [True] * 34
    assert dollars(sum(attempt.recorded_cost for attempt in attempts)) == pytest.approx(15.6794, abs=5e-5)
    assert turnmeter.json("report", folder)["total"]["cost_usd"] == pytest.approx(15.6794, abs=5e-5)


def test_harbors_trials_add_nothing_to_codexs_logs_of_them(agent_logs, turnmeter):
    logs, trials = agent_logs / ".codex/sessions/2026/06/30", agent_logs / "trajectories/harbor"
    assert turnmeter.tokens(trials) == turnmeter.tokens(logs) == turnmeter.tokens(logs, trials)


def test_inspects_calls_add_up_to_its_own_statistics(agent_logs):
    outcomes = []
    for path in agent_logs.glob("trajectories/inspect/*.eval"):
        with zipfile.ZipFile(path) as archive:
            usages = json.loads(archive.read("header.json"))["stats"]["model_usage"].values()
        threads = read(path)
        read_tokens = sum(call.prompt + call.output for thread in threads for call in thread.calls)
        assert read_tokens == sum(usage["total_tokens"] for usage in usages)
        outcomes += [thread.attempt.success for thread in threads if not thread.subagent]
    assert (outcomes.count(True), outcomes.count(False)) == (147, 54)
