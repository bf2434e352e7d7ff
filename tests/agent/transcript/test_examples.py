"""The examples, run as a user runs them."""

import re
import shutil

import pytest
from meter_helpers import start

pytestmark = pytest.mark.integration


@pytest.fixture
def example(pytestconfig, tmp_path):
    def output(name, *arguments):
        path = pytestconfig.rootpath / "examples" / f"{name}.py"
        process = start(path, "--keep", tmp_path, *arguments)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        assert stdout.startswith("No live API is called")
        return stdout

    return output


def gaps(stdout):
    rows = re.findall(r"^(\S+) +\$([\d.]+) +\$([\d.]+) +[-+][\d.]+%$", stdout, re.MULTILINE)
    return {name: abs(float(predicted) / float(measured) - 1) for name, predicted, measured in rows}


def totals(turnmeter, folder, *names):
    return [turnmeter.json("tasks", folder / name)["total"] for name in names]


def test_the_lookups_get_one_answer_at_three_prices(example, turnmeter, tmp_path, home):
    assert "$ turnmeter compare" in example("lookups")
    assert not (home / "turnmeter").exists()

    runs = plain, cached, programmatic = totals(turnmeter, tmp_path, "plain", "cached", "programmatic")
    assert [total["successes"] for total in runs] == [1, 1, 1]
    assert plain["cost_usd"] > 5 * cached["cost_usd"] > 25 * programmatic["cost_usd"]
    assert [turnmeter.json("report", tmp_path / x)["total"]["calls"] for x in ("plain", "programmatic")] == [
        42,
        3,
    ]


def test_the_reading_agent_gets_what_it_was_advised(example, turnmeter, tmp_path):
    assert gaps(example("reading"))["after"] < 0.05

    before, after = totals(turnmeter, tmp_path, "before", "after")
    assert (before["successes"], after["successes"]) == (1, 1)
    assert after["cost_usd"] < before["cost_usd"] / 10


def test_the_frameworks_misses_are_named_and_fixed(example):
    pytest.importorskip("langchain_anthropic")
    stdout = example("framework")
    assert re.search(
        "caching is off.*a clock in the system prompt.*No cache misses.*Passed", stdout, re.DOTALL
    )
    assert gaps(stdout)["fixed"] < 0.05


@pytest.mark.parametrize(("model", "density"), [("claude-opus-5", 1), ("claude-opus-5-5", 2)])
def test_every_click_lands_and_each_policy_costs_what_was_predicted(example, model, density):
    pytest.importorskip("playwright")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    stdout = example("browser", "--model", model, "--density", density)

    assert stdout.count("40 steps, 32 hits, 0 misses") == 4
    assert list(gaps(stdout)) == ["uncached", "cached", "keep-last-3", "advised"]
    assert max(gaps(stdout).values()) < 0.05
