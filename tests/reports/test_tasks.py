"""`turnmeter tasks`. In the sheets, an input token costs a thousandth of a dollar."""

import json

import pytest
from pytest import approx

from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.reports.tasks.attempts import Effort
from turnmeter.rules.prices.rates import Rates

HEADER = "task,attempt,config,model,time,input,output,input rate,output rate,tool fee,outcome"


def sheet(folder, *rows):
    path = folder / "runs.csv"
    path.write_text("\n".join([HEADER, *rows]))
    return path


def call(task, attempt, dollars, outcome="", config="a", time="2026-07-01T10:00:00Z", fee="", model="m"):
    return f"{task},{attempt},{config},{model},{time},{dollars * 1000},0,1000,0,{fee},{outcome}"


def test_failed_attempts_and_fees_are_on_the_bill_of_the_completed_tasks(turnmeter, tmp_path):
    path = sheet(
        tmp_path,
        call("login", 1, 3, "fail"),
        call("login", 2, 1),
        call("login", 2, 2, "pass", fee=1),
        call("login", 3, 5, "pass"),
        call("search", 1, 6, "fail"),
        call("export", 1, 2, "pass"),
    )
    total = turnmeter.json("tasks", path)["total"]
    expected = {
        "attempts": 5,
        "successes": 3,
        "completed_tasks": 2,
        "cost_usd": 20,
        "cost_per_success_usd": 20 / 3,
        "cost_per_completed_task_usd": 10,
        "steps_per_completed_task": 3,
        "cost_per_step_usd": 20 / 6,
        "tool_fees_usd": 1,
        "wasted_share": 9 / 20,
        "p50_attempt_usd": 4,
        "p95_attempt_usd": 5.8,
        "p50_task_usd": 6,
    }
    assert {name: total[name] for name in expected} == approx(expected)
    assert "$10.00 = 3.0 steps × $3.33 a step" in turnmeter("tasks", path).stdout


def test_no_outcome_is_neither_success_nor_failure_and_no_success_is_undefined(turnmeter, tmp_path):
    path = sheet(tmp_path, call("a", 1, 1), call("b", 1, 3, "fail"))
    total = turnmeter.json("tasks", path)["total"]
    assert (total["unknown"], total["failures"], total["failed_usd"]) == (1, 1, 3)
    assert total["cost_per_success_usd"] is total["cost_per_completed_task_usd"] is None
    assert "undefined" in turnmeter("tasks", path).stdout


def test_an_attempt_counts_whole_in_the_period_in_which_it_began(turnmeter, tmp_path):
    path = sheet(
        tmp_path,
        call("a", 1, 1, time="2026-07-01T23:59:00Z"),
        call("a", 1, 2, "pass", time="2026-07-02T00:01:00Z"),
        call("b", 1, 4, "pass", time="2026-07-02T09:00:00Z"),
    )
    first, second = (
        turnmeter.json("tasks", path, *x) for x in (("--until", "2026-07-01"), ("--since", "2026-07-02"))
    )
    assert (first["total"]["cost_usd"], second["total"]["cost_usd"]) == (3, 4)
    assert "1 ran past its end" in first["notes"][0] and "1 began before it" in second["notes"][0]


def test_a_model_filter_keeps_the_other_models_of_an_attempt(turnmeter, tmp_path):
    path = sheet(tmp_path, call("a", 1, 1, model="small"), call("a", 1, 2, "pass"), call("b", 1, 4, "pass"))
    assert turnmeter.json("tasks", path, "--model", "small")["total"]["cost_usd"] == 3


def test_unpriced_tokens_never_make_a_task_look_cheap(turnmeter, tmp_path):
    path = sheet(tmp_path, call("a", 1, 1, "pass"), "b,1,b,nameless,2026-07-01,500,0,,,,pass")
    result = turnmeter.json("tasks", path, "--by", "config")
    assert [row["cost_per_success_usd"] for row in result["rows"]] == [1, None]
    assert result["total"]["cost_is_lower_bound"] and "500 tokens are unpriced" in result["notes"][0]
    assert "$0.50+" in turnmeter("tasks", path).stdout


def test_a_retry_is_wasted_once_and_is_no_step():
    effort = Effort()
    for one in (
        Call(None, Setup(), 1, error="overloaded_error", retry_group="g"),
        Call(None, Setup(), 2, flags=Flag.SENT_TWICE, retry_group="g"),
        Call(None, Setup(), 4, flags=Flag.SENT_TWICE),
        Call(None, Setup(), 8, purpose="title"),
    ):
        effort.add(one, Rates(input=1))
    assert (effort.retries, effort.steps) == (5, 2)


def test_groups_and_csv(turnmeter, tmp_path):
    path = sheet(tmp_path, call("=1+1", 1, 1, "pass"))
    assert (
        turnmeter("tasks", path, "--by", "task,day", "--csv")
        .stdout.split("\n")[1]
        .startswith("'=1+1,2026-07-01,1,")
    )
    assert "no attempt has the tag 'colour'" in turnmeter("tasks", path, "--by", "colour", exit_code=1).stderr


def test_the_recorded_benchmark_runs(turnmeter, agent_logs):
    (runs,) = agent_logs.rglob("mini-swe-agent")
    total = turnmeter.json("tasks", runs)["total"]
    recorded = sum(
        json.loads(x.read_text())["info"]["model_stats"]["instance_cost"] for x in runs.rglob("*.traj.json")
    )
    assert (total["attempts"], total["successes"]) == (40, 34)
    assert total["cost_usd"] == approx(recorded) == total["recorded_cost_usd"]
    assert (round(total["cost_usd"], 4), round(total["cost_per_success_usd"], 5)) == (15.6794, 0.46116)

    harbor, codex = runs.parent / "harbor", runs.parents[1] / ".codex"
    alone, both = turnmeter.json("tasks", harbor)["total"], turnmeter.json("tasks", harbor, codex)["total"]
    assert (both["attempts"], both["calls"], both["cost_usd"]) == (2, 30, alone["cost_usd"])


@pytest.fixture
def log(home):
    """Appends a Claude Code call that costs `dollars`: Haiku 4.5 takes $5 for a million output tokens."""

    def append(session, branch, dollars, project="/code/shop", agent=None):
        folder = home / ".claude" / "projects" / project.replace("/", "-")
        path = (
            folder / session / "subagents" / f"agent-{agent}.jsonl" if agent else folder / f"{session}.jsonl"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        append.count += 1
        name = f"{append.count:02}"
        usage = {"input_tokens": 0, "output_tokens": dollars * 200_000}
        message = {"id": f"msg_{name}", "model": "claude-haiku-4-5", "role": "assistant", "usage": usage}
        line = {
            "type": "assistant",
            "uuid": name,
            "sessionId": session,
            "requestId": f"req_{name}",
            "timestamp": f"2026-07-01T10:{name}:00Z",
            "cwd": project,
            "gitBranch": branch,
            "isSidechain": bool(agent),
            "message": message | {"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"},
        }
        with path.open("a") as file:
            print(json.dumps(line | ({"agentId": agent} if agent else {})), file=file)
        return path

    append.count = 0
    return append


def costs(turnmeter):
    return {
        row["task"]: (row["cost_usd"], row["successes"])
        for row in turnmeter.json("tasks", "--by", "task")["rows"]
    }


def test_a_marked_session_covers_its_subagents_and_survives_syncs(turnmeter, log):
    log("other", "main", 8)
    path = log("abc123", "main", 1)
    log("abc123", "main", 2, agent="helper")
    turnmeter("tasks", "mark", "login", "--session", "abc", "--tag", "config=v2")
    assert costs(turnmeter) == {"login": (3, 0)}

    log("abc123", "main", 4)
    turnmeter("tasks", "mark", "login", "--success")
    path.unlink()
    assert costs(turnmeter) == {"login": (7, 1)}
    assert turnmeter.json("tasks", "marks")["rows"][0]["tags"] == ["config=v2"]

    turnmeter("tasks", "unmark", "login")
    assert costs(turnmeter) == {}


def test_a_marked_branch_covers_only_its_own_calls_in_its_own_project(turnmeter, log):
    log("one", "main", 1)
    log("one", "fix", 2)
    log("two", "fix", 4)
    log("three", "fix", 8, project="/code/blog")
    assert "several projects" in turnmeter("tasks", "mark", "login", "--branch", "fix", exit_code=1).stderr
    turnmeter("tasks", "mark", "login", "--branch", "fix", "--project", "shop", "--success")
    assert costs(turnmeter) == {"login": (6, 1)}

    turnmeter("tasks", "mark", "spike", "--session", "two", "--failure")
    assert costs(turnmeter) == {"login": (2, 1), "spike": (4, 0)}


def test_each_session_is_a_new_attempt_and_serves_one_task(turnmeter, log):
    log("s1", "main", 1)
    log("s2", "main", 2)
    assert "2 sessions start" in turnmeter("tasks", "mark", "a", "--session", "s", exit_code=1).stderr
    turnmeter("tasks", "mark", "a", "--session", "s1", "--failure")
    turnmeter("tasks", "mark", "a", "--session", "last", "--success")
    assert turnmeter.json("tasks")["total"]["attempts"] == 2
    assert "Taken from" in turnmeter("tasks", "mark", "b", "--session", "s1").stderr
    assert costs(turnmeter) == {"a": (2, 1), "b": (1, 0)}
