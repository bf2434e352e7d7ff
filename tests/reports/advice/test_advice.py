"""What `advise` offers. Opus 5 costs $0.50 to read a million tokens, and $6.25 to write them."""

import json

import pytest
from pytest import approx
from transcripts import (
    at,
    claude_log,
    codex_log,
    counts,
    event,
    growing,
    reply,
    result,
    token_count,
    tool_use,
    usage,
    user,
    write,
)

from turnmeter.policy.settings import Policy
from turnmeter.reports.advice import ranking

WORDS = "Formats quarterly ledgers and checks their sums. " * 14


def listing(*skills, agents=()):
    content = "\n".join(f"- {name}: {WORDS}" for name in skills)
    attachments = [{"type": "skill_listing", "content": content}]
    if agents:
        attachments.append(
            {"type": "agent_listing_delta", "addedLines": [f"- {name}: {WORDS}" for name in agents]}
        )
    return [{"type": "attachment", "timestamp": at(0), "attachment": x} for x in attachments]


def steps(name, *actions, prefix=100_000, times=1, **fields):
    """Each action is a tool's name, its input, and whether it failed. The context grows by 100 a call."""
    lines = [user("Go on.")]
    for number, (tool, given, failed) in enumerate([*actions * times, ("Glob", {}, False)]):
        read = prefix + 100 * (number - 1) if number else 0
        counted = usage(0, prefix + 100 * number - read, read, 40)
        lines.append(
            reply(f"{name}{number}", counted, number, tool_use(f"t{number}", tool, **given), **fields)
        )
        lines.append(result(f"t{number}", "ok", number))
        lines[-1]["message"]["content"][0]["is_error"] = failed
    return lines


LOOK = "Glob", {}, False


def of_family(report, setting):
    return [advice for advice in report["advice"] if setting in advice["policy"]]


def findings(turnmeter, *filters):
    return {finding["pattern"]: finding for finding in turnmeter.json("advise", *filters)["findings"]}


def test_the_three_classes_come_in_order_and_add_up_to_what_whatif_says(turnmeter, home):
    claude_log(home, "s", growing(250, growth=3000, gap=400))
    report = turnmeter.json("advise")
    classes = [advice["loses"] for advice in report["advice"]]
    assert classes[:2] == ["nothing", "recoverable"] and set(classes[2:]) <= {"context"}
    for entry in (report, *report["advice"]):
        assert entry["range_usd"][0] <= entry["saving_usd"] <= entry["range_usd"][1]
    assert [advice["loses"] for advice in report["alternatives"]] == ["context"]
    assert report["saving_usd"] == approx(sum(advice["saving_usd"] for advice in report["advice"]))
    together = turnmeter.json("whatif", *Policy.of(report["policies"]["claude-code"]).flags().split())
    assert report["saving_usd"] == approx(together["saving_usd"])
    assert report["range_usd"] == approx(
        [together["baseline_usd"] - end for end in together["range_usd"][::-1]]
    )


def test_a_lifetime_leads_with_the_middle_of_whatifs_range(turnmeter, home):
    claude_log(home, "s", growing(13, prefix=100_000, growth=100, gap=600))
    (advice,) = of_family(turnmeter.json("advise"), "ttl")
    priced = turnmeter.json("whatif", "--ttl", "1h")
    low = priced["baseline_usd"] - priced["range_usd"][1]
    assert advice["range_usd"] == approx([low, priced["saving_usd"]])
    assert advice["saving_usd"] == approx((low + priced["saving_usd"]) / 2)


def test_unused_skills_and_agents_go_from_the_users_listing(turnmeter, home):
    skills = "ledgers", "used", "kit:ship", "workflow-authoring"
    lines = steps("a", ("Skill", {"skill": "used"}, False), *[LOOK] * 110, prefix=5000)
    claude_log(home, "s", listing(*skills, agents=("auditor", "Explore")) + lines)
    (advice,) = of_family(turnmeter.json("advise"), "remove_tools")
    # Two entries of about 170 tokens, written once and read 111 times.
    assert advice["saving_usd"] == approx(2 * 170 * (6.25 + 111 * 0.5) / 1e6, rel=0.25)
    assert findings(turnmeter)["listings"]["times"] == 5

    turnmeter("advise", "--apply", "--yes")
    assert json.loads((home / ".claude" / "settings.json").read_text()) == {
        "permissions": {"deny": ["Agent(auditor)"]},
        "skillOverrides": {"ledgers": "name-only"},
    }
    assert of_family(turnmeter.json("advise"), "remove_tools") == []


@pytest.mark.parametrize("filters", [(), ("--session", "idle")])
def test_a_skill_that_another_project_uses_goes_only_from_this_one(turnmeter, home, filters):
    (shop := home / "shop").mkdir()
    claude_log(home, "idle", listing("ledgers") + steps("a", LOOK, times=110, prefix=3000), project=str(shop))
    using = steps("b", ("Skill", {"skill": "ledgers"}, False), prefix=3000)
    claude_log(home, "busy", listing("ledgers") + using, project="/code/books")
    turnmeter("advise", "--apply", "--yes", *filters)
    settings = json.loads((shop / ".claude" / "settings.local.json").read_text())
    assert settings == {"skillOverrides": {"ledgers": "name-only"}}
    assert not (home / ".claude" / "settings.json").exists()


def test_a_few_calls_are_no_evidence_of_disuse(turnmeter, home):
    claude_log(home, "s", listing("ledgers") + steps("a", LOOK, times=20, prefix=3000))
    assert of_family(turnmeter.json("advise"), "remove_tools") == []


def test_what_the_latest_session_no_longer_lists_is_not_offered(turnmeter, home):
    claude_log(home, "old", listing("ledgers", "maps") + steps("a", LOOK, times=110, prefix=3000))
    later = [line | {"timestamp": at(9000)} for line in listing("maps") + steps("b", LOOK, prefix=3000)]
    claude_log(home, "new", later)
    (advice,) = of_family(turnmeter.json("advise"), "remove_tools")
    assert advice["policy"] == {"remove_tools": "Skill(maps)"}


def test_advice_from_one_project_is_applied_to_that_project(turnmeter, home):
    (shop := home / "shop").mkdir()
    claude_log(home, "s", growing(12, prefix=30_000, gap=600), project=str(shop))
    turnmeter("advise", "--project", "shop", "--apply", "--yes")
    assert json.loads((shop / ".claude" / "settings.local.json").read_text()) == {"promptCacheTtl": "1h"}


def test_what_is_applied_or_installed_is_not_offered_again(turnmeter, home):
    claude_log(home, "s", growing(250, growth=3000, gap=400))
    lifetime, plugin, *_ = turnmeter.json("advise")["advice"]
    turnmeter("advise", "--apply", "--yes")
    assert [advice["kind"] for advice in turnmeter.json("advise")["advice"]] == ["plugin"]
    assert "turnmeter plugin install" in plugin["how"][0] and lifetime["kind"] == "setting"
    turnmeter("plugin", "install", "--yes")
    assert turnmeter.json("advise")["advice"] == []


@pytest.mark.parametrize(
    ("pattern", "action", "name"),
    [
        ("commits", ("Bash", {"command": "git add -A && git commit -m Mend"}, False), "git"),
        ("todo_updates", ("TodoWrite", {"todos": []}, False), "TodoWrite"),
        ("polling", ("Bash", {"command": "sleep 30"}, False), "sleep"),
        ("failed_tools", ("Bash", {"command": "make all"}, True), "make"),
    ],
)
def test_a_habit_costs_the_whole_calls_that_it_caused(turnmeter, home, pattern, action, name):
    claude_log(home, "large", steps("a", LOOK, action, action))
    claude_log(home, "small", steps("b", LOOK, action, action, prefix=5000))
    report = turnmeter.json("advise")
    (finding,) = [finding for finding in report["findings"] if finding["kind"] == "habit"]
    assert (finding["pattern"], finding["times"], finding["names"][0]["name"]) == (pattern, 2, name)
    assert finding["cost_usd"] == approx((200_100 * 0.5 + 200 * 6.25 + 80 * 25) / 1e6)
    assert report["saving_usd"] == 0


def test_large_results_are_named_by_program(turnmeter, home):
    lines = [
        reply("a", usage(0, 1000, 0, 40), 0, tool_use("t", "Bash", command="sed -n 1,999p a.py")),
        result("t", WORDS * 40),
        reply("b", usage(0, 8040, 1000, 40), 1),
    ]
    claude_log(home, "s", lines)
    assert findings(turnmeter)["large_results"]["names"] == [
        {"name": "sed", "times": 1, "cost_usd": approx(0.05)}
    ]


def test_memory_files_and_hooks_are_named(turnmeter, home):
    attachments = (
        {"type": "instructions", "files": [{"path": "/code/shop/CLAUDE.md", "content": WORDS}]},
        {"type": "hook_additional_context", "hookName": "UserPromptSubmit", "content": [WORDS]},
    )
    lines = [{"type": "attachment", "attachment": attachment} for attachment in attachments]
    claude_log(home, "s", lines + steps("a", LOOK, times=200, prefix=3000))
    found = findings(turnmeter)
    assert found["memory_files"]["names"][0]["name"] == "/code/shop/CLAUDE.md"
    assert found["hooks"]["names"][0]["name"] == "UserPromptSubmit"


def test_a_forked_subagent_and_its_model_are_findings_and_never_applied(turnmeter, home):
    said = event("response_item", 0, type="message", role="assistant", content=[{"text": WORDS}])
    started = event("event_msg", 0, type="task_started")
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "main", "agent_role": "explorer"}}}
    codex_log(home, "fork", [said, started, token_count(9, counts(200_000), counts(200_000))], source=source)
    codex_log(home, "fresh", [token_count(9, counts(100_000), counts(100_000))], source=source)
    found = findings(turnmeter)
    assert found["forks"]["cost_usd"] == approx(0.5) and "fork_turns" in found["forks"]["how"][0]
    assert (found["subagent_model"]["kind"], found["subagent_model"]["cost_usd"]) == ("choice", approx(0.75))
    turnmeter("advise", "--apply", "--yes")
    assert not (home / ".codex" / "config.toml").exists()


def test_misses_with_a_known_fix_reach_the_advice(turnmeter, home):
    """An old pi, which loses its whole cache at every prompt."""
    lines = [{"type": "session", "id": "p", "timestamp": at(0), "cwd": "/code/shop"}]
    for number in range(6):
        counted = {"input": 0, "cacheWrite": 100_000, "cacheRead": 0, "output": 0}
        answer = {
            "role": "assistant",
            "content": [],
            "model": "claude-opus-5",
            "provider": "anthropic",
            "usage": counted,
        }
        for message in ({"role": "user", "content": "Go on."}, answer):
            lines.append({"type": "message", "timestamp": at(number * 20), "message": message})
    write(home / ".pi" / "agent" / "sessions" / "p.jsonl", lines)
    report = turnmeter.json("advise")
    (advice,) = report["advice"]
    assert advice["saving_usd"] == approx(5 * 100_000 * 5.75 / 1e6) and "Update pi" in advice["how"][0]
    assert "cache_misses" not in findings(turnmeter)


def test_misses_that_need_a_habit_are_findings(turnmeter, home):
    claude_log(home, "s", growing(3, prefix=100_000, growth=100, gap=9000))
    assert findings(turnmeter)["cache_misses"]["cost_usd"] == approx(200_100 * 5.75 / 1e6)
    assert "Nothing is worth changing" not in turnmeter("advise").stdout


def test_a_very_long_history_is_priced_on_a_sample_and_says_so(turnmeter, home, monkeypatch):
    for number in range(16):
        claude_log(home, f"s{number}", growing(12, prefix=30_000, gap=600, name=f"n{number}-"))
    exact = turnmeter.json("advise")
    monkeypatch.setattr(ranking, "PRICED_CALLS", 60)
    sampled = turnmeter.json("advise")
    assert sampled["saving_usd"] == approx(exact["saving_usd"])
    assert "scaled up from 4 of its 16 sessions" in sampled["notes"][0]
