import re
import shutil

import pytest
from transcripts import claude_log, growing

from turnmeter.store.ledger.store import ledger_path

PAGE_BYTES = 16384
CALLS = 30 * 8 + 200


@pytest.fixture
def sound(turnmeter, home):
    """A ledger whose tables have several pages, and whose longest rows span pages."""
    for number in range(30):
        claude_log(home, f"s{number}-", growing(8, growth=5, name=f"s{number}-"))
    claude_log(home, "long", growing(200, growth=5, name="long"))
    turnmeter("tasks", "mark", "fix-login", "--session", "long", "--success")
    return ledger_path().read_bytes()


def with_each_page_zeroed(sound):
    for start in range(0, len(sound), PAGE_BYTES):
        damaged = sound[:start] + bytes(PAGE_BYTES) + sound[start + PAGE_BYTES :]
        ledger_path().write_bytes(damaged)
        yield damaged


def calls(turnmeter):
    return turnmeter.json("report")["total"]["calls"]


def test_without_logs_every_call_is_saved_or_named_as_lost(turnmeter, home, sound):
    shutil.rmtree(home / ".claude")
    losses = []
    for _ in with_each_page_zeroed(sound):
        said = turnmeter("ledger", "repair", "--yes").stdout
        lost = re.search(r"Lost (\d+) calls:", said)
        losses.append(int(lost[1]) if lost else 0)
        assert calls(turnmeter) == CALLS - losses[-1], said
    assert losses[0] == 0  # the page that names the tables
    assert 0 < max(losses) < CALLS


def test_logs_make_up_for_what_is_lost(turnmeter, sound):
    expected = turnmeter.json("profile", "--by", "session")
    for _ in with_each_page_zeroed(sound):
        assert not re.search(r"Lost \d+ call", turnmeter("ledger", "repair", "--yes").stdout)
        assert turnmeter.json("profile", "--by", "session") == expected


def test_damage_is_refused_then_repaired_and_its_file_kept(turnmeter, home, sound):
    damaged = sound[: 2 * PAGE_BYTES] + bytes(PAGE_BYTES) + sound[3 * PAGE_BYTES :]
    ledger_path().write_bytes(damaged)
    claude_log(home, "long", growing(201, growth=5, name="long"))
    assert "turnmeter ledger repair" in turnmeter("report", exit_code=1).stderr
    turnmeter("ledger", "repair", input="n\n", exit_code=1)
    assert ledger_path().read_bytes() == damaged
    turnmeter("ledger", "repair", "--yes")
    assert calls(turnmeter) == CALLS + 1
    assert turnmeter.json("tasks")["total"]["successes"] == 1
    assert [path.read_bytes() for path in ledger_path().parent.glob("ledger.damaged-*")] == [damaged]
    assert "is sound" in turnmeter("ledger", "repair", "--yes").stdout


def test_an_emptied_file_is_not_started_afresh(turnmeter, sound):
    ledger_path().write_bytes(b"")
    assert "it was emptied" in turnmeter("report", exit_code=1).stderr
    assert ledger_path().read_bytes() == b""
    assert "are lost, unless their logs still exist" in turnmeter("ledger", "repair", "--yes").stdout
    assert calls(turnmeter) == CALLS
