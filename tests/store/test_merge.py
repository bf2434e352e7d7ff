"""`ledger import` of another ledger."""

import shutil

import pytest
from transcripts import claude_log, growing, reply, usage

from turnmeter.store.ledger.store import ledger_path


@pytest.fixture
def move_away(home, tmp_path):
    """Makes the ledger so far another machine's, and returns its file."""

    def move():
        shutil.rmtree(home / ".claude", ignore_errors=True)
        return shutil.move(ledger_path().parent, tmp_path / "laptop") / "ledger.sqlite"

    return move


def calls(names):
    return [reply(name, usage(100), ord(name)) for name in names]


def test_each_call_counts_once_with_marks_and_forgets(turnmeter, home, move_away):
    for session, names in {"both": "abc", "theirs": "d", "secret": "e", "ours-forgot": "f"}.items():
        claude_log(home, session, calls(names))
    turnmeter("tasks", "mark", "their-task", "--session", "theirs", "--success")
    turnmeter("tasks", "mark", "their-name", "--session", "both")
    turnmeter("ledger", "forget", "--session", "secret", "--yes")
    other = move_away()
    for session, names in {"both": "ab", "ours": "g", "secret": "e", "ours-forgot": "f"}.items():
        claude_log(home, session, calls(names))
    turnmeter("tasks", "mark", "our-name", "--session", "both")
    turnmeter("ledger", "forget", "--session", "ours-forgot", "--yes")
    before = other.read_bytes()
    result = turnmeter("ledger", "import", other)
    assert "added 2 calls" in result.stdout
    assert "Forgot 1 call" in result.stdout
    assert "added 0 calls" in turnmeter("ledger", "import", other).stdout
    sessions = {row["session"]: row["calls"] for row in turnmeter.json("report", "--by", "session")["rows"]}
    assert sessions == {"both": 3, "theirs": 1, "ours": 1}
    query = "SELECT task, count(*) AS calls FROM calls JOIN threads USING (thread) GROUP BY 1"
    tasks = {row["task"]: row["calls"] for row in turnmeter.json("ledger", "sql", query)["rows"]}
    assert (tasks["their-task"], tasks["our-name"]) == (1, 3)
    assert other.read_bytes() == before


def test_another_machines_file_at_the_same_path_survives_a_sync(turnmeter, home, move_away):
    claude_log(home, "s", calls("abc"))
    turnmeter("report")
    other = move_away()
    turnmeter("ledger", "import", other)
    for names, total in (("x", 400), ("xyz", 600)):
        claude_log(home, "s", calls(names))
        assert turnmeter.tokens()[0] == total


def test_a_sheet_and_its_longer_copy_in_two_ledgers(turnmeter, tmp_path, move_away):
    rows = ["date,model,input,output", *(f"2026-07-0{day},gpt-5.4,100,10" for day in range(1, 6))]
    (tmp_path / "july.csv").write_text("\n".join(rows[:-1]))
    (tmp_path / "final.csv").write_text("\n".join(rows))
    turnmeter("ledger", "import", tmp_path / "july.csv")
    other = move_away()
    turnmeter("ledger", "import", tmp_path / "final.csv", other)
    assert turnmeter.tokens()[0] == 500


def test_a_ledger_imported_into_itself(turnmeter, home):
    claude_log(home, "s", growing(3))
    before = turnmeter.json("profile")
    assert "added 0 calls" in turnmeter("ledger", "import", ledger_path()).stdout
    assert turnmeter.json("profile") == before


def test_a_damaged_ledger_adds_nothing(turnmeter, home, move_away):
    claude_log(home, "s", growing(3))
    turnmeter("report")
    other = move_away()
    other.write_bytes(other.read_bytes().replace(b"/f0.py", b"/f9.py"))
    assert f"{other} cannot be read" in turnmeter("ledger", "import", other, exit_code=1).stderr
    assert turnmeter.tokens()[0] == 0
