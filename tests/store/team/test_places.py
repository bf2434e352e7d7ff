import shutil
from collections import Counter
from pathlib import Path

import pytest
from page_helpers import sections_in
from team_helpers import JULY, collector_batch, write_session
from transcripts import START, codex_log, counts, token_count

FIRST_FORMAT = Path(__file__).parents[2] / "fixtures" / "pushed-v1"


@pytest.fixture
def machines(push, tmp_path):
    """Sessions that overlap in every way, each machine pushed under its own name."""
    machines = tmp_path / "machines"
    write_session(machines / "ann", 0, steps=4)
    write_session(machines / "ann", 1, steps=6, size=60_000)  # crosses a long-prompt price
    write_session(machines / "bob", 0, steps=4)  # the same
    write_session(machines / "bob", 1, steps=2, size=60_000)  # before it grew
    write_session(machines / "bob", 2, steps=5, forked_from=0)
    write_session(machines / "cy", 3, secret="other", start=JULY + 86400 * 31 - 600)  # crosses a month
    (machines / "cy" / "telemetry.json").write_bytes(collector_batch(0, range(6)))
    (machines / "cy" / "runs.csv").write_text(
        "task,success,model,input_tokens,output_tokens\nfix,yes,gpt-5,70,7\n"
    )
    for machine in sorted(machines.iterdir()):
        push(machine, "--user", machine.name, "--share", "all")
    return machines


@pytest.mark.parametrize(
    "command",
    [
        "report",
        "report --by session",
        "report --by month,project,branch --timezone Asia/Kolkata",
        "report --by version --since 2026-07-02 --until 2026-07-31",
        "report --by agent --model sonnet --project plain-shop",
        "profile --by tool,target",
        "cache",
        "tasks",
        "whatif --ttl 1h",
        "advise --since 2026-01",
    ],
)
def test_a_place_gives_what_the_logs_give(turnmeter, machines, place, command):
    assert turnmeter.json(*command.split(), place) == turnmeter.json(*command.split(), machines)


@pytest.mark.parametrize("options", ["", "--anonymize", "--anonymize --agent claude-code --since 2026-07-02"])
def test_a_places_page_has_the_figures_of_the_logs(turnmeter, machines, place, tmp_path, options):
    def figures(source):
        turnmeter("view", source, "-o", tmp_path / "page.html", *options.split())
        sections = sections_in(tmp_path / "page.html")
        overview, sessions = sections["overview"], sections["sessions"]["rows"]
        groups = [*overview["projects"], *overview["models"], *sessions]
        return overview["total"], overview["trend"], overview["spend"], [row["cost_usd"] for row in groups]

    assert figures(place) == figures(machines)


def test_a_call_counts_once_and_for_whoever_showed_it_best(turnmeter, machines, place):
    rows = turnmeter.json("report", place, "--by", "user")["rows"]
    assert {row["user"]: row["calls"] for row in rows} == {"ann": 10, "bob": 2, "cy": 3 + 2 + 1}


def test_a_users_own_price_steps_and_dates_apply(turnmeter, machines, place, home):
    row = '[[prices]]\nmodel = "claude-sonnet-4-5"\noutput = 1\n'
    (home / "turnmeter").mkdir(exist_ok=True)
    (home / "turnmeter" / "settings.toml").write_text(
        f"{row}input = 1\n{row}input = 50\nabove = 1500\n{row}input = 7\nsince = 2026-08-01\n"
    )
    assert turnmeter.json("report", place, "--by", "model") == turnmeter.json(
        "report", machines, "--by", "model"
    )


def test_hashing_changes_no_figure_of_the_corpus(turnmeter, push, place, agent_logs, api_traffic):
    push(agent_logs, api_traffic)
    for command in ("report", "profile"):
        assert (
            turnmeter.json(command, place)["rows"] == turnmeter.json(command, agent_logs, api_traffic)["rows"]
        )
    pushed, direct = (turnmeter.json("cache", *x)["misses"] for x in ([place], [agent_logs, api_traffic]))
    assert direct
    assert Counter((x["cause"], x["tokens"]) for x in pushed) == Counter(
        (x["cause"], x["tokens"]) for x in direct
    )


@pytest.mark.parametrize("command", ["report", "report --model opus --since 2026-01", "profile", "cache"])
def test_a_place_whose_rows_were_all_withdrawn_is_empty(turnmeter, push, logs, place, command):
    session = write_session(logs, 0).stem
    push()
    turnmeter("ledger", "forget", "--session", session, "--yes")
    push()
    assert turnmeter.json(*command.split(), place) == turnmeter.json(*command.split())


def test_logs_beside_a_place_count_once_and_need_the_key(turnmeter, push, logs, place, monkeypatch):
    write_session(logs, 0)
    push()
    write_session(logs, 0, steps=4)
    assert turnmeter.tokens(place, logs) == (40, 400, 6000, 20)
    monkeypatch.delenv("TURNMETER_TEAM_KEY")
    assert "needs the team key" in turnmeter("report", place, logs, exit_code=1).stderr
    assert turnmeter.tokens(place) == (30, 300, 3000, 15)


def test_a_hashed_project_is_found_by_its_name_with_the_key(turnmeter, push, logs, place, monkeypatch):
    write_session(logs, 0)
    write_session(logs, 1, steps=1, secret="other")
    push()
    (row,) = turnmeter.json("report", place, "--project", "other-shop", "--by", "project")["rows"]
    assert row["calls"] == 1
    assert "pattern" in turnmeter("report", place, "--project", "other*", exit_code=1).stderr
    monkeypatch.delenv("TURNMETER_TEAM_KEY")
    assert "needs the team key" in turnmeter("report", place, "--project", "other-shop", exit_code=1).stderr
    assert turnmeter.tokens(place, "--project", row["project"]) == (10, 100, 0, 5)


def test_files_pushed_with_different_keys_are_not_added_up(turnmeter, logs, place, monkeypatch):
    write_session(logs, 0)
    turnmeter("ledger", "push", place / "one")
    monkeypatch.setenv("TURNMETER_TEAM_KEY", "another team's key, long enough")
    turnmeter("ledger", "push", place / "two")
    assert "different team keys" in turnmeter("report", place, exit_code=1).stderr


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-9], lambda x: x[:99] + bytes([x[99] ^ 1]) + x[100:]],
    ids=["emptied", "cut", "one bit"],
)
def test_a_damaged_file_is_an_error(turnmeter, machines, place, damage):
    path = next(place.rglob("*.parquet"))
    path.write_bytes(damage(path.read_bytes()))
    assert f"{path.name} is damaged" in turnmeter("report", place, exit_code=1).stderr


def test_a_newer_format_is_an_error(turnmeter, push, machines, place, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("turnmeter.store.team.layout.FORMAT_VERSION", 2)
        push(machines / "ann")
    assert "upgrade turnmeter" in turnmeter("report", place, exit_code=1).stderr


def test_the_remains_of_a_killed_push_are_ignored(turnmeter, machines, place):
    path = next(place.rglob("*.parquet"))
    path.with_name(f".{path.name}.0a1b2c3d").write_bytes(path.read_bytes()[:500])
    assert turnmeter.tokens(place) == turnmeter.tokens(machines)


def test_the_kept_index_follows_the_place(turnmeter, push, logs, place, home, monkeypatch):
    monkeypatch.setattr("turnmeter.store.team.index._FILES_WORTH_KEEPING", 1)
    for number, user in enumerate(("ann", "bob")):
        push(write_session(logs, number), "--user", user)
        assert turnmeter.tokens(place)[0] == 30 * (number + 1)
    shutil.rmtree(next(place.rglob("pusher=ann")))
    assert turnmeter.tokens(place)[0] == 30
    for kept in (home / "turnmeter" / "places").iterdir():
        kept.write_bytes(kept.read_bytes()[:-20])
    assert turnmeter.tokens(place)[0] == 30


def test_a_field_that_the_model_gains_takes_its_default():
    from turnmeter.model.thread import Record
    from turnmeter.store.team.columns import from_arrow, to_arrow

    class Old(Record):
        count: int | None

    class New(Old):
        label: str = "none"
        more: list[int] = []

    stored = to_arrow([Old(None), Old(2)], Old)
    for array in (stored, stored.cast(to_arrow([], New).type)):
        assert from_arrow(array, New) == [New(None), New(2)]


def test_the_first_format_still_opens(turnmeter):
    """ann pushed 3 steps of a session and then all 5; bob pushed a fork of it with 1 more, and a task."""
    rows = turnmeter.json("report", FIRST_FORMAT, "--by", "user")["rows"]
    assert [(x["user"], x["calls"], x["input"], x["cache_read"]) for x in rows] == [
        ("ann", 5, 50, 10_000),
        ("bob", 2, 80, 3000),
    ]
    assert "Read" in {row["tool"] for row in turnmeter.json("profile", FIRST_FORMAT, "--by", "tool")["rows"]}
    assert turnmeter.json("tasks", FIRST_FORMAT)["total"]["successes"] == 1


def test_each_user_has_their_own_limit_windows(turnmeter, push, place, tmp_path):
    for user, used in ("ann", 3), ("bob", 80):
        limits = {
            "primary": {"used_percent": used, "window_minutes": 300, "resets_at": START.timestamp() + 900}
        }
        codex_log(tmp_path / user, user, [token_count(5, counts(1000), counts(1000), rate_limits=limits)])
        push(tmp_path / user, "--user", user)
    rows = turnmeter.json("report", place, "--by", "limit-window")["rows"]
    assert [(x["user"], x["used_percent"], x["calls"]) for x in rows] == [("ann", 3, 1), ("bob", 80, 1)]
