import shutil
from pathlib import Path

import pytest
from transcripts import claude_log, growing, reply, usage

from turnmeter.store.ledger.store import ledger_path

RECORDINGS = Path(__file__).parents[1] / "fixtures" / "secrets-v1" / "recordings"
PROJECTS = {"/shop/api": 1, "/bank/api": 20, "/old/shop/api": 300}


def stored_bytes():
    return b"".join(path.read_bytes() for path in ledger_path().parent.rglob("*") if path.is_file())


@pytest.fixture
def projects(home):
    for project, tokens in PROJECTS.items():
        claude_log(home, f"s{tokens}", [reply(f"r{tokens}", usage(tokens))], project=project)


@pytest.mark.usefixtures("projects")
def test_a_name_that_fits_several_is_refused_even_with_yes(turnmeter):
    refusal = turnmeter("ledger", "forget", "--project", "api", "--yes", exit_code=1).stderr
    assert all(f"  {project}\n" in refusal for project in PROJECTS)
    assert "3 sessions" in turnmeter("ledger", "forget", "--session", "s", "--yes", exit_code=1).stderr
    assert turnmeter.tokens()[0] == 321


@pytest.mark.usefixtures("projects")
@pytest.mark.parametrize(("name", "left"), [("/shop/api", 320), ("bank/api", 301), ("*/shop/api", 20)])
def test_a_full_name_means_only_itself_and_a_pattern_all_that_fit(turnmeter, name, left):
    turnmeter("ledger", "forget", "--project", name, "--yes")
    assert turnmeter.tokens()[0] == left


@pytest.mark.usefixtures("projects")
def test_forgets_are_taken_back_one_by_one(turnmeter):
    for session in ("s20", "s300"):
        turnmeter("ledger", "forget", "--session", session, "--yes")
    for tokens in (301, 321):
        assert "Brought back 1 call" in turnmeter("ledger", "forget", "--undo").stdout
        assert turnmeter.tokens()[0] == tokens
    assert "nothing is forgotten" in turnmeter("ledger", "forget", "--undo", exit_code=1).stderr


def test_a_period_taken_back_is_explained_as_before(turnmeter, home):
    claude_log(home, "s", growing(4, gap=86_400))
    before = turnmeter.json("profile", "--by", "target")
    turnmeter("ledger", "forget", "--until", "2026-07-15", "--yes")
    turnmeter("ledger", "forget", "--undo")
    assert turnmeter.json("profile", "--by", "target") == before


def test_it_reaches_recordings_and_caches(turnmeter):
    recordings = shutil.copytree(RECORDINGS, ledger_path().parent / "recordings")
    kept = turnmeter.json("profile", "--task", "search", "--by", "target")["rows"]
    result = turnmeter("ledger", "forget", "--task", "refund", input="y\n")
    assert "cannot be brought back" in result.stderr
    assert b"refund" not in stored_bytes()
    for paths in ([], [recordings]):
        assert turnmeter.json("profile", *paths, "--by", "target")["rows"] == kept
    turnmeter("ledger", "forget", "--agent", "api", "--yes")
    assert list(recordings.iterdir()) == []
    assert b"cart.py" not in stored_bytes()
