"""Every name in these logs holds the word `zebra`, and nothing that is written for sharing may."""

import re

import pytest
from page_helpers import named_log, sections_in
from transcripts import claude_log, reply, result, tool_use, usage, user


@pytest.fixture
def logs(home):
    named_log(home, "/zebra-user/zebra-app", "mcp__zebraserver__zebratool", "/zebra.py", "zebra-session")
    tools = [{"name": f"mcp__zebraidle__zebra{n}", "description": "A tool. " * 2000} for n in range(3)]
    calls = [
        tool_use("t0", "Skill", skill="zebra-skill"),
        tool_use("t1", "WebFetch", url="https://zebra.example/page"),
        tool_use("t2", "Bash", command="zebra-deploy now"),
        tool_use("t3", "Agent", subagent_type="zebra-reviewer"),
        tool_use("t4", "zebra_own_tool"),
        *(tool_use(f"u{n}", "Grep") for n in range(100)),  # enough calls to call a server unused
    ]
    lines = [
        {"type": "api-request-shape", "shapeHash": "h", "shape": {"system": "Be brief.", "tools": tools}},
        {"type": "api-request", "shapeHash": "h"},
        user("Go."),
    ]
    for step, call in enumerate(calls):
        counts = usage(0, 500 if step else 20_000, 19_500 + 500 * step if step else 0, 50)
        lines += [reply(f"r{step}", counts, step, call), result(call["id"], "ok " * 300, step)]
    log = claude_log(home, "s2", [x | {"gitBranch": "zebra-branch"} for x in lines], project="/zebra-lib")
    helper = [
        x | {"isSidechain": True, "agentId": "zebra1"} for x in (user("Go."), reply("h", usage(900), 9))
    ]
    claude_log(home, "s2", helper, name="agent-zebra1.jsonl", project="/zebra-lib")
    (log.parent / "agent-zebra1.meta.json").write_text('{"agentType": "zebra-reviewer"}')
    rows = [
        f"zebra-task{n // 2},zebra-try{n},claude-opus-5,1000,100,pass,zebra-rule,zebra-v{n % 2},zebra-team"
        for n in range(12)
    ]
    header = "task,attempt,model,input,output,outcome,criterion,tag:config,tag:zebra-owner"
    (home / ".claude" / "runs.csv").write_text("\n".join([header, *rows]))
    return home / ".claude"


@pytest.mark.parametrize(
    "command",
    [("view", "-o"), ("profile", "--speedscope"), ("ledger", "export", "-o")],
    ids=lambda command: command[0],
)
@pytest.mark.parametrize("filters", [(), ("--project", "zebra-lib"), ("--session", "zebra")])
def test_no_name_is_written(turnmeter, logs, tmp_path, command, filters):
    file = tmp_path / "shared.csv"
    turnmeter(*command, file, logs, *filters)
    assert "zebra" in file.read_text("utf-8")
    turnmeter(*command, file, logs, *filters, "--anonymize")
    assert "zebra" not in file.read_text("utf-8").lower()
    assert re.search(r"project-[0-9a-f]{10}", file.read_text("utf-8"))


def test_advice_names_a_server_by_its_pseudonym(turnmeter, logs, tmp_path):
    turnmeter("view", logs, "--anonymize", "-o", tmp_path / "page.html")
    how = [line for x in sections_in(tmp_path / "page.html")["advice"]["advice"] for line in x["how"]]
    assert any(re.search(r'"deniedMcpServers", [0-9a-f]{10}$', line) for line in how)


@pytest.mark.parametrize(
    "filters", [(), ("--project", "zebra-lib"), ("--session", "s2"), ("--project", "none")]
)
def test_filters_take_the_real_names(turnmeter, logs, filters):
    plain = turnmeter.json("profile", logs, *filters)
    assert turnmeter.json("profile", logs, *filters, "--anonymize")["rows"] == plain["rows"]


def test_pseudonyms_differ_from_run_to_run(turnmeter, logs):
    first, second = (turnmeter.json("profile", logs, "--by", "project", "--anonymize") for _ in range(2))
    assert first["rows"][0]["project"] != second["rows"][0]["project"]


def test_own_prices_follow_a_hidden_model(turnmeter, home, tmp_path):
    (home / "turnmeter").mkdir()
    (home / "turnmeter" / "settings.toml").write_text(
        '[[prices]]\nmodel = "/zebra/m.gguf"\ninput = 2\noutput = 4'
    )
    (tmp_path / "runs.csv").write_text("model,input,output\n/zebra/m.gguf,1000000,500000\n")
    turnmeter("view", tmp_path / "runs.csv", "--anonymize", "-o", tmp_path / "page.html")
    assert "zebra" not in (tmp_path / "page.html").read_text("utf-8")
    assert sections_in(tmp_path / "page.html")["overview"]["total"]["cost_usd"] == 4


def test_figures_stay_as_they_were_on_real_logs(turnmeter, current_clients, tmp_path):
    def figures(*flags):
        turnmeter("view", current_clients, "-o", tmp_path / "page.html", *flags)
        sections = sections_in(tmp_path / "page.html")
        totals = [sections[name]["total"] for name in ("overview", "cache", "screens")]
        return totals, sections["advice"]["saving_usd"], sections["curves"]["curves"]

    assert figures("--anonymize") == figures()
