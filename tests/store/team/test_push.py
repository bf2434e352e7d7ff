import json
import re
from pathlib import Path

import pytest
from msgspec import inspect
from team_helpers import KEY, write_session

from turnmeter.model.thread import Thread

SECRET = "zebra9secret"


def files_in(place):
    return sorted(place.rglob("*.parquet"))


def rows_in(place):
    import pyarrow.parquet as pq

    tables = (pq.ParquetFile(path).read() for path in files_in(place))
    return [row for table in tables for row in table.to_pylist(maps_as_pydicts="strict")]


def test_only_what_is_new_is_pushed(turnmeter, push, logs, place):
    write_session(logs, 0)
    assert push()["calls"] == 3
    assert push()["calls"] == 0
    write_session(logs, 1, steps=2)
    assert push()["calls"] == 2
    assert len(files_in(place)) == 2
    assert turnmeter.tokens(place) == (50, 500, 4000, 25)


def test_a_session_that_grew_replaces_its_earlier_self(turnmeter, push, logs, place):
    write_session(logs, 0)
    push()
    write_session(logs, 0, steps=5)
    assert push()["withdrawn"] == 1
    assert turnmeter.tokens(place) == (50, 500, 10_000, 25)


def test_a_corrected_sheet_replaces_its_rows_even_when_changed_back(turnmeter, push, place, tmp_path):
    sheet = tmp_path / "calls.csv"
    for tokens in (100, 2000, 100):
        sheet.write_text(f"model,input_tokens,output_tokens\ngpt-5,{tokens},7\n")
        turnmeter("ledger", "import", sheet)
        push()
        assert turnmeter.tokens(place) == (tokens, 0, 0, 7)


def test_what_was_forgotten_is_not_pushed_and_stops_counting(turnmeter, push, logs, place):
    sessions = [write_session(logs, number).stem for number in range(3)]
    turnmeter("ledger", "forget", "--session", sessions[0], "--yes")
    push()
    assert {row["session"] for row in rows_in(place)} == set(sessions[1:])
    turnmeter("ledger", "forget", "--session", sessions[1], "--yes")
    push()
    assert [row["session"] for row in turnmeter.json("report", place, "--by", "session")["rows"]] == sessions[
        2:
    ]


def test_a_new_ledger_or_a_narrower_push_withdraws_nothing(turnmeter, push, logs, place, home):
    log = write_session(logs, 0)
    push()
    write_session(logs, 0, steps=4)
    assert push("--project", "another")["withdrawn"] == 0
    log.unlink()
    (home / "turnmeter" / "ledger.sqlite").unlink()
    assert push()["withdrawn"] == 0
    assert turnmeter.tokens(place) == (30, 300, 3000, 15)


def test_a_lost_file_is_pushed_again(push, logs, place):
    write_session(logs, 0)
    push()
    files_in(place)[0].unlink()
    assert push()["calls"] == 3


@pytest.fixture
def planted(tmp_path):
    folder = tmp_path / SECRET
    write_session(folder, 0, steps=6, secret=SECRET)
    (folder / f"{SECRET}.csv").write_text(
        "task,session,project,config,criterion,success,model,input_tokens,output_tokens\n"
        + f"{SECRET}," * 5
        + f"yes,/models/{SECRET}.gguf,10,1\n"
    )
    exchange = {
        "url": f"https://{SECRET}.example/v1/chat/completions?key={SECRET}",
        "status": 200,
        "request": {
            "model": "gpt-5",
            "prompt_cache_key": SECRET,
            "messages": [{"role": "user", "content": SECRET}],
        },
        "response": {"id": SECRET, "choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}},
    }
    (folder / "traffic.jsonl").write_text(json.dumps(exchange) + "\n")
    return folder


def test_no_planted_text_plain_fingerprint_or_key_leaves(turnmeter, push, planted, place):
    from turnmeter.query.selection import Selection
    from turnmeter.store.inputs import Inputs

    assert push(planted)["calls"] == 8
    decoded = json.dumps(rows_in(place))
    everything = decoded + "".join(str(path) + path.read_text("latin-1") for path in files_in(place))
    assert SECRET not in everything
    assert KEY not in everything
    with Inputs((str(planted),)).store() as books:
        hashes = {
            number
            for thread in books.threads(Selection())
            for number in (
                *(block.fingerprint for block in thread.blocks),
                *(key for call in thread.calls for key in call.keys + call.seeks),
                *(x for call in thread.calls if call.request for x in call.request.parameters.values()),
            )
            if number > 2**32
        }
    assert len(hashes) > 20
    assert hashes.isdisjoint(map(int, re.findall(r"\d+", decoded)))
    tools = {row["tool"] for row in turnmeter.json("profile", place, "--by", "tool")["rows"]}
    assert {"Read", "Bash"} < tools
    assert any(re.fullmatch(r"mcp__h-\w{16}__h-\w{16}", tool) for tool in tools)


def test_sharing_shows_the_chosen_names_alone(push, planted, place):
    push(planted, "--share", "branch")
    assert set(re.findall(rf'"[^"]*{SECRET}[^"]*"', json.dumps(rows_in(place)))) == {f'"{SECRET}-fix"'}


def test_every_field_of_the_model_was_considered_for_disguise():
    """A new field is pushed as it is. Hide it in team/disguise.py if need be, then count it here."""
    counts = {}

    def visit(kind):
        if isinstance(kind, inspect.StructType):
            counts[kind.cls.__name__] = len(kind.fields)
        inner = [getattr(kind, name) for name in ("item_type", "value_type") if hasattr(kind, name)]
        for other in (*inner, *getattr(kind, "types", ()), *(x.type for x in getattr(kind, "fields", ()))):
            visit(other)

    visit(inspect.type_info(Thread))
    assert counts == {
        "Thread": 16,
        "Spawn": 2,
        "Attempt": 8,
        "Compaction": 4,
        "Call": 26,
        "Setup": 12,
        "StatedRates": 5,
        "Quota": 4,
        "Request": 2,
        "Marker": 2,
        "Block": 14,
        "Image": 3,
    }


def test_a_dry_run_prints_the_rows_and_writes_nothing(turnmeter, push, planted, place):
    printed = turnmeter("ledger", "push", place, planted, "--dry-run").stdout.splitlines()
    assert not place.exists()
    push(planted)
    assert [json.loads(line) | {"row_id": 0} for line in printed] == [
        x | {"row_id": 0} for x in rows_in(place)
    ]


def test_the_first_push_makes_a_key_that_later_pushers_need(turnmeter, logs, place, home, monkeypatch):
    write_session(logs, 0)
    monkeypatch.delenv("TURNMETER_TEAM_KEY")
    assert "Made a team key" in turnmeter("ledger", "push", place).stderr
    secret = (home / "turnmeter" / "team.key").read_text()
    monkeypatch.setenv("TURNMETER_HOME", str(home / "second"))
    assert "you have none" in turnmeter("ledger", "push", place, exit_code=1).stderr
    monkeypatch.setenv("TURNMETER_TEAM_KEY", KEY)
    assert "needs the team key" in turnmeter("ledger", "push", place, exit_code=1).stderr
    monkeypatch.delenv("TURNMETER_TEAM_KEY")
    (home / "second").mkdir(exist_ok=True)
    (home / "second" / "team.key").write_text(secret.strip() + "\r\n", "utf-16")
    assert "Nothing new" in turnmeter("ledger", "push", place).stdout


def test_unsafe_pushes_are_refused(turnmeter, place, home, monkeypatch):
    assert "where the team key is kept" in turnmeter("ledger", "push", home, exit_code=1).stderr
    assert "neither a folder" in turnmeter("ledger", "push", "gs://bucket", exit_code=1).stderr
    turnmeter("ledger", "push", place, "--user", "../other", exit_code=2)
    monkeypatch.setenv("TURNMETER_TEAM_KEY", "short")
    assert "at least 20 characters" in turnmeter("ledger", "push", place, exit_code=1).stderr


def test_a_missing_extra_names_its_install_command(turnmeter, logs, place, monkeypatch):
    monkeypatch.setattr("turnmeter.store.team.find_spec", lambda name: None)
    assert 'install "pyarrow>=21"' in turnmeter("ledger", "push", place, exit_code=1).stderr
    assert '"pyspark>=4"' in turnmeter("profile", "--spark", "local", exit_code=1).stderr


def test_the_documented_warehouse_query_reads_the_files_as_they_are(push, logs, place):
    duckdb = pytest.importorskip("duckdb")
    write_session(logs, 0)
    push()
    write_session(logs, 0, steps=5)
    push()
    push("--user", "bob")
    manual = (Path(__file__).parents[3] / "docs" / "teams.md").read_text("utf-8")
    query = re.search(r"```sql\n(.*?)```", manual, re.DOTALL)[1].replace("DEST", place.as_posix())
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    assert database.sql(query).fetchall() == [("claude-sonnet-4-5", 5, 25)]
