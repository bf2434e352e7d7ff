"""Every dimension groups, filters and is exported, and its rows add up to the bill.

Opus 5 costs 5 dollars for a million input tokens, so the calls here cost $0.01, $0.02, $0.04 and $0.08.
"""

import csv
import io

import pytest
from pytest import approx
from transcripts import claude_log, reply, result, tool_use, usage, user

from turnmeter.query.dimensions import OF_CALLS, OF_CONTENT, PERIODS

DAY = 86400


@pytest.fixture(autouse=True)
def logs(home, turnmeter):
    search = tool_use("t1", "mcp__docs__search", query="carts")
    lines = [
        user("Fix it.", gitBranch="main"),
        reply("a", usage(2000), 0, search, gitBranch="main"),
        result("t1", "A cart holds items. " * 300, 5, gitBranch="fix"),
        reply("b", usage(4000), DAY, gitBranch="fix"),
        user("Again.", 2 * DAY, gitBranch="fix"),
        reply("c", usage(8000), 2 * DAY, gitBranch="fix"),
    ]
    claude_log(home, "s1", lines)
    claude_log(home, "s2", [user("Hi."), reply("d", usage(16_000), gitBranch="main")], project="/code/blog")
    turnmeter(
        "tasks", "mark", "carts", "--branch", "fix", "--success", "--tag", "user=sam", "--tag", "env=ci"
    )


def costs(printed, name):
    return {row[name]: row["cost_usd"] for row in printed["rows"]}


@pytest.mark.parametrize("name", OF_CALLS)
def test_a_group_costs_the_same_in_a_report_in_a_profile_and_as_a_filter(turnmeter, name):
    reported = costs(turnmeter.json("report", "--by", name), name)
    assert sum(reported.values()) == approx(0.15)
    assert costs(turnmeter.json("profile", "--by", name), name) == approx(reported)
    for label, cost in reported.items():
        for command in "report", "profile":
            assert turnmeter.json(command, f"--{name}", label)["total"]["cost_usd"] == approx(cost)


@pytest.mark.parametrize("name", OF_CONTENT)
def test_content_adds_up_and_filters_a_profile(turnmeter, name):
    profiled = costs(turnmeter.json("profile", "--by", name), name)
    assert sum(profiled.values()) == approx(0.15)
    for label, cost in profiled.items():
        assert turnmeter.json("profile", f"--{name}", label)["total"]["cost_usd"] == approx(cost)
    assert "turnmeter profile --by" in turnmeter("report", "--by", name, exit_code=2).stderr


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("day", {"2026-07-14": 0.09, "2026-07-15": 0.02, "2026-07-16": 0.04}),
        ("branch", {"main": 0.09, "fix": 0.06}),
        ("task", {"unknown": 0.09, "carts": 0.06}),
        ("user", {"unknown": 0.09, "sam": 0.06}),
        ("tag:env", {"unknown": 0.09, "ci": 0.06}),
    ],
)
def test_a_thread_is_split_among_the_labels_of_its_calls(turnmeter, by, expected):
    assert costs(turnmeter.json("report", "--by", by), by) == approx(expected)
    assert costs(turnmeter.json("profile", "--by", by), by) == approx(expected)


@pytest.mark.parametrize("filters", ["--tag env=ci", "--task car*", "--user SAM", "--branch f*"])
def test_the_filters_reach_every_command(turnmeter, filters):
    filters = filters.split()
    assert turnmeter.json("report", "--by", "call", *filters)["total"]["calls"] == 2
    assert len(turnmeter.json("report", "--by", "call", *filters)["rows"]) == 2
    assert turnmeter.json("cache", *filters)["total"]["billed_usd"] == approx(0.06)
    assert turnmeter.json("whatif", *filters)["billed_usd"] == approx(0.06)
    assert turnmeter.json("tasks", *filters)["total"]["cost_usd"] == approx(0.06)
    assert turnmeter.json("profile", "--anonymize", *filters)["total"]["cost_usd"] == approx(0.06)
    assert len(turnmeter("ledger", "export", *filters).stdout.splitlines()) == 3


def test_a_block_counts_once_however_many_days_carry_it(turnmeter):
    by_kind, by_day = (turnmeter.json("profile", "--by", by)["total"] for by in ("kind", "day"))
    assert by_day["tokens"] == by_kind["tokens"] == 8000 + 16_000


def test_servers_and_skills_list_only_those(turnmeter):
    assert costs(turnmeter.json("profile", "--by", "server"), "server").keys() == {"docs", "(no server)"}
    assert costs(turnmeter.json("profile", "--by", "skill"), "skill") == {"(no skill)": approx(0.15)}


@pytest.mark.parametrize(
    ("command", "first", "rest"),
    [("report --by day", 0.09, 0.06), ("report --by call", 0.08, 0.07), ("profile --by project", 0.08, 0.07)],
)
def test_top_keeps_the_costliest_rows_and_adds_up_the_rest(turnmeter, command, first, rest):
    printed = turnmeter.json(*command.split(), "--top", 1)
    assert [row["cost_usd"] for row in printed["rows"]] == [approx(first)]
    assert (printed["rest"]["cost_usd"], printed["total"]["cost_usd"]) == approx((rest, 0.15))


def test_an_export_has_a_column_for_each_dimension(turnmeter):
    rows = list(csv.DictReader(io.StringIO(turnmeter("ledger", "export").stdout)))
    assert rows[0].keys() >= {*OF_CALLS} - {*PERIODS, "config"}
    assert {(row["user"], row["branch"]) for row in rows} == {("", "main"), ("sam", "fix")}


def test_an_empty_filter_is_refused(turnmeter):
    assert "empty" in turnmeter("report", "--session", "", exit_code=2).stderr
