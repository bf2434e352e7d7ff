import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transcripts import (
    claude_log,
    codex_log,
    counts,
    growing,
    reply,
    result,
    token_count,
    tool_use,
    usage,
    user,
)

from turnmeter.engine.duplicates import deduplicate, priority
from turnmeter.errors import TurnmeterError
from turnmeter.ingest import log
from turnmeter.ingest.discovery import Search
from turnmeter.model.thread import Attempt, Call, Depth, Setup, Thread
from turnmeter.query.selection import Selection
from turnmeter.store.ledger.packing import pack
from turnmeter.store.ledger.store import ledger_path, open_ledger
from turnmeter.store.ledger.sync import sync
from turnmeter.store.ledger.writer import Writer

COMMAND = [sys.executable, "-m", "turnmeter"]


def threads_after(*versions):
    with tempfile.TemporaryDirectory() as folder, open_ledger(scratch=True) as ledger:
        path = Path(folder, "log.jsonl")
        for content in versions:
            path.write_bytes(content)
            sync(ledger, Search().paths([str(path)]))
        return list(ledger.threads(Selection()))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    home = tmp_path_factory.mktemp("logs")
    started = reply("z", usage(0, 500, 26_000, 2), 50, message={"stop_reason": None})
    relayed = [
        reply("", usage(tokens), 60 + tokens, message={"id": "msg_" + "0" * 24}, requestId=None)
        for tokens in (7, 8)
    ]
    claude = claude_log(
        home, "s", [*growing(4, growth=50), started, reply("z", usage(0, 500, 26_000, 90), 51), *relayed]
    )
    first = counts(1000, 0, 10)
    codex = codex_log(home, "t", [token_count(5, first, first), token_count(9, first, counts(2000, 0, 20))])
    return claude.read_bytes(), codex.read_bytes()


@given(data=st.data())
def test_reading_in_pieces_equals_reading_at_once(logs, data):
    content = data.draw(st.sampled_from(logs))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(content)), max_size=4)))
    assert threads_after(*(content[:cut] for cut in cuts), content) == threads_after(content)


def test_chunk_boundaries_do_not_show(logs, monkeypatch):
    expected = threads_after(logs[0])
    monkeypatch.setattr(log, "CHUNK_BYTES", 97)
    assert threads_after(logs[0]) == expected


def test_history_outlives_deleted_moved_and_rewritten_logs(turnmeter, home):
    lines = [reply(name, usage(100), seconds) for seconds, name in enumerate("abc")]
    path = claude_log(home, "s", lines)
    assert turnmeter.tokens()[0] == 300
    claude_log(home, "s", [lines[2], reply("d", usage(100), 9)])
    assert turnmeter.tokens()[0] == 400
    path.rename(path.with_name("moved.jsonl"))
    assert turnmeter.tokens()[0] == 400
    claude_log(home, "s", lines)
    assert turnmeter.tokens()[0] == 400
    shutil.rmtree(home / ".claude")
    assert turnmeter.tokens()[0] == 400
    assert turnmeter.json("profile")["total"]["cost_usd"] == 0.002


def test_paths_leave_the_ledger_alone_and_import_adds_them(turnmeter, tmp_path):
    path = claude_log(tmp_path, "s", [reply("a", usage(100))])
    assert turnmeter.tokens(path)[0] == 100
    assert not ledger_path().exists()
    for added in (1, 0):
        assert f"added {added} call" in turnmeter("ledger", "import", tmp_path).stdout
    assert turnmeter.tokens()[0] == 100


def test_no_text_is_stored_and_only_the_owner_can_read(turnmeter, home):
    command = tool_use("t", "Bash", command="TOKEN='hunter2 hunter2' cd /x && curl -H hunter2")
    fetch = tool_use("f", "WebFetch", url="https://me:hunter2@example.com/hunter2")
    lines = [user("hunter2"), reply("a", usage(100), 0, command), reply("a", usage(100), 0, fetch)]
    claude_log(home, "s", [*lines, result("t", "hunter2"), reply("b", usage(300))])
    assert {"curl", "example.com"} < {
        row["target"] for row in turnmeter.json("profile", "--by", "target")["rows"]
    }
    assert b"hunter2" not in ledger_path().read_bytes()
    assert os.name == "nt" or ledger_path().stat().st_mode & 0o777 == 0o600


def test_what_is_forgotten_stays_forgotten(turnmeter, home):
    secret = growing(3)
    claude_log(home, "s", secret, project="/code/moonshot")
    claude_log(home, "t", [reply("x", usage(7))])
    turnmeter("ledger", "forget", "--project", "moonshot", input="n\n", exit_code=1)
    assert "Forgot 3 calls" in turnmeter("ledger", "forget", "--project", "moonshot", "--yes").stdout
    assert b"moonshot" not in ledger_path().read_bytes()
    claude_log(home, "s", secret, project="/code/moonshot")
    claude_log(home, "fork", [*secret, reply("y", usage(5), 99)])
    assert turnmeter.tokens() == (12, 0, 0, 0)
    assert b"moonshot" not in ledger_path().read_bytes()


def test_forgetting_a_period_keeps_the_rest_of_a_session_in_balance(turnmeter, home):
    claude_log(home, "s", growing(4, gap=86_400))
    turnmeter("ledger", "forget", "--until", "2026-07-15", "--yes")
    expected = ((24_000 + 26_000) * 6.25 + 200 * 25) / 1e6
    assert (
        turnmeter.json("report")["total"]["cost_usd"]
        == turnmeter.json("profile")["total"]["cost_usd"]
        == expected
    )
    turnmeter("ledger", "forget", exit_code=2)


def test_a_bad_line_or_file_costs_only_itself(turnmeter, home, monkeypatch):
    monkeypatch.setattr(log, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(log, "MAX_LINE_BYTES", 5000)
    path = claude_log(home, "s", [reply(name, usage(100)) for name in "abc"])
    a, b, c = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(
        a
        + b'{"type": "assist\n'
        + b
        + b'"'
        + b"x" * 20_000
        + b'"\n\xff\xfe\n'
        + b"[" * 4000
        + b"\n"
        + c
        + a[:40]
    )
    path.with_name("broken.jsonl").write_bytes(b"\x1f\x8b not gzip")
    notices = turnmeter("report").stderr
    assert [f"{path}:{line}:" in notices for line in range(1, 9)] == [
        False,
        True,
        False,
        True,
        True,
        True,
        False,
        True,
    ]
    assert "broken.jsonl" in notices
    assert turnmeter.tokens()[0] == 300
    assert len(turnmeter.json("ledger", "sources")["problems"]) == 6


@pytest.mark.parametrize("damage", ["newer", "garbage"])
def test_a_newer_or_damaged_ledger_is_refused_and_left_as_it_is(turnmeter, home, damage):
    claude_log(home, "s", growing(2))
    turnmeter("report")
    if damage == "newer":
        with closing(sqlite3.connect(ledger_path())) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        ledger_path().write_bytes(b"garbage" + ledger_path().read_bytes()[7:])
    before = ledger_path().read_bytes()
    assert ("upgrade" if damage == "newer" else "damaged") in turnmeter("report", exit_code=1).stderr
    assert ledger_path().read_bytes() == before


def test_a_full_disk_loses_and_doubles_nothing(turnmeter, home):
    claude_log(home, "s", growing(2, growth=5))
    turnmeter("report")
    claude_log(home, "s", growing(900, growth=5))
    with pytest.raises(TurnmeterError, match="full"), open_ledger() as ledger:
        ledger.database.execute("PRAGMA max_page_count = 1")
        sync(ledger, Search().usual_places())
    with open_ledger() as ledger:
        assert [len(thread.calls) for thread in ledger.threads(Selection())] == [2]
    assert turnmeter.json("report")["total"]["calls"] == 900


@pytest.mark.parametrize("moment", ["write_thread", "delete_thread", "update_calls"])
def test_a_kill_in_the_middle_of_a_sync_loses_and_doubles_nothing(turnmeter, home, moment):
    claude_log(home, "s", growing(2))
    turnmeter("report")
    claude_log(home, "s", growing(3))
    claude_log(home, "t", growing(4))
    dying = f"""
import os
from turnmeter.cli import main
from turnmeter.store.ledger import writer
write = writer.{moment}
def die(database, *arguments):
    database.execute("PRAGMA cache_size = 0")
    write(database, *arguments)
    os._exit(9)
writer.{moment} = die
main()
"""
    assert subprocess.run([sys.executable, "-c", dying, "report"], check=False).returncode == 9
    assert turnmeter.json("report")["total"]["calls"] == 4


def test_syncs_at_once(turnmeter, home):
    for number in range(30):
        claude_log(home, f"s{number}", growing(20, growth=5, name=f"s{number}-"))
    runs = [
        subprocess.Popen([*COMMAND, "report", "--csv"], stdout=subprocess.PIPE, text=True) for _ in range(4)
    ]
    assert {run.communicate()[0].splitlines()[1].split(",")[1] for run in runs} == {"600"}


def test_sql_over_the_views(turnmeter, home):
    claude_log(home, "s", growing(3))
    sql = "SELECT (SELECT sum(cache_read) FROM calls) AS reads, round(sum(cost_usd), 6) AS cost FROM blocks"
    assert turnmeter.json("ledger", "sql", sql)["rows"] == [{"reads": 42_000, "cost": 0.1785}]
    assert "read-only" in turnmeter("ledger", "sql", "DELETE FROM calls", exit_code=1).stderr


def test_a_recorded_attempt_is_not_charged_for_the_rest_of_a_resumed_session():
    def thread(depth, keys, attempt=None):
        calls = [Call(0, Setup(), 100, keys=(key,), seeks=(key,)) for key in keys]
        return Thread("t", "claude-code", "s", depth, attempt=attempt, calls=calls)

    seen = {1: thread(Depth.LOG, (1, 2)), 2: thread(Depth.BODIES, (2,), Attempt("fix", "a"))}
    threads = [seen[number] for number in sorted(seen, key=priority(seen).get)]
    deduplicate(threads, {2})
    billed = {
        x.attempt and x.attempt.task: [call.keys for call in x.calls if not call.flags] for x in threads
    }
    assert billed == {"fix": [(2,)], None: [(1,)]}


def test_a_copy_of_a_copy_is_found_in_a_later_sync():
    """The second thread links the other two, which share no key."""
    with open_ledger(scratch=True) as ledger:
        for started, keys in enumerate([(1,), (2, 1), (2,)], 1):
            calls = [Call(0, Setup(), 100, keys=keys, seeks=keys)]
            with ledger.transaction():
                writer = Writer(ledger.database)
                writer.add(
                    started, pack(Thread(f"t{started}", "codex", "s", Depth.LOG, started, calls=calls))
                )
                writer.finish()
            assert ledger.count_calls() == 1
