"""`turnmeter compare`, and the intervals behind it."""

import random
from math import exp

import pytest
from pytest import approx
from wire_helpers import answer, assistant, line, result, use, user, write_lines

from turnmeter.reports.tasks.bootstrap import Ratio, margins, rate_interval


def runs(config, dollars, outcomes, first=0, day="2026-07-01", criterion="tests"):
    """One task for each of the outcomes: + passes, - fails and ? is unknown. None is no price."""
    words = {"+": "pass", "-": "fail", "?": ""}
    return [
        f"t{task},{config},m,{day},{1000 + task % 3 * 100},0,{'' if dollars is None else dollars * 1000},"
        f"{criterion},{words[outcome]}"
        for task, outcome in enumerate(outcomes, first)
    ]


@pytest.fixture
def sheet(tmp_path):
    def write(*groups, name="runs.csv"):
        lines = ["task,config,model,date,input,output,input rate,criterion,outcome"]
        (tmp_path / name).write_text("\n".join(lines + [line for group in groups for line in group]))
        return tmp_path / name

    return write


def test_cheaper_per_attempt_but_dearer_per_success_loses(turnmeter, sheet):
    big, small = (
        sheet(runs("x", 2, "+" * 54 + "-" * 6), name="a.csv"),
        sheet(runs("x", 1, "+---" * 15), name="b.csv"),
    )
    result = turnmeter.json("compare", big, small)
    (comparison,) = result["comparisons"]
    assert [side["cost_per_attempt_usd"] for side in result["sides"]] == approx([2.2, 1.1])
    assert comparison["ratio"] == approx((1 / 0.25) / (2 / 0.9))
    assert comparison["cheaper"] == result["choice"]["side"] == str(big)
    assert result["paired"] and not result["warnings"]
    assert comparison["bill"][0]["change_usd"] == approx(-1.1)
    assert turnmeter.json("compare", big, small) == result


@pytest.mark.parametrize(
    ("rival", "reason"),
    [
        (runs("b", 1.9, "-+++" * 5), "chance could"),
        (runs("b", None, "+++-" * 5), "what a side cost is unknown"),
        (runs("b", 1, "+" * 4 + "?" * 16), "unknown outcomes"),
        (runs("b", 0.01, "-" * 20), "no success"),
        (runs("b", 0.01, "+++"), "fewer than 5"),
    ],
)
def test_it_says_when_the_data_cannot_tell(turnmeter, sheet, rival, reason):
    path = sheet(runs("a", 2, "+++-" * 5), rival)
    (comparison,) = turnmeter.json("compare", path, "--by", "config")["comparisons"]
    assert comparison["cheaper"] is None and reason in comparison["undecided_because"]
    assert "cannot tell b from a" in turnmeter("compare", path, "--by", "config").stdout


def test_a_side_that_never_succeeds_loses_on_enough_tasks(turnmeter, sheet):
    path = sheet(runs("a", 2, "+++-" * 15), runs("b", 1, "-" * 60))
    assert turnmeter.json("compare", path, "--by", "config")["comparisons"][0]["cheaper"] == "a"


def test_different_tasks_and_criteria_are_named(turnmeter, sheet):
    path = sheet(runs("a", 1, "+" * 10), runs("b", 1, "+" * 10, first=4, criterion="review"))
    result = turnmeter.json("compare", "config=a", "b", "--from", path)
    assert [side["tasks"] for side in result["sides"]] == [6, 6] and result["paired"]
    assert "different tasks" in result["warnings"][0] and "'review', 'tests'" in result["warnings"][1]
    assert not turnmeter.json("compare", path, "--by", "config", "--all-tasks")["paired"]


def test_periods_of_the_ledger(turnmeter, sheet):
    turnmeter("ledger", "import", sheet(runs("a", 1, "+" * 6, day="2026-06-30"), runs("b", 3, "+" * 6)))
    sides = turnmeter.json("compare", "2026-06", "2026-07-01..2026-07-14")["sides"]
    assert [side["cost_usd"] for side in sides] == approx([6.6, 19.8])
    assert "holds no attempts" in turnmeter("compare", "2026-05", "2026-06", exit_code=1).stderr
    assert "no path, period or tag" in turnmeter("compare", "nothing", "2026-06", exit_code=1).stderr


def test_traffic_without_tasks_still_shows_gaps_and_the_content_that_differs(turnmeter, tmp_path):
    def run(name, tokens):
        first = line([user("Hi")], answer(use("a"), id=f"{name}1")) | {"time": 1_780_000_000}
        history = [user("Hi"), assistant(use("a")), user(result("a", "word " * tokens))]
        second = line(history, answer("Done", id=f"{name}2", tokens=100 + tokens)) | {"time": 1_780_000_030}
        return write_lines(tmp_path / f"{name}.jsonl", first, second)

    found = turnmeter.json("compare", run("short", 100), run("long", 1100))
    largest = found["comparisons"][0]["content"][0]
    assert (largest["name"], largest["change_usd"]) == ("tool result: Read", approx(1000 * 5e-6, rel=0.02))
    assert found["sides"][0]["p50_gap_seconds"] == 30 and found["comparisons"][0]["cheaper"] is None


def test_the_curve_and_the_cheapest_side_that_succeeds_enough(turnmeter, sheet):
    path = sheet(
        runs("tiny", 0.1, "+-" * 10),
        runs("mid", 1, "++++-" * 4),
        runs("big", 4, "+" * 20),
        runs("bad", 2, "+-" * 10),
    )
    arguments = "compare", path, "--by", "config", "--min-success"
    result = turnmeter.json(*arguments, "80%")
    assert {side["side"] for side in result["sides"] if side["on_frontier"]} == {"tiny", "mid", "big"}
    assert result["choice"]["side"] == "mid" and not result["choice"]["surely_meets_min_success"]
    assert turnmeter.json(*arguments, "0.9")["choice"]["side"] == "big"
    assert "Choose mid" in turnmeter(*arguments, "80%").stdout
    assert "cost_per_success_low_usd" in turnmeter(*arguments, "80%", "--csv").stdout
    turnmeter(*arguments, "80", exit_code=2)


def test_the_interval_holds_the_truth_about_95_times_in_100():
    chance, held, trials = random.Random(0), 0, 400
    truth = exp(0.7**2 / 2) / 0.6
    for seed in range(trials):
        costs = [chance.lognormvariate(0, 0.7) for _ in range(30)]
        successes = [chance.random() < 0.6 for _ in costs]
        estimate, reach = sum(costs) / sum(successes), margins([Ratio([costs], [successes])], seed)
        held += estimate * exp(-reach.below) <= truth <= estimate * exp(reach.above)
    assert 0.92 <= held / trials <= 0.98


def test_bundled_tasks_keep_the_width_that_theory_gives():
    successes = [task % 2 for task in range(40_000)]
    reach = margins([Ratio([[1] * 40_000], [successes])], seed=0)
    assert reach == approx((1.96 / 200, 1.96 / 200), rel=0.12)


def test_wilsons_interval_matches_newcombes_examples():
    assert rate_interval(81 / 263, 263) == approx((0.2553, 0.3662), abs=1e-4)
    assert rate_interval(0, 20) == approx((0, 0.1611), abs=1e-4)
