import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from agent_helpers import context, counts, read, write

from turnmeter.errors import TurnmeterError
from turnmeter.ingest.database import open_database
from turnmeter.ingest.formats import opencode
from turnmeter.ingest.log import Log

NOW = 1777629600000
SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE session (id, parent_id, directory, version, time_created);
    CREATE TABLE message (id, session_id, time_created, data);
    CREATE TABLE part (id, message_id, session_id, data);
    CREATE TABLE session_v2 (id, parent_id, directory, version, time_created);
    CREATE TABLE session_message (id, session_id, type, seq, data);
    CREATE TABLE credential (value);
"""


def tokens(prompt, **changes):
    return {"input": prompt, "output": 10, "reasoning": 5, "cache": {"read": 20, "write": 30}} | changes


def user(second, *parts):
    info = {"id": f"m{second}", "role": "user", "time": {"created": NOW + 1000 * second}}
    return {"info": info, "parts": parts or [{"type": "text", "text": "Hi"}]}


def answer(second, usage, *parts, **fields):
    message = user(second, *parts)
    message["info"] |= {"role": "assistant", "modelID": "claude-sonnet-4-5", "tokens": usage} | fields
    return message


def export(path, *messages):
    return write(path, {"info": {"id": "ses_a", "time": {"created": NOW}}, "messages": messages})


def store(database, session, created, *messages, parent=None):
    database.execute("INSERT INTO session VALUES (?, ?, '/app', '1.19', ?)", (session, parent, created))
    for message in messages:
        info, name = message["info"], session + message["info"]["id"]
        row = name, session, info["time"]["created"], json.dumps(info)
        database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
        for number, part in enumerate(message["parts"]):
            database.execute(
                "INSERT INTO part VALUES (?, ?, ?, ?)", (number, name, session, json.dumps(part))
            )


@pytest.fixture
def path(home):
    (home / ".local/share/opencode").mkdir(parents=True)
    return home / ".local/share/opencode/opencode.db"


@pytest.fixture
def database(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(SCHEMA)
        yield database


def test_a_fork_and_an_export_beside_the_open_database_count_once(database, path, turnmeter):
    store(database, "ses_a", NOW, answer(1, tokens(100)))
    store(database, "ses_0", NOW + 5000, answer(1, tokens(100)), answer(6, tokens(100, output=11)))
    store(database, "ses_sub", NOW + 2000, answer(2, tokens(7)), parent="ses_a")
    store(database, "ses_subsub", NOW + 3000, answer(3, tokens(1)), parent="ses_sub")
    export(path.with_name("export.json"), answer(1, tokens(100)))
    for paths in ([], [path.parent]):
        rows = turnmeter.json("report", *paths, "--by", "session")["rows"]
        assert {row["session"]: row["input"] for row in rows} == {"ses_a": 108, "ses_0": 100}


def test_reading_changes_nothing_and_cannot_reach_secrets(database, path):
    store(database, "ses_a", NOW, answer(1, tokens(100)))
    database.close()
    before = path.read_bytes()
    assert counts(read(path)[0]) == [(100, 30, 20, 15)]
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)
    with (
        pytest.raises(TurnmeterError, match="prohibited"),
        open_database(Log(str(path)), opencode._TABLES) as connection,
    ):
        connection.execute("SELECT value FROM credential")


def test_version_2_continues_a_session_that_it_took_over(database, path):
    store(database, "ses_a", NOW, answer(1, tokens(100)))
    database.execute("INSERT INTO session_v2 SELECT * FROM session")
    tool = {"type": "tool", "id": "t", "name": "read"}
    tool["state"] = {"input": {"path": "a.py"}, "content": [{"type": "text", "text": "x = 1"}]}
    rows = [
        (
            "assistant",
            {"model": {"id": "gpt-5", "providerID": "openai"}, "tokens": tokens(100), "content": [tool]},
        ),
        ("compaction", {"status": "completed", "summary": "So far", "tokens": tokens(200)}),
        ("assistant", {"tokens": tokens(50)}),
    ]
    for seq, (kind, data) in enumerate(rows):
        row = f"m{seq}", kind, seq, json.dumps(data | {"time": {"created": NOW + seq}})
        database.execute("INSERT INTO session_message VALUES (?, 'ses_a', ?, ?, ?)", row)
    [thread] = read(path)
    assert [(call.input, call.purpose) for call in thread.calls] == [(100, ""), (200, "compaction"), (50, "")]
    assert (context(thread, 1), context(thread, 2)) == (["tool call a.py", "tool result a.py"], ["summary"])


def test_each_step_of_a_message_is_a_call_and_reasoning_is_added_once(tmp_path):
    early = tokens(200, total=260)
    steps = [{"type": "step-finish", "tokens": usage} for usage in (tokens(100, total=165), early)]
    [thread] = read(export(tmp_path / "s.json", answer(1, early, *steps)))
    assert counts(thread) == [(100, 30, 20, 15), (200, 30, 20, 10)]


def test_pruned_results_and_compacted_history_leave(tmp_path):
    state = {"input": {"filePath": "a.py"}, "output": "x = 1", "time": {"compacted": NOW + 2500}}
    messages = [
        answer(1, tokens(100), {"type": "tool", "tool": "read", "callID": "t", "state": state}),
        answer(2, tokens(900)),
        answer(3, tokens(150)),
        user(4, {"type": "compaction", "auto": True, "tail_start_id": "m3"}),
        answer(5, tokens(160), summary=True),
        answer(6, tokens(50)),
    ]
    [thread] = read(export(tmp_path / "s.json", *messages))
    assert context(thread, 1) == ["tool call a.py", "tool result a.py"]
    assert context(thread, 2) == ["tool call a.py", "assistant text"]
    assert context(thread, 4) == ["summary", "assistant text"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_as_powershell_saves_it_with_half_an_emoji(tmp_path, encoding):
    path = export(tmp_path / "s.json", answer(1, tokens(100), {"type": "text", "text": "cut \ud83d"}))
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert counts(read(path)[0]) == [(100, 30, 20, 15)]


def test_a_finished_step_without_counts_has_an_unknown_cost(tmp_path, turnmeter):
    running, finished = answer(1, {}), answer(2, {}, {"type": "step-finish", "tokens": {}})
    total = turnmeter.json("report", export(tmp_path / "session.json", running, finished))["total"]
    assert (total["calls"], total["calls_without_usage"], total["cost_usd"]) == (1, 1, None)


def test_a_compressed_database_is_read_in_its_usual_place(database, path, turnmeter):
    store(database, "ses_a", NOW, answer(1, tokens(100)))
    database.close()
    path.with_name("opencode.db.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert turnmeter.tokens() == (100, 30, 20, 15)


def version_2(path, totals=None, **fields):
    model = {"id": "gpt-5.5-fast", "providerID": "openai"}
    message = {"type": "assistant", "time": {"created": NOW}, "model": model, "cost": 0.5} | fields
    message["tokens"] = {"input": 10_000, "output": 100}
    info = {"id": "ses_a", "time": {"created": NOW}} | (totals or {})
    return write(path, {"info": info, "messages": [message]})


@pytest.mark.parametrize(("tier", "factor"), [(None, 2.5), ("priority", 2.5), ("default", 1), ("flex", 0.5)])
def test_the_tier_that_was_served_sets_the_price(tmp_path, turnmeter, tier, factor):
    path = version_2(tmp_path / "export.json", native={"serviceTier": tier})
    assert turnmeter.json("report", path)["total"]["cost_usd"] == pytest.approx(0.053 * factor)


@pytest.mark.parametrize(
    ("total_input", "titles"), [(10_490, [(490, 0, 0, 10)]), (25_000, [])], ids=["a title", "a deleted step"]
)
def test_a_sessions_totals_show_the_call_that_wrote_its_title(tmp_path, total_input, titles):
    totals = {"cost": 0.501, "tokens": {"input": total_input, "output": 110}}
    [thread] = read(version_2(tmp_path / "export.json", totals))
    assert counts(thread)[1:] == titles


def test_a_task_names_the_session_that_it_spawned(tmp_path):
    task = {"type": "tool", "tool": "task", "callID": "t", "state": {"metadata": {"sessionId": "ses_sub"}}}
    [thread] = read(export(tmp_path / "export.json", answer(1, tokens(100), task)))
    assert [spawn.id for spawn in thread.spawns] == ["ses_sub"]


@pytest.mark.parametrize(
    ("version", "model", "expected"),
    [
        ("1.0.61", "gpt-5", (80, 0, 20, 10)),
        ("1.0.61", "gemini-2.5-pro", (80, 0, 20, 15)),
        ("1.0.61", "claude-sonnet-4-5", (100, 0, 20, 15)),
        ("1.1.11", "gpt-5", (100, 0, 20, 10)),
        ("1.19.5", "gpt-5", (100, 0, 20, 15)),
        ("0.0.0-next-17", "gpt-5", (100, 0, 20, 15)),
    ],
)
def test_early_versions_logged_counts_that_overlap(tmp_path, version, model, expected):
    message = answer(1, tokens(100, cache={"read": 20}), modelID=model)
    path = write(
        tmp_path / "export.json", {"info": {"id": "ses_a", "version": version}, "messages": [message]}
    )
    assert counts(read(path)[0]) == [expected]
