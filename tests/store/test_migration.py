"""What the first release stored opens whole, and without its secrets. make_secrets.py gives the figures."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from turnmeter.store.ledger.store import ledger_path

FIXTURE = Path(__file__).parents[1] / "fixtures" / "secrets-v1"
TOKENS = (66_000 + 11_000, 0, 0, 310)
RECORDED = (11_000, 0, 0, 200)
HARMLESS = {"/code/shop/cart.py", "git", "db", "files.example.com"}


def files_with_secrets(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in paths if b"hunter2" in path.read_bytes().lower()]


def targets(turnmeter, *paths):
    return {row["target"] for row in turnmeter.json("profile", *paths, "--by", "target")["rows"]}


@pytest.fixture
def store():
    store = shutil.copytree(FIXTURE, ledger_path().parent, ignore=shutil.ignore_patterns("pushed"))
    (store / "statusline").mkdir()
    (store / "statusline" / "state").write_text("hunter2")
    assert len(files_with_secrets(store)) == 3
    return store


def test_a_ledger_and_its_recordings(turnmeter, store):
    assert turnmeter.tokens() == TOKENS
    assert files_with_secrets(store) == []
    assert targets(turnmeter) >= HARMLESS
    query = "SELECT task, count(*) AS calls FROM calls JOIN threads USING (thread) GROUP BY 1"
    tasks = {row["task"]: row["calls"] for row in turnmeter.json("ledger", "sql", query)["rows"]}
    assert tasks == {"fix-login": 11, "refund": 10, "search": 10}
    assert turnmeter.tokens(store / "recordings") == RECORDED


def test_a_recording_that_no_ledger_has_read(turnmeter, store):
    ledger_path().unlink()
    shutil.rmtree(store / "statusline")
    assert turnmeter.tokens() == RECORDED
    assert files_with_secrets(store) == []
    assert targets(turnmeter) >= HARMLESS


@pytest.mark.parametrize(("name", "tokens"), [("pushed", TOKENS), ("recordings", RECORDED)])
def test_files_elsewhere_are_scrubbed_as_they_are_read(turnmeter, tmp_path, name, tokens):
    place = shutil.copytree(FIXTURE / name, tmp_path / name)
    assert turnmeter.tokens(place) == tokens
    assert targets(turnmeter, place) >= HARMLESS
    turnmeter("view", place, "-o", page := tmp_path / "page.html")
    blocks = turnmeter("ledger", "sql", "SELECT * FROM blocks", place, "--csv").stdout
    models = turnmeter("report", place, "--by", "model", "--csv").stdout
    assert "cart.py" in blocks
    assert "hunter2" not in (blocks + models + page.read_text()).lower()
    assert sys.platform == "win32" or page.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("moment", ["pack", "scrub_recording"])
def test_a_migration_that_is_killed_goes_on(turnmeter, store, moment):
    dying = f"""
import os
from turnmeter.cli import main
from turnmeter.store.ledger import migration
migration.{moment} = lambda *_: os._exit(9)
main()
"""
    assert subprocess.run([sys.executable, "-c", dying, "report"], check=False).returncode == 9
    assert turnmeter.tokens() == TOKENS
    assert files_with_secrets(store) == []


def test_several_commands_migrate_at_once(store):
    command = [sys.executable, "-m", "turnmeter", "report", "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert [json.loads(run.communicate()[0])["total"]["calls"] for run in runs] == [31] * 3
    assert files_with_secrets(store) == []


def test_a_new_log_leaves_no_secret(turnmeter, home):
    runpy.run_path(str(Path(__file__).with_name("make_secrets.py")))["write_log"](home)
    assert turnmeter.tokens()[0] == 66_000
    assert targets(turnmeter) >= HARMLESS
    assert files_with_secrets(ledger_path().parent) == []


def test_an_old_ledger_is_imported_without_its_secrets_and_left_as_it_is(turnmeter, tmp_path):
    other = shutil.copy(FIXTURE / "ledger.sqlite", tmp_path / "laptop.sqlite")
    assert "added 31 calls" in turnmeter("ledger", "import", other).stdout
    assert turnmeter.tokens() == TOKENS
    assert files_with_secrets(ledger_path().parent) == []
    assert other.read_bytes() == (FIXTURE / "ledger.sqlite").read_bytes()


def test_an_old_ledger_is_repaired_without_its_secrets(turnmeter, store):
    ledger_path().write_bytes(bytes(16384) + ledger_path().read_bytes()[16384:])
    turnmeter("ledger", "repair", "--yes")
    assert turnmeter.tokens() == TOKENS
    assert [name[:14] for name in files_with_secrets(store)] == ["ledger.damaged"]


def test_an_older_copy_of_a_recording_put_back(turnmeter, store):
    (recording,) = (store / "recordings").iterdir()
    lines = recording.read_bytes().splitlines(keepends=True)
    for length in (len(lines), 10, 11):
        recording.write_bytes(b"".join(lines[:length]))
        assert turnmeter.json("report", "--agent", "api")["total"]["calls"] == 20
        assert turnmeter.tokens() == TOKENS
        assert files_with_secrets(store) == []
