"""The plugin in the real Claude Code, against the stand-in, which refuses any request that the API would."""

import json
import os
import re
import shutil
import signal
import sys
from base64 import b64encode
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import pytest
from claude_session import ClaudeSession
from PIL import Image
from pytest import approx
from standin import Text, Thinking, ToolUse

pytestmark = pytest.mark.integration

POLICY = """
defer_tools = "Workflow,ScheduleWakeup,ReportFindings,ListAgents"
shorten_listings = 30
shorten_results = 1000
trim = true
trim_keep = 4
trim_fold = 30
"""
HOUR = 3600


def run(name, status=0):
    return ToolUse("Bash", {"command": f"sh run.sh {name} {status}"})


def read(path):
    return ToolUse("Read", {"file_path": str(path)})


def reading(project, count):
    return [[Thinking("Let me look."), read(project / f"source{number}")] for number in range(count)]


def words(request):
    return "\n".join(part.text for part in request.parts)


def keeps_prefix(earlier, later):
    return [part.key for part in later.parts[: len(earlier.parts)]] == [part.key for part in earlier.parts]


def folder_in(request):
    return Path(re.search(r"(/\S+/set-aside)/", words(request))[1])


def activity(turnmeter):
    results = turnmeter.json("plugin", "status")["agents"][0]["results"]
    return {entry["action"]: entry["times"] for entry in results["activity"]}


def work(session, project, text):
    """Six prompts of 21 calls each, with two idle gaps, one of them before a resume."""
    for turn in range(6):
        steps = []
        for number in range(4 * turn, 4 * turn + 4):
            written = {"file_path": str(project / f"new{number}"), "content": text(f"new{number}", 60)}
            steps += [
                [Thinking(text(number, 12)), Text("I will read it."), read(project / f"source{number}")],
                [run(f"medium{number}"), run(f"short{number}")],
                [Thinking(text(number, 20)), ToolUse("Write", written)],
                run(f"long{number}", status=number % 2),
                run(f"short{number}"),
            ]
        session.prompt(f"Task number {turn}", *steps, f"Task {turn} is done.")
        if turn in (1, 4):
            session.idle(2 * HOUR)
        if turn == 4:
            session.close()
    session.close()
    for path in project.glob("new*"):
        path.unlink()


def test_a_long_session_costs_what_was_predicted(turnmeter, install, project, text, tmp_path):
    def cost(session):
        assert turnmeter.tokens("--session", session.id) == session.provider.totals()
        return turnmeter.json("report", "--session", session.id)["total"]["cost_usd"]

    with ClaudeSession(project) as untouched:
        work(untouched, project, text)
    install(POLICY)
    predicted = turnmeter.json("whatif", "--policy", tmp_path / "policy.toml", "--fetches", 0)
    with ClaudeSession(project) as session:
        work(session, project, text)
        requests, done = list(session.model.requests), activity(turnmeter)
        assert cost(session) == approx(predicted["replayed_usd"], rel=0.05)
        assert cost(session) < 0.6 * cost(untouched)
        assert len(requests) == len(untouched.served) == 126
        assert {served.status for served in session.served} == {200}
        assert sum(not keeps_prefix(*pair) for pair in pairwise(requests)) == done["trimmed"] >= 2
        assert all(f"Task number {n}" in words(requests[-1]) for n in range(6))
        assert all(f"Task {n} is done." in words(requests[-1]) for n in range(5))
        saving = turnmeter.json("plugin", "status")["agents"][0]["results"]["direct_saving_usd"]
        assert saving == approx(cost(untouched) - cost(session), rel=0.1)

        assert "source0-149" not in words(requests[-1])
        folded = re.search(r"their results are in (\S+)\. ", words(requests[-1]))[1]
        first = session.prompt("What did you read first?", read(folded)).results[-1].text
        name = re.search(r'source0"}\n.*\n.*Result of .*\n.*Set aside in (\S+\.txt)', first)[1]
        fetched = session.prompt("What was in it?", read(folder_in(requests[-1]) / name))
        assert "source0-149" in fetched.results[-1].text
        assert activity(turnmeter)["fetched"] == 2


def test_a_failed_command_is_shortened_and_can_be_fetched_whole(install, project):
    install("shorten_results = 1500")
    lines = (project / "long0").read_text().splitlines()
    (project / "long0").write_text("\n".join([*lines[:50], "error: no such price", *lines[50:150]]))
    with ClaudeSession(project) as session:
        request = session.prompt("Build it", run("long0", status=1), read(project / "long1"))
        failed, asked = request.results
        assert "error" in failed.unread and len(failed.text) < 6000
        assert all(x in failed.text for x in ("long0-0\n", "error: no such price", "long0-149"))
        assert "long0-90" not in failed.text and "long1-200" in asked.text

        (whole,) = folder_in(request).iterdir()
        assert whole.stat().st_mode & 0o777 == 0o600
        request = session.prompt("Show all", ToolUse("Bash", {"command": f"grep long0 {whole}"}))
        assert "long0-90" in request.results[-1].text and "long0-50" in request.results[-1].text


def test_a_trim_keeps_instructions_and_sets_aside_inputs_and_images(install, project, home, text):
    install("trim = true\ntrim_repay = 1")
    (project / "inner").mkdir()
    (project / "inner" / "CLAUDE.md").write_text("NESTED RULE")
    shutil.copy(project / "source20", project / "inner" / "code")
    (project / ".claude" / "skills" / "deploy").mkdir(parents=True)
    (project / ".claude" / "skills" / "deploy" / "SKILL.md").write_text(
        "---\ndescription: d\n---\nSKILL BODY"
    )
    hook = {"hooks": [{"type": "command", "command": "echo START HOOK"}]}
    (home / ".claude" / "settings.json").write_text(json.dumps({"hooks": {"SessionStart": [hook]}}))
    Image.new("RGB", (600, 600), "red").save(project / "shot.png")
    write = ToolUse("Write", {"file_path": str(project / "new"), "content": text("new", 60)})
    with ClaudeSession(project) as session:
        before = session.prompt(
            "Look around",
            [read(project / "inner" / "code"), run("short0")],
            [ToolUse("Skill", {"skill": "deploy"}), run("medium0")],
            ToolUse("ToolSearch", {"query": "select:WebFetch"}),
            [Text("I will write."), write, run("new")],
            read(project / "shot.png"),
            *reading(project, 8),
        )
        session.idle(HOUR)
        edit = {"file_path": str(project / "source0"), "old_string": "source0-149", "new_string": "last"}
        after = session.prompt("Go on", ToolUse("Edit", edit))

    assert {served.status for served in session.served} == {200}
    for kept in ("NESTED RULE", "SKILL BODY", "START HOOK", "I will write.", "source7-149"):
        assert words(after).count(kept) == words(before).count(kept) > 0, kept
    assert not any(gone in words(after) for gone in ("source20-0", "new-59", "source1-0", "Let me look"))
    calls = [[call.call_id for call in request.of_kind("call")] for request in (before, after)]
    assert calls[1][:-1] == calls[0] and '"tool_reference"' in json.dumps(after.body)
    assert "last" in (project / "source0").read_text()
    kept = {path.name: path.read_bytes() for path in folder_in(after).iterdir()}
    assert text("new", 60).encode() in kept.values()
    (picture,) = [content for name, content in kept.items() if name.endswith((".png", ".jpeg"))]
    assert Image.open(BytesIO(picture)).size == (600, 600)
    assert b64encode(picture).decode() not in json.dumps(after.body)


@pytest.mark.parametrize("model", ["opus", "claude-haiku-4-5"])
def test_a_subagent_is_trimmed_within_its_turn(turnmeter, install, project, model):
    install("trim = true\ntrim_keep = 2\ntrim_repay = 40")
    agent = ToolUse("Agent", {"description": "Read", "prompt": "Read them", "run_in_background": False})
    show = ToolUse("Bash", {"command": "sh -c env"})
    with ClaudeSession(project, "--model", model) as session:
        session.prompt("Delegate", agent, *reading(project, 12), show, "I have read them.", "Good.")
    last_of_subagent = session.model.requests[-2]
    assert "[Set aside in" in words(last_of_subagent) and "COMPACT" not in last_of_subagent.results[-1].text
    assert [served.status for served in session.served] == [200] * 16
    assert turnmeter.tokens() == session.provider.totals()


def test_subagents_that_trim_at_the_same_time_bring_about_no_summary(turnmeter, install, project):
    def model(request):
        if any(part.text == "Delegate" for part in request.parts):
            task = {"description": "Read", "prompt": "Read them", "run_in_background": False}
            return "Good." if request.results else [ToolUse("Agent", task)] * 3
        done = len(request.results)
        return read(project / f"source{done}") if done < 25 else "I have read them."

    install("trim = true\ntrim_keep = 2\ntrim_repay = 40")
    with ClaudeSession(project) as session:
        session.model.otherwise = model
        session.prompt("Delegate")
    assert [served.status for served in session.served] == [200] * (2 + 3 * 26)
    assert activity(turnmeter)["trimmed"] >= 3


def test_folding_keeps_answers_and_memory_files_and_sets_aside_reports(turnmeter, install, project):
    install("trim = true\ntrim_keep = 2\ntrim_fold = 5\ntrim_repay = 1")
    (project / "inner").mkdir()
    (project / "inner" / "CLAUDE.md").write_text("NESTED RULE")
    (project / "inner" / "code").write_text("inner code")
    waiting = ToolUse(
        "Bash", {"command": "sh -c 'until [ -e go ]; do sleep 0.1; done'", "run_in_background": True}
    )
    with ClaudeSession(project) as session:
        session.prompt("Begin", [Text("First this."), read(project / "inner" / "code")], waiting, "It runs.")
        (project / "go").touch()
        assert "<task-notification>" in words(session.await_answer())
        session.prompt("Read on", *reading(project, 8))
        session.idle(HOUR)
        after = session.prompt("Go on")
        session.close()
        assert keeps_prefix(after, session.prompt("Resumed"))

    assert {served.status for served in session.served} == {200}
    assert all(words(after).count(kept) == 1 for kept in ("Begin", "First this.", "NESTED RULE", "It runs."))
    assert len(after.of_kind("call")) == 4 and "<task-id>" not in words(after)
    aside = "".join(path.read_text() for path in folder_in(after).iterdir())
    assert all(text in aside for text in ("inner code", "until [ -e go ]", "<task-id>", "source0-149"))
    assert turnmeter.tokens() == session.provider.totals()
    assert turnmeter.json("report")["total"]["prompts"] == 4


def test_a_subagent_that_cannot_read_keeps_its_results(install, project):
    install("shorten_results = 1500")
    (project / ".claude" / "agents").mkdir(parents=True)
    (project / ".claude" / "agents" / "runner.md").write_text(
        "---\nname: runner\ndescription: d\ntools: Bash\n---\nRun"
    )
    task = {"description": "Run", "prompt": "Run it", "subagent_type": "runner", "run_in_background": False}
    with ClaudeSession(project) as session:
        session.prompt("Delegate", ToolUse("Agent", task), run("long0"), "It ran.", "Good.")
    assert "long0-200" in session.model.requests[-2].results[0].text


def test_the_start_never_changes_within_a_session(turnmeter, install, project):
    with ClaudeSession(project) as plain, ClaudeSession(project) as lean:
        first_plain = plain.prompt("Hello")
        plain.close()
        install(POLICY)
        assert keeps_prefix(first_plain, plain.prompt("Again"))

        first_lean = lean.prompt("Hello")
        assert "Workflow" in first_plain.tools and "Workflow" not in first_lean.tools
        assert len(words(first_lean)) < 0.7 * len(words(first_plain))
        assert "- dataviz: " in words(first_lean) and "turnmeter:cost" not in words(first_lean)
        lean.close()
        install("defer_tools = 'Agent'\nshorten_listings = 10")
        assert keeps_prefix(first_lean, lean.prompt("Again"))
        lean.close()
        turnmeter("plugin", "uninstall", "--yes")
        assert keeps_prefix(first_lean, lean.prompt("Once more"))


def test_the_clients_own_compaction_still_summarises(turnmeter, install, project):
    install(POLICY)
    with ClaudeSession(project) as session:
        session.prompt("Read", *reading(project, 20))
        assert activity(turnmeter)["trimmed"]
        session.prompt("/compact", "<summary>THE SUMMARY</summary>")
        request = session.prompt("Go on", run("long0"))
    assert "THE SUMMARY" in words(request) and "Shortened" in request.results[-1].text
    assert {served.status for served in session.served} == {200} and "Workflow" not in request.tools


def test_a_deferred_tool_can_be_loaded(turnmeter, install, project):
    install(POLICY)
    with ClaudeSession(project) as session:
        search = ToolUse("ToolSearch", {"query": "select:ListAgents"})
        request = session.prompt("Who is there?", search, ToolUse("ListAgents"))
    assert "error" not in request.results[-1].unread
    assert activity(turnmeter)["fetched"] == 1


def test_a_held_out_session_is_untouched(turnmeter, install, project):
    install(POLICY, holdout=1)
    with ClaudeSession(project) as session:
        request = session.prompt("Build it", run("long0"))
    assert "Workflow" in request.tools and "long0-200" in words(request)
    assert turnmeter.json("plugin", "status")["agents"][0]["results"]["untouched"]["calls"] == 2


def test_the_person_is_warned_and_the_model_is_not(install, project):
    install("")
    with ClaudeSession(project) as session:
        session.prompt("Read", *reading(project, 25))
        session.prompt("At once")
        assert "cache has expired" not in json.dumps(session.events)
        session.idle(HOUR)
        request = session.prompt("Much later")
    price = float(
        re.search(r"The cache has expired: a prompt here costs \$([\d.]+)", json.dumps(session.events))[1]
    )
    assert price == approx(session.served[-1].usage.cache_write * 5e-6, abs=0.01)  # $5 a million written
    assert json.dumps(session.events).count("cache has expired") == 1
    assert "expired" not in words(request)


def test_the_skill_names_commands_that_work(install, project):
    install("")
    with ClaudeSession(project) as session:
        session.prompt("Build it", run("long0"))
        command = re.search(
            r"^\S+ -P -m turnmeter profile .*", words(session.prompt("/turnmeter:cost")), re.M
        )[0]
        request = session.prompt("Do so", ToolUse("Bash", {"command": f"sh -c '{command}'"}))
    assert session.id in command and "Bash" in request.results[-1].text and "$" in request.results[-1].text


def worker_of(session):
    """The plugin's process, among the children of this test's own client."""
    listings = Path(f"/proc/{session.process.pid}/task").glob("*/children")
    children = [child for listing in listings for child in listing.read_text().split()]
    (worker,) = [x for x in children if b"plugin.worker" in Path(f"/proc/{x}/cmdline").read_bytes()]
    return int(worker)


@pytest.mark.skipif(not os.path.exists("/proc"), reason="it finds the worker through /proc")
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_hanging_worker_breaks_nothing(install, project, fault):
    install(POLICY)
    with ClaudeSession(project) as session:
        session.prompt("Build it", run("long0"))
        os.kill(worker_of(session), fault)
        request = session.prompt("Again", run("long1"), run("long2"), run("long3"))
    assert "long1-399" in request.results[1].text and "Shortened" in request.results[3].text
    assert [served.status for served in session.served] == [200] * 6
    assert all(keeps_prefix(*pair) for pair in pairwise(session.model.requests))


@pytest.mark.skipif(not os.path.exists("/proc"), reason="it finds the worker through /proc")
@pytest.mark.parametrize("removed", ["python", "plugin"])
def test_removing_turnmeter_in_mid_session_breaks_nothing(turnmeter, install, project, monkeypatch, removed):
    python = project.parent / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    python.chmod(0o700)
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", str(python))
        install(POLICY)
    with ClaudeSession(project) as session:
        session.prompt("Read", run("long0"), *reading(project, 5))
        if removed == "python":
            python.unlink()
            os.kill(worker_of(session), signal.SIGKILL)
        else:
            turnmeter("plugin", "uninstall", "--yes")
        session.prompt("Read on", *reading(project, 12)[5:])
        session.idle(HOUR)
        session.prompt("Again", run("long1"))
        session.close()
        request = session.prompt("Resumed", run("long2"))
    assert "Shortened" in request.results[0].text and "long1-200" in words(request)
    assert {served.status for served in session.served} == {200}
    assert all(keeps_prefix(*pair) for pair in pairwise(session.model.requests))
