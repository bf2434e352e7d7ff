"""Dollars are worked by hand from Opus 5's rates: 5 in, 6.25 and 10 to write, 0.50 to read, 25 out."""

import json
import os
import subprocess
import sys
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx
from transcripts import START, at, claude_log, growing, reply, result, tool_use, usage, user

from turnmeter.engine.cache import compactions
from turnmeter.ingest.formats.claude_code.transcript import Transcript

T0 = START.timestamp()


@pytest.fixture
def line(turnmeter, monkeypatch):
    """Runs the status line `seconds` after the logs' start."""
    monkeypatch.setenv("NO_COLOR", "1")

    def run(path, seconds=0, *flags, **sent):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: T0 + seconds)
            sent = json.dumps({"transcript_path": str(path), **sent})
            return turnmeter("statusline", *flags, input=sent).stdout.rstrip("\n")

    return run


@pytest.fixture
def status(line):
    def run(path, seconds=0, **sent):
        while (figures := json.loads(line(path, seconds, "--json", **sent)))["unread_share"]:
            pass
        return figures

    return run


def append(path, lines):
    with path.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def long_session(home, context, long=False):
    first = usage(write=20_000, output=100, long=20_000 * long)
    last = usage(write=1000, read=context - 2000, output=1000, long=1000 * long)
    return claude_log(home, "s", [user("Go"), reply("a", first, 5), user("On", 10), reply("b", last, 40)])


def test_the_next_turn_warm_and_cold(home, line, status):
    path = long_session(home, 60_000)
    figures = status(path, 70)

    assert figures["warm_usd"] == approx(59_000 * 0.5e-6 + 1000 * 6.25e-6)
    assert figures["cold_usd"] == approx(60_000 * 6.25e-6)
    assert figures["cache_seconds_left"] == 240  # from when the request was sent
    assert line(path, 70) == "60k context · next $0.0357 warm, $0.38 cold · cache 4m · session $0.19"
    assert line(path, 311) == "60k context · next $0.38 · cache cold · session $0.19"


def test_a_long_lifetime_is_written_at_its_own_rate(home, status):
    figures = status(long_session(home, 60_000, long=True), 610)
    assert (figures["cold_usd"], figures["cache_seconds_left"]) == (approx(0.60), 3000)


def test_hints(home, line, monkeypatch):
    typical = compactions.CompactionStats(kept=16_000, summary=6000, reread_tokens=8000, reread_calls=3)
    monkeypatch.setattr(compactions, "CompactionStats", lambda: typical)
    # 0.35 for the summary, 0.11 to rewrite and 0.11 to reread, less one call of 0.022; then 0.178 a call.
    assert "/compact repays in ~4 calls" in line(long_session(home, 400_000), 60)
    # 2.50 to go on, against 0.125 for the base prompt and 0.084 to reread.
    assert "/clear saves ~$2.29" in line(long_session(home, 400_000), 1000)
    assert "/c" not in line(long_session(home, 90_000), 60)


def test_after_a_compaction_the_context_is_unknown(home, line):
    path = long_session(home, 400_000)
    line(path)
    append(path, [{"type": "system", "subtype": "compact_boundary", "timestamp": at(50)}])
    assert line(path, 60).startswith("– context · session $")


def test_the_client_knows_the_cache_and_the_model_better(home, status):
    path = long_session(home, 60_000)
    cache = {"warm": True, "ttl": "1h", "expires_at": T0 + 2000}
    assert status(path, 1000, prompt_cache=cache, model={"id": "claude-opus-5"})["cache_seconds_left"] == 1000
    assert status(path, 60, model={"id": "claude-opus-5[1m]"})["cache_seconds_left"] == 250
    switched = status(path, 60, model={"id": "claude-sonnet-4-6"})
    assert (switched["cache_seconds_left"], switched["cold_usd"]) == (0, approx(60_000 * 3.75e-6))


def test_a_gateway_that_serves_another_model_does_not_make_the_cache_cold(home, status):
    figures = status(long_session(home, 60_000), 60, model={"id": "claude-sonnet-4-6"}, fast_mode=True)
    assert (figures["cache_seconds_left"], figures["cold_usd"]) == (250, approx(0.375))


def eventful():
    """Replies that grow, repeat and change their prompt; a search fee; a subagent seen from its parent."""
    unfinished = {"stop_reason": None}
    first = reply(
        "a", usage(3, 9000, 0, 1), 1, tool_use("t", "WebSearch", query="SECRET"), message=unfinished
    )
    inner = reply("sub", usage(0, 4000, 0, 2), 7, message=unfinished)
    return [
        user("SECRET"),
        first,
        reply("a", usage(3, 9000, 0, 200), 2),
        result("t", "SECRET", 3, toolUseResult={"searchCount": 2}),
        reply("b", usage(10, 0, 9000, 1), 4, message=unfinished),
        reply("b", usage(5010, 0, 9000, 400), 5, {"type": "text", "text": "SECRET"}),
        {"type": "progress", "timestamp": at(7), "data": {"agentId": "x1", "message": inner}},
        *(x for n in range(20) for x in (user("On", 8 + n), reply(f"c{n}", usage(read=10_000), 8.5 + n))),
        first,
    ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(cuts=st.lists(st.floats(0, 1), max_size=12))
def test_the_cost_is_the_reports_however_the_bytes_arrive(home, turnmeter, status, cuts):
    path = claude_log(home, "s", eventful())
    own = [reply("sub", usage(0, 4000, 0, 80), 7, isSidechain=True, agentId="x1")]
    claude_log(home, "s", own, name="s/subagents/agent-x1.jsonl")
    content = path.read_bytes()
    path.write_bytes(b"")
    for cut in [*sorted(cuts), 1]:
        with path.open("ab") as file:
            file.write(content[file.tell() : int(cut**3 * len(content))])
        figures = status(path)

    by_hand = 5013 * 5e-6 + 13_000 * 6.25e-6 + 209_000 * 0.5e-6 + 680 * 25e-6 + 0.02
    assert figures["session_usd"] == approx(by_hand)
    assert turnmeter.json("report", "--session", "s", path.parent)["total"]["cost_usd"] == approx(by_hand)
    assert not any(b"SECRET" in file.read_bytes() for file in (home / "turnmeter").glob("*/*"))
    assert not (home / "turnmeter" / "ledger.sqlite").exists()


def test_line_by_line_is_the_same_as_all_at_once(home, status):
    path = claude_log(home, "s", eventful())
    whole, content = status(path, 30), path.read_bytes()
    path = path.with_name("t.jsonl")
    for text in content.splitlines(keepends=True):
        with path.open("ab") as file:
            file.write(text)
        figures = status(path, 30)
    assert figures == whole


def test_old_lines_are_not_read_again(home, status, monkeypatch):
    path = claude_log(home, "s", growing(20))
    claude_log(home, "s", [reply("x", usage(10), agentId="x")], name="s/subagents/agent-x.jsonl")
    cost, read, feed = status(path)["session_usd"], [], Transcript.feed
    monkeypatch.setattr(Transcript, "feed", lambda self, lines: read.extend(lines) or feed(self, lines))
    append(path, [reply("new", usage(output=1000, read=2000), 300)])
    assert (status(path)["session_usd"], len(read)) == (approx(cost + 0.026), 1)


@pytest.mark.parametrize("calls", [1, 2, 9])
def test_a_rewritten_transcript_is_read_afresh(home, status, calls):
    status(claude_log(home, "s", [reply(f"a{n}", usage(input=1000), n) for n in range(2)]))
    path = claude_log(home, "s", [reply(f"b{n}", usage(input=2000), n) for n in range(calls)])
    os.utime(path, (1, 1))
    assert status(path)["session_usd"] == approx(calls * 0.01)


def test_a_fork_is_not_billed_for_its_parents_calls(home, turnmeter, status):
    inherited = [user("Go"), reply("a", usage(input=100_000), 5)]
    claude_log(home, "parent", inherited)
    opening = {"type": "queue-operation", "timestamp": at(100)}
    path = claude_log(home, "fork", [opening, *inherited, reply("b", usage(input=2000), 105)])
    assert (
        status(path)["session_usd"]
        == turnmeter.json("report", "--session", "fork")["total"]["cost_usd"]
        == 0.01
    )


def test_a_fork_stays_right_as_its_transcript_is_cut_and_its_parent_deleted(home, status):
    inherited = [reply(name, usage(input=100_000), 5) for name in "ab"]
    parent = claude_log(home, "parent", [user("Go"), *inherited])
    opening, own = {"type": "queue-operation", "timestamp": at(100)}, reply("c", usage(input=2000), 105)
    for copied in (inherited, inherited[1:]):
        path = claude_log(home, "fork", [opening, *copied, own])
        assert status(path)["session_usd"] == approx(0.01)
    parent.unlink()
    assert status(path)["session_usd"] == approx(0.51)


def test_subagents_beside_the_transcript(home, status):
    for session in ("s", "other"):
        lines = [reply(session, usage(input=2000), isSidechain=True, agentId=session)]
        claude_log(home, session, lines, name=f"agent-{session}.jsonl")
    assert status(claude_log(home, "s", [reply("a", usage(input=4000))]))["session_usd"] == approx(0.03)


def test_a_first_sight_says_how_far_it_got_and_goes_on(home, line, status, monkeypatch):
    monkeypatch.setattr("turnmeter.clients.statusline.READING_SECONDS", 0)
    steps = ([reply(f"a{n}", usage(input=2000), n), user("x" * 100_000, n)] for n in range(30))
    path = claude_log(home, "s", [line for step in steps for line in step])
    window = {"current_usage": {"input_tokens": 2000}}

    shown = line(path, model={"id": "claude-opus-5"}, context_window=window)
    assert shown == "2.0k context · next $0.0100 · not cached · session ≥$0.0600 (17% read)"
    assert status(path)["session_usd"] == approx(0.30)


def test_unknown_is_not_zero(home, line):
    assert line(home / "absent.jsonl") == "– context · session –"
    path = claude_log(home, "s", [reply("a", usage(write=9000), model="mystery-1")])
    assert "next unpriced" in line(path) and line(path).endswith("session – (unpriced tokens)")
    (home / "turnmeter" / "settings.toml").write_text('[aliases]\nmystery-1 = "claude-opus-5"')
    assert line(path).endswith("session $0.0563")


@pytest.mark.parametrize(
    "sent",
    [
        "",
        "[]",
        "{",
        '{"transcript_path": 3, "model": [], "rate_limits": {"five_hour": 1}}',
        '{"transcript_path": "\\u0000"}',
    ],
)
def test_bad_input_gives_one_line_and_no_failure(turnmeter, sent):
    outcome = turnmeter("statusline", input=sent)
    assert len(outcome.stdout.splitlines()) == 1 and not outcome.stderr


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_is_not_waited_for(home, line):
    os.mkfifo(home / "pipe.jsonl")
    assert line(home / "pipe.jsonl").endswith("session –")


def test_a_damaged_state_and_a_damaged_line_cost_nothing_else(home, status):
    path = long_session(home, 60_000)
    before = status(path)
    for state in (home / "turnmeter" / "statusline").iterdir():
        state.write_bytes(state.read_bytes()[:90])
    with path.open("ab") as file:
        file.write(b"\xff{ not json\n")
    assert status(path) == before


def test_names_cannot_drive_the_terminal(home, line):
    assert line(home / "s.jsonl", rate_limits={"\x1b]0;x\x07\n": {"used_percentage": 5}}).endswith(
        "?]0;x?? 5%"
    )


def test_twenty_at_once(home, status):
    path = claude_log(home, "s", [reply(f"a{n}", usage(input=2000), n) for n in range(100)])
    status(claude_log(home, "warms-the-prices", [reply("a", usage(input=1))]))
    (sent := home / "sent.json").write_text(json.dumps({"transcript_path": str(path)}))
    runs = []
    for _ in range(20):
        with sent.open() as stdin:
            command = [sys.executable, "-m", "turnmeter", "statusline", "--json"]
            runs.append(
                subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            )
    assert [json.loads(run.communicate()[0])["session_usd"] for run in runs] == [1.0] * 20


def test_quota_readings_are_shown_kept_and_counted_nowhere_else(home, line, turnmeter):
    path = long_session(home, 60_000)
    listings = [("report", "--by", by) for by in ("day", "session", "model", "agent", "call")]
    listings += [("profile",), ("session",), ("cache",), ("tasks",), ("overview",)]
    before = [turnmeter.json(*listing) for listing in listings]
    for seconds, used in ((6, 20), (7, 20), (41, 23.5)):
        shown = line(
            path, seconds, rate_limits={"five_hour": {"used_percentage": used, "resets_at": T0 + 3600}}
        )

    assert shown.endswith("· 5h 24%")
    assert len((home / "turnmeter" / "quotas" / "2026-07.jsonl").read_text().splitlines()) == 2
    for filters in ((), ("--project", "shop")):
        (row,) = turnmeter.json("report", "--by", "limit-window", *filters)["rows"]
        assert row["limit-window"] == "claude 5h to 2026-07-14 11:00"
        assert (row["first_used_percent"], row["used_percent"], row["calls"]) == (20, 23.5, 2)
    assert [turnmeter.json(*listing) for listing in listings] == before
    turnmeter("ledger", "forget", "--until", "2026-07-31", "--yes")
    assert turnmeter.json("report", "--by", "limit-window")["rows"] == []
    assert "5h" not in line(
        path, 4000, rate_limits={"five_hour": {"used_percentage": 9, "resets_at": T0 + 3600}}
    )


@pytest.mark.parametrize("corpus", ["current_clients", "agent_logs"])
def test_every_real_session_costs_what_the_report_says(request, corpus, turnmeter, status):
    projects = next(request.getfixturevalue(corpus).rglob(".claude/projects"))
    rows = turnmeter.json("report", "--by", "session", projects)["rows"]
    transcripts = {path.stem: path for path in projects.glob("*/*.jsonl")}
    costs = {row["session"]: row["cost_usd"] for row in rows if row["session"] in transcripts}
    assert costs and {name: status(transcripts[name])["session_usd"] for name in costs} == approx(costs)
