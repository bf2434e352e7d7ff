"""The Python interface gives what the commands print."""

import json

import pytest
from transcripts import claude_log, growing

from turnmeter import TurnmeterError, as_dict, load


@pytest.fixture
def logs(home):
    claude_log(home, "s1", growing(3, name="a"))
    claude_log(home, "s2", growing(3, name="b"), project="/code/blog")
    return home / ".claude"


@pytest.mark.parametrize(
    ("command", "result_of"),
    [
        ("report --by project,model --top 1", lambda calls: calls.report(["project", "model"], top=1)),
        ("profile --by tool,day", lambda calls: calls.profile("tool,day")),
        ("profile --kind output", lambda calls: calls.where(kind="output").profile()),
        (
            "report --project shop --since 2026-07",
            lambda x: x.where("2026-07").where(project="shop").report(),
        ),
        ("session s1", lambda calls: calls.session("s1")),
        ("cache", lambda calls: calls.cache()),
        ("screens", lambda calls: calls.screens()),
        ("tasks", lambda calls: calls.tasks()),
        ("whatif --ttl 1h", lambda calls: calls.whatif({"ttl": "1h"})),
    ],
)
def test_a_result_equals_the_json_of_its_command(turnmeter, logs, command, result_of):
    printed = turnmeter.json(*command.split())
    assert json_of(result_of(load())) == printed
    with load(logs) as calls:
        assert json_of(result_of(calls)) == printed


def json_of(result):
    return json.loads(json.dumps(as_dict(result)))


def test_results_are_typed(logs):
    (row,) = load().where(project="blog").report("project").rows
    # 24,000 tokens written at 6.25, 42,000 read at 0.50 and 300 put out at 25.
    assert (row.labels, row.figures.calls, row.figures.cost_usd) == ({"project": "/code/blog"}, 3, 0.1785)


def test_the_ledger_is_read_again_for_each_result(home, logs):
    calls = load()
    assert calls.report().total.calls == 6
    claude_log(home, "s3", growing(2, name="c"))
    assert calls.report().total.calls == 8


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda calls: calls.where(colour="red"), "not a dimension"),
        (lambda calls: calls.where(since="soon"), "not a date"),
        (lambda calls: calls.report("tool"), "use a profile"),
        (lambda calls: calls.where(tool="Read").report(), "only a profile"),
    ],
)
def test_a_mistake_is_named(logs, mistake, message):
    with pytest.raises(TurnmeterError, match=message):
        mistake(load())
