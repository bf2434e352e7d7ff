"""The pytest plugin, in a run of pytest's own."""

import json
from importlib.metadata import entry_points

import pytest
from meter_helpers import CLAUDE, run, threads
from standin import StandIn

OPENING = f'''
import asyncio, os, threading, httpx2, pytest

def ask(words=1000, result_words=0):
    """With 1,000 words a call costs half a cent."""
    messages = [dict(role="user", content="word " * words)]
    if result_words:
        use = dict(type="tool_use", id="t1", name="search", input={{}})
        result = dict(type="tool_result", tool_use_id="t1", content="word " * result_words)
        messages += [dict(role="assistant", content=[use]), dict(role="user", content=[result])]
    body = dict(model="{CLAUDE}", max_tokens=9, messages=messages)
    httpx2.post(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json=body)
'''
SUITE = """
@pytest.fixture(scope="session")
def shared():
    ask(50_000)

@pytest.fixture
def own():
    ask()

@pytest.mark.cost(max_usd=0.02, tags={"config": "v2"})
def test_cheap(shared, own):
    worker = threading.Thread(target=ask)
    worker.start(), worker.join()

@pytest.mark.cost(max_usd=0.02)
def test_runaway():
    while True:
        ask()

@pytest.mark.cost(max_usd=0.02)
def test_expensive():
    ask(10_000)

@pytest.mark.cost(max_usd=0.02)
def test_wrong():
    ask()
    assert False

@pytest.mark.cost(max_usd=0.02)
def test_unseen():
    pass

@pytest.mark.cost(max_cost=0.02)
def test_mistyped():
    pass

def test_unmarked():
    ask()
"""


@pytest.fixture
def run_pytest(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "120")

    def run_pytest(tests, *options, exit_code=0):
        (tmp_path / "test_agent.py").write_text(OPENING + tests)
        plugins = "-p", "turnmeter.testing.plugin", "-p", "xdist"
        command = "-B", "-m", "pytest", *plugins, "--strict-markers", *options
        return "".join(run(*command, exit_code=exit_code, cwd=tmp_path))

    with StandIn() as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        yield run_pytest


def test_installing_turnmeter_installs_the_plugin():
    assert entry_points(group="pytest11")["turnmeter"].value == "turnmeter.testing.plugin"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_marked_test_is_an_attempt_held_to_its_limit(run_pytest, workers):
    said = run_pytest(SUITE, "-n", workers, exit_code=1)

    assert "4 failed, 2 passed, 1 error" in said
    assert "over its limit of $0.0200" in said and "no model call was seen" in said and "max_cost" in said
    summary = {
        line.split()[0]: line.split()[1:3] for line in said.partition("= cost =")[2].splitlines() if line
    }
    assert summary["test_agent.py::test_cheap"] == ["ok", "2"]
    assert summary["test_agent.py::test_runaway"] == ["FAIL", "4"]
    attempts = {thread.attempt.task.partition("::test_")[2]: thread.attempt for thread in threads()}
    assert {name: attempt.success for name, attempt in attempts.items()} == dict.fromkeys(
        ("runaway", "expensive", "wrong", "unseen"), False
    ) | {"cheap": True}
    assert attempts["cheap"].tags == {"config": "v2"}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_baseline_catches_a_regression_and_names_the_content_that_grew(run_pytest, tmp_path, workers):
    tests = """
@pytest.mark.cost
def test_search():
    ask(result_words={})

@pytest.mark.cost
def test_steady():
    ask()
"""
    run_pytest(tests.format(1000), "-n", workers, "--cost-save-baseline=costs.json")
    run_pytest(
        tests.format(1100), "-k", "search", "--cost-baseline=costs.json", "--cost-save-baseline=costs.json"
    )
    said = run_pytest(tests.format(3000), "-n", workers, "--cost-baseline=costs.json", exit_code=1)

    assert len(json.loads((tmp_path / "costs.json").read_text())["tests"]) == 2
    assert "1 failed, 1 passed" in said and "more than 10% over its baseline" in said
    assert said.partition("What grew")[2].splitlines()[2].startswith("tool result: search")


def test_a_baseline_never_replaces_another_file(run_pytest):
    assert "is not a baseline" in run_pytest("", "--cost-save-baseline=test_agent.py", exit_code=4)
    assert "No such file" in run_pytest("", "--cost-baseline=absent.json", exit_code=4)


def test_it_is_inert_and_light_unless_it_is_used(run_pytest, home):
    tests = """
def test_unmarked():
    import sys
    ask()
    loaded = {name for name in sys.modules if name.startswith("turnmeter")}
    assert loaded == {"turnmeter", "turnmeter.testing", "turnmeter.testing.plugin"}
"""
    assert "= cost =" not in run_pytest(tests)
    assert not (home / "turnmeter").exists()
