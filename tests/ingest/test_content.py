"""What Claude Code's and Codex's logs show of the context: whose text it is, and how much was sent."""

import json

import pytest
from transcripts import (
    at,
    claude_log,
    codex_log,
    counts,
    event,
    reply,
    result,
    token_count,
    tool_use,
    usage,
    user,
    write,
)

TEXT = "The quick brown fox jumps over the lazy dog. "


@pytest.fixture
def tokens(turnmeter):
    def by(*dimensions):
        rows = turnmeter.json("profile", "--by", ",".join(dimensions))["rows"]
        return {tuple(row[name] for name in dimensions): row["tokens"] for row in rows}

    return by


def attachment(kind, rendered=None, **fields):
    line = {"type": "attachment", "timestamp": at(0), "attachment": {"type": kind, **fields}}
    return line | ({"rendered": [{"content": rendered}]} if rendered else {})


def codex_steps(steps, first=1000, start=0, size=500):
    """Each step is a tool's name, its input and its result. Every call's prompt grows by `size`."""
    lines = []
    for number, (tool, given, output) in enumerate(steps):
        call_id, seconds, prompt = f"c{start + number}", 10 * (start + number), first + number * size
        field, kind = ("input", "custom_tool_call") if tool == "exec" else ("arguments", "function_call")
        given = given if tool == "exec" else json.dumps(given)
        lines += [
            event("response_item", seconds, type=kind, name=tool, call_id=call_id, **{field: given}),
            token_count(seconds + 1, counts(prompt, 0, 30), counts(10**6 * (start + number + 1))),
            event("response_item", seconds + 2, type=f"{kind}_output", call_id=call_id, output=output),
        ]
    return lines


LAST = ("exec_command", {"cmd": "ls"}, "")


def test_a_file_has_one_row_however_it_was_read(tokens, home):
    lines = [
        reply("a", usage(1000, output=30), 0, tool_use("t1", "Read", file_path="/code/shop/a.py")),
        result("t1", TEXT * 30),
        reply("b", usage(1400, output=30), 1, tool_use("t2", "Bash", command="sed -n '1,30p' a.py")),
        result("t2", TEXT * 30),
        reply("c", usage(1800, output=30), 2),
    ]
    claude_log(home, "s", lines)
    assert tokens("target")["/code/shop/a.py",] == 800


def test_reads_and_calls_inside_codex_scripts(tokens, home):
    steps = [
        ("exec", 'text(await tools.exec_command({workdir: "/other", cmd: "nl -ba a.py | head"}))', TEXT * 40),
        ("exec", "const r = await tools.exec_command({cmd: `cat b.py`}); text(r.output)", TEXT * 40),
        ("exec", 'await tools.exec_command({cmd:"ls"}); await tools.mcp__db__query({sql: "x"})', TEXT * 40),
        LAST,
    ]
    codex_log(home, "t", codex_steps(steps))
    found = tokens("tool", "target")
    assert found["exec_command", "/other/a.py"] == found["exec_command", "/code/shop/b.py"] == 500
    assert ("mcp__db__query", "(tool call)") in found


@pytest.mark.parametrize(
    ("before", "after", "is_read_again"),
    [
        (("exec_command", {"cmd": "sed -n 1,9p a.py"}), ("exec_command", {"cmd": "nl -ba a.py"}), True),
        (("exec_command", {"cmd": "cat b.py a.py"}), ("exec_command", {"cmd": "cat ./a.py"}), True),
        (("exec_command", {"cmd": "cat a.py"}), ("exec_command", {"cmd": "cat b.py"}), False),
        (("read", {"doc_id": 1}), ("read", {"doc_id": 2}), False),
        (("read", {"doc_id": 1}), ("read", {"doc_id": 1}), True),
    ],
)
def test_what_is_read_again_after_a_compaction(turnmeter, home, before, after, is_read_again):
    lines = [
        *codex_steps([(*before, TEXT * 40), LAST], first=50_000),
        event("compacted", 19, message="Summary"),
        *codex_steps([(*after, TEXT * 40), ("exec_command", {"cmd": "make all"}, "")], start=2),
    ]
    codex_log(home, "t", lines)
    (compaction,) = turnmeter.json("cache")["compactions"]
    assert compaction["reread_tokens"] == pytest.approx(450 * is_read_again, rel=0.3)


@pytest.mark.parametrize("says", ["the line", "the turn"])
def test_a_codex_result_is_sized_as_it_was_sent(tokens, home, says):
    """Codex sends 4,800 bytes of each of two results, although the log holds ten times that of the first."""
    lines = []
    if says == "the turn":
        lines.append(event("turn_context", 0, truncation_policy={"mode": "tokens", "limit": 1000}))
    for name, repeats in (("make", 1060), ("pytest", 106)):
        arguments = json.dumps({"cmd": f"{name} all"})
        lines.append(
            event(
                "response_item",
                0,
                type="function_call",
                name="exec_command",
                call_id=name,
                arguments=arguments,
            )
        )
        output = event("response_item", 2, type="function_call_output", call_id=name, output=TEXT * repeats)
        lines.append(
            output | ({"metadata": {"fallback_token_limit_override": 1200}} if says == "the line" else {})
        )
    lines.insert(-3, lines.pop(-2))
    lines.insert(-2, token_count(1, counts(1000, 0, 60), counts(1000, 0, 60)))
    codex_log(home, "t", [*lines, token_count(5, counts(3260, 0, 5), counts(4260, 0, 65))])
    found = tokens("kind", "target")
    assert found["tool result", "make"] == pytest.approx(1100, rel=0.05)
    assert found["tool result", "pytest"] == pytest.approx(1100, rel=0.05)


@pytest.mark.parametrize("is_queued", [False, True])
@pytest.mark.parametrize(
    ("asked", "notice", "names", "sender"),
    [
        ({"subagent_type": "Explore"}, "Launched.\nagentId: k1 (internal)", "REDACTED", ("Agent", "Explore")),
        ({"subagent_type": "Explore"}, "Launched.", "t1", ("Agent", "Explore")),
        (
            {"command": "pytest -q"},
            "Command running in background with ID: k1.",
            "REDACTED",
            ("Bash", "pytest"),
        ),
    ],
)
def test_a_background_report_is_charged_to_its_sender(tokens, home, is_queued, asked, notice, names, sender):
    report = (
        f"<task-notification>\n<task-id>k1</task-id>\n<tool-use-id>{names}</tool-use-id>\n"
        f"<result>{TEXT * 150}</result>\n</task-notification>"
    )
    lines = [
        reply("a", usage(1000, output=30), 0, tool_use("t1", sender[0], **asked)),
        result("t1", notice),
        attachment("queued_command", prompt=report) if is_queued else user(report),
        reply("b", usage(3000, output=30), 1),
    ]
    claude_log(home, "s", lines)
    assert tokens("tool", "target")[sender] == 2000


@pytest.mark.parametrize("is_rendered", [False, True])
def test_listings_memory_files_and_hooks_have_named_parts(tokens, home, is_rendered):
    skills = f"- pdf: {TEXT * 8}\nUse it always.\n- team:ship: {TEXT * 16}"
    agents = [f"- reviewer: {TEXT * 8}"]
    files = [
        {"path": "/h/CLAUDE.md", "content": TEXT * 8},
        {"path": "/p/CLAUDE.md", "content": "Be brief. " * 90},
    ]
    tools = ["WebFetch", "mcp__db__query", "mcp__db__drop"]

    def wrapped(*texts):
        return is_rendered and "<system-reminder>\n" + "\n".join(texts) + "\n</system-reminder>"

    lines = [
        attachment("skill_listing", wrapped(skills), content=skills),
        attachment("agent_listing_delta", wrapped(*agents), addedLines=agents),
        attachment("deferred_tools_delta", wrapped(*tools), addedLines=tools),
        attachment("instructions", wrapped(*(file["content"] for file in files)), files=files),
        attachment("hook_additional_context", content=[TEXT * 8], hookName="SessionStart:startup"),
        reply("a", usage(20_000, output=30)),
    ]
    claude_log(home, "s", lines)
    found = tokens("tool", "target")
    one = found["Skill", "pdf"]
    assert 80 < one < 200
    assert found["Skill", "team:ship"] == pytest.approx(2 * one, rel=0.1)
    for part in (
        ("Agent", "reviewer"),
        ("(instructions)", "/h/CLAUDE.md"),
        ("(reminder)", "SessionStart:startup"),
    ):
        assert found[part] == pytest.approx(one, rel=0.1)
    assert {("(instructions)", "/p/CLAUDE.md"), ("mcp__db", "(instructions)")} < found.keys()


def test_codex_names_its_skills_and_memory_file(tokens, home):
    listing = f"<skills_instructions>\n- pdf: {TEXT} (file: r0/pdf/SKILL.md)\n- Discovery: a rule\n"
    memory = f"# AGENTS.md instructions for /code/shop\n\n{TEXT}"
    lines = [
        event("response_item", 0, type="message", role=role, content=[{"text": text}])
        for role, text in (("developer", listing), ("user", memory))
    ]
    codex_log(home, "t", lines + codex_steps([LAST]))
    targets = {target for (target,) in tokens("target")}
    assert {"pdf", "/code/shop/AGENTS.md"} < targets and "Discovery" not in targets


def test_a_snapshot_splits_the_base_prompt_where_no_request_is_logged(tokens, home):
    tools = [
        {
            "name": "Workflow",
            "description": TEXT * 16,
            "schema": {"name": "Workflow", "description": TEXT * 16},
        }
    ]
    system = [TEXT * 16, f"# Memory\n{TEXT * 16}", "# My secret plan"]
    lines = [
        reply("a", usage(2000, output=30)),
        attachment("prompt_snapshot", systemPrompt=system, tools=tools),
    ]
    claude_log(home, "s", lines)
    found = tokens("tool", "target")
    opening = found["(system prompt)", "(system prompt)"]
    assert found["Workflow", "(tool definition)"] == pytest.approx(opening, rel=0.15)
    assert found["(system prompt)", "memory"] == pytest.approx(opening, rel=0.15)
    assert "secret" not in str(found)


def test_a_file_is_read_again_whichever_way_another_agent_names_it(turnmeter, home):
    def step(number, prompt, tool, **given):
        content = [{"type": "toolCall", "id": f"t{number}", "name": tool, "arguments": given}]
        asked = {
            "role": "assistant",
            "content": content,
            "model": "claude-opus-5",
            "usage": {"input": prompt},
        }
        answered = {
            "role": "toolResult",
            "toolCallId": f"t{number}",
            "content": [{"type": "text", "text": TEXT * 16}],
        }
        return [{"type": "message", "timestamp": at(number), "message": x} for x in (asked, answered)]

    lines = [
        {"type": "session", "id": "p", "timestamp": at(0), "cwd": "/code/shop"},
        *step(1, 50_000, "read", path="/code/shop/a.py"),
        {"type": "compaction", "timestamp": at(2), "summary": "So far, so good."},
        *step(3, 1000, "bash", command="sed -n 1,16p a.py"),
        *step(4, 1300, "bash", command="make all"),
    ]
    write(home / ".pi" / "agent" / "sessions" / "p.jsonl", lines)
    assert [event["reread_calls"] for event in turnmeter.json("cache")["compactions"]] == [1]
