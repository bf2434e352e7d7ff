"""The ledger may be the only copy of its history: damage is reported, and never becomes a figure."""

import random
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from transcripts import claude_log, reply, usage

from turnmeter.cli import turnmeter as command
from turnmeter.store.ledger.schema import FORMAT_VERSION
from turnmeter.store.ledger.store import ledger_path

FIXTURE = Path(__file__).parents[1] / "fixtures" / "ledger-v1.sqlite"
PAGE_BYTES = 16384


@pytest.fixture
def ledger():
    ledger_path().parent.mkdir()
    return shutil.copyfile(FIXTURE, ledger_path())


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_stays_readable(turnmeter, ledger, home, version):
    """make_ledger.py works these figures out."""
    shutil.copyfile(FIXTURE.with_name(f"ledger-v{version}.sqlite"), ledger)
    rows = turnmeter.json("report", "--by", "agent")["rows"]
    assert {row["agent"]: (row["calls"], row["cost_usd"]) for row in rows} == {
        "claude-code": (5, 0.18),
        "codex": (1, 0.0022),
    }
    profile = turnmeter.json("profile", "--by", "target")
    assert profile["total"]["cost_usd"] == 0.1822
    assert "/f0.py" in {row["target"] for row in profile["rows"]}
    assert turnmeter.json("tasks")["total"]["successes"] == 1
    claude_log(home, "forgotten", [reply("forgotten", usage(999)), reply("new", usage(50))])
    assert turnmeter.tokens() == (1150, 24_000, 42_200, 310)


def test_a_flipped_bit_is_harmless_or_reported(ledger):
    def answers():
        for arguments in (["report", "--by", "session"], ["profile", "--by", "target"], ["tasks"]):
            yield CliRunner().invoke(command, [*arguments, "--json"], catch_exceptions=False)

    expected = [answer.stdout for answer in answers()]
    sound = ledger.read_bytes()
    chance, refusals = random.Random(1), 0
    in_use = [at for at, byte in enumerate(sound) if byte or at % PAGE_BYTES < 12]
    for at in chance.sample(in_use, 60):
        damaged = bytearray(sound)
        damaged[at] ^= 1 << chance.randrange(8)
        ledger.write_bytes(damaged)
        for answer, figures in zip(answers(), expected, strict=True):
            assert answer.stdout == figures or str(ledger) in answer.stderr, at
            refusals += answer.exit_code
        assert ledger.read_bytes() == damaged, at
    assert refusals


@pytest.mark.parametrize("page", range(1, FIXTURE.stat().st_size // PAGE_BYTES))
def test_nothing_is_written_among_damaged_pages(turnmeter, ledger, home, page):
    damaged = bytearray(ledger.read_bytes())
    damaged[page * PAGE_BYTES + 4] ^= 1  # the number of rows in the page
    ledger.write_bytes(damaged)
    claude_log(home, "new", [reply("new", usage(50))])
    assert "is damaged" in turnmeter("report", exit_code=1).stderr
    assert ledger.read_bytes() == damaged


def test_a_garbled_column_name(turnmeter, ledger):
    ledger.write_bytes(ledger.read_bytes().replace(b"retired INTEGER", b"r\xe5tired INTEGER"))
    assert "is damaged" in turnmeter("report", exit_code=1).stderr


def test_a_ledger_that_is_cut_short(turnmeter, ledger):
    ledger.write_bytes(half := ledger.read_bytes()[: 5 * PAGE_BYTES])
    assert "is damaged" in turnmeter("report", exit_code=1).stderr
    assert ledger.read_bytes() == half
