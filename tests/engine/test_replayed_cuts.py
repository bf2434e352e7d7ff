"""Replays of the cuts that can be fetched back. Opus 5 reads at $0.50 and writes at $6.25 a million."""

import pytest
from transcripts import claude_log, growing, reply, result, tool_use, usage, user
from wire_helpers import answer, assistant, line, use, write_lines
from wire_helpers import result as wire_result
from wire_helpers import user as wire_user


def commands(sizes, program="pytest", first=0):
    """A session that runs one command a step, whose prompts have these sizes."""
    lines, cached = [user("Fix it.")], 0
    for step, (size, following) in enumerate(zip(sizes, [*sizes[1:], sizes[-1]], strict=True), first):
        call = tool_use(f"t{step}", "Bash", command=f"{program} a")
        lines.append(reply(f"c{step}", usage(0, size - cached, cached, 30), 10 * step, call))
        lines.append(result(f"t{step}", "total = 1\n" * ((following - size) // 5), 10 * step + 5))
        cached = size
    return lines


def replayed(turnmeter, flags):
    return turnmeter.json("whatif", *flags.split())["replayed"]


@pytest.mark.parametrize(("program", "last"), [("pytest", 21_030), ("cat", 30_000)])
def test_a_shortened_result_keeps_the_cache(turnmeter, home, program, last):
    claude_log(home, "s", commands([20_000, 30_000], program))
    counts = replayed(turnmeter, "--shorten-results 1k --fetches 0")
    assert (counts["cache_read"], counts["cache_write"]) == (20_000, pytest.approx(last, abs=10))


def test_a_trim_writes_all_but_the_prefix_again(turnmeter, home):
    """Before the 19th call, ten results of 10k go, which repays writing the last eight again."""
    claude_log(home, "s", commands(range(20_000, 210_000, 10_000)))
    counts = replayed(turnmeter, "--trim --fetches 0")
    assert counts["trims"] == 1
    assert counts["cache_write"] == pytest.approx(190_000 + 80_000, rel=0.01)
    assert counts["cache_read"] == pytest.approx(sum(range(20_000, 190_000, 10_000)) + 20_000, rel=0.001)


def test_a_trim_into_a_cold_cache_only_saves(turnmeter, home):
    lines = [*commands(range(20_000, 80_000, 10_000)), user("Go on.", 9000)]
    claude_log(home, "s", [*lines, reply("back", usage(0, 70_100), 9001)])
    figures = turnmeter.json("whatif", "--trim", "--fetches", "0")
    assert figures["saving_usd"] == pytest.approx(40_000 * 6.25 / 1e6, rel=0.01)


def test_fetches_are_charged_and_have_a_range(turnmeter, home):
    claude_log(home, "s", growing(120, growth=4000))
    usual, never = turnmeter.json("whatif", "--trim"), turnmeter.json("whatif", "--trim", "--fetches", "0")
    assert usual["replayed"]["calls"] == 120 + usual["replayed"]["fetches"] > 120
    assert never["replayed_usd"] == usual["range_usd"][0] < usual["replayed_usd"] < usual["range_usd"][1]
    assert never["range_usd"] is None


@pytest.mark.parametrize(("trigger", "last"), [("auto", 22_060), ("manual", 25_000)])
def test_the_client_compacts_later_when_results_are_shorter(turnmeter, home, trigger, last):
    boundary = {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": trigger}}
    lines = [*commands([20_000, 90_000, 160_000]), boundary, reply("after", usage(0, 25_000), 60)]
    claude_log(home, "s", lines)
    counts = replayed(turnmeter, "--shorten-results 1k --fetches 0 --cache none")
    assert counts["input"] == pytest.approx(20_000 + 21_030 + 22_060 + last, abs=100)


def test_compacting_fires_at_the_threshold_however_small(turnmeter, home):
    claude_log(home, "s", growing(9, prefix=5000))  # the last prompt is 21k
    assert [replayed(turnmeter, f"--compact-at {size}")["compactions"] for size in ("20k", "22k")] == [1, 0]


def test_a_tool_that_only_a_program_calls_is_not_removed(turnmeter, home):
    tools = [{"name": name, "description": "Looks it up. " * 300} for name in ("orders", "wiki")]
    call = use("t1", "orders", caller={"type": "code_execution_20260120", "tool_id": "s1"})
    first = [wire_user("Which is late?")]
    second = [*first, assistant("Looking.", call), wire_user(wire_result("t1"))]
    path = write_lines(
        home / "traffic.jsonl",
        line(first, answer("Looking.", call, tokens=3000), tools=tools),
        line(second, answer("None.", id="msg_2", tokens=3050), tools=tools),
    )
    savings = [turnmeter.json("whatif", path, "--remove-tools", x)["saving_usd"] for x in ("orders", "wiki")]
    assert savings[0] == 0 < savings[1]
    assert "orders" not in turnmeter("profile", path).stdout.partition("never called")[2].partition("\n\n")[0]
    assert "wiki" in turnmeter("profile", path).stdout.partition("never called")[2]


def test_a_cut_that_this_agent_cannot_make_says_so(turnmeter, home):
    claude_log(home, "s", growing(3))
    assert "works only in codex" in turnmeter("whatif", "--tool-output-limit", "2k").stdout
    assert "works only" not in turnmeter("whatif", "--trim").stdout


def test_a_fetch_factor_must_be_a_number(turnmeter):
    assert "nan" in turnmeter("whatif", "--demo", "--trim", "--fetches", "nan", exit_code=2).stderr
