"""A fault costs no more than itself, and is reported."""

import bz2
import gzip
import lzma
import os
import random
import sys

import pytest
import zstandard
from agent_helpers import write
from transcripts import claude_log, codex_log, counts, reply, token_count, tool_use, usage, user

from turnmeter.ingest import discovery, log, unpacking
from turnmeter.settings import private_folder

COMPRESSORS = [gzip.compress, zstandard.compress, lzma.compress, lambda data: bz2.compress(data, 1)]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such files")


@pytest.fixture
def path(home):
    return claude_log(home, "s", [reply(name, usage(100)) for name in "abc"])


@pytest.mark.parametrize("compress", COMPRESSORS, ids=["gzip", "zstd", "xz", "bzip2"])
def test_an_archive_that_is_cut_short_gives_what_it_still_holds(turnmeter, home, compress):
    noise = random.Random(1).randbytes
    replies = [reply(str(n), usage(1), block={"type": "text", "text": noise(2500).hex()}) for n in range(100)]
    path = claude_log(home, "s", replies)
    packed = compress(path.read_bytes())
    path.write_bytes(packed[: len(packed) * 3 // 4])
    assert turnmeter("report", path).stderr.count("cut short") == 1
    assert 40 < turnmeter.tokens(path)[0] < 80


@pytest.mark.parametrize("compress", COMPRESSORS, ids=["gzip", "zstd", "xz", "bzip2"])
def test_joined_archives_are_read_to_the_end(turnmeter, path, compress):
    path.write_bytes(b"".join(map(compress, path.read_bytes().splitlines(keepends=True))))
    assert turnmeter.tokens(path)[0] == 300


def test_an_archive_that_expands_enormously_is_refused(turnmeter, path, monkeypatch):
    monkeypatch.setattr(unpacking, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    path.with_name("bomb.jsonl").write_bytes(zstandard.compress(b" " * (20 << 20)))
    assert "bomb.jsonl: it expands" in turnmeter("report").stderr
    assert turnmeter.tokens()[0] == 300


def test_a_flood_of_junk_ends_the_file(turnmeter, path, monkeypatch):
    monkeypatch.setattr(log, "CHUNK_BYTES", 50_000)
    path.write_bytes(path.read_bytes() + b"x\n" * 5_000_000)
    assert "the rest is not read" in turnmeter("report").stderr
    assert turnmeter.tokens()[0] == 300


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
def test_a_log_that_an_editor_saved(turnmeter, path, encoding):
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert turnmeter.tokens(path)[0] == 300


@pytest.mark.parametrize("text", [rb"\ud83d", rb"\ude00 \\ud83d \ud83d\ude00", b"caf\xe9"])
def test_broken_text_does_not_cost_its_call(turnmeter, home, text):
    path = claude_log(home, "s", [user("@"), reply("a", usage(100), 0, tool_use("@", "Read", file_path="@"))])
    path.write_bytes(path.read_bytes().replace(b"@", text))
    assert not turnmeter("profile").stderr
    assert turnmeter.tokens()[0] == 100


@pytest.mark.parametrize(
    "time", ["0001-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "1969-07-20T20:17:00Z"]
)
def test_a_call_with_an_absurd_date_is_counted_without_one(turnmeter, home, time):
    claude_log(home, "s", [reply("a", usage(100), timestamp=time), reply("b", usage(7))])
    assert "s.jsonl: a call's time is out of range" in turnmeter("profile").stderr
    rows = turnmeter.json("report", "--by", "day", "--timezone", "America/Lima")["rows"]
    assert {row["day"]: row["input"] for row in rows} == {"unknown": 100, "2026-07-14": 7}


@pytest.mark.parametrize("window", [{"resets_at": 1e15}, {"window_minutes": 10**30}, {"resets_at": -1e15}])
def test_an_absurd_quota_costs_its_line_at_most(turnmeter, home, window):
    limits = {"primary": {"used_percent": 5, "window_minutes": 300} | window}
    first = counts(1000, 0, 10)
    codex_log(home, "t", [token_count(5, first, first), token_count(9, first, first, rate_limits=limits)])
    assert turnmeter.json("report", "--by", "limit-window")["total"]["input"] == 1000


@pytest.mark.parametrize(
    "line",
    [
        user("Hi.", timestamp="0001-01-01T00:00:00"),
        {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"preTokens": 10**30}},
        {"type": "api-request-shape", "shape": {"tools": [None, {"name": 5}]}},
    ],
)
def test_an_absurd_line_does_not_cost_its_file(turnmeter, home, line):
    claude_log(home, "s", [line, reply("a", usage(100))])
    assert turnmeter.tokens()[0] == 100


def test_a_named_log_whose_first_line_is_cut(turnmeter, path):
    path.write_bytes(path.read_bytes()[30:])
    assert turnmeter.tokens(path)[0] == 200


def test_a_bill_beyond_64_bits(turnmeter, home):
    claude_log(home, "s", [reply("a", usage(100, output=10**12))])
    turnmeter("view", "-o", home / "page.html")
    assert turnmeter.json("profile")["total"]["cost_usd"] == pytest.approx(25e6)


def test_impossible_counts_are_unknown(turnmeter, tmp_path):
    head = {"turnmeter": "recording", "format": 1, "id": "r", "agent": "api"}
    sent = [{"turnmeter": "sent", "number": n, "call": [1.78e9, ["gpt-5.4"], n]} for n in (-5, 10**30, 7)]
    path = write(tmp_path / "r.jsonl", [head, *sent])
    notices = turnmeter("profile", path).stderr
    assert "r.jsonl: a call's counts are impossible" in notices
    assert "r.jsonl:3: it holds a number out of range" in notices
    assert turnmeter.tokens(path)[0] == 7


@linux_only
def test_link_loops_and_pipes_neither_hang_nor_double(turnmeter, path):
    path.with_name("up").symlink_to(path.parents[1])
    path.with_name("self.jsonl").symlink_to("self.jsonl")
    path.with_name("alias.jsonl").symlink_to(path)
    os.mkfifo(path.with_name("pipe.jsonl"))
    assert "self.jsonl" in turnmeter("report").stderr
    assert turnmeter.tokens()[0] == turnmeter.tokens(path.parent)[0] == 300
    assert "not a file" in turnmeter("report", path.with_name("pipe.jsonl"), exit_code=1).stderr


@linux_only
def test_names_that_are_not_unicode(turnmeter, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    write(tmp_path / name / f"{name}.jsonl", [reply("a", usage(100), isSidechain=False), 5])
    turnmeter("ledger", "import", tmp_path)
    assert [row["input"] for row in turnmeter.json("report", "--by", "session")["rows"]] == [100]
    assert turnmeter.json("ledger", "sources")["problems"][0]["line"] == 2


def test_a_drive_that_numbers_every_folder_zero(turnmeter, path, monkeypatch):
    class Unnumbered:
        st_ino = 0

        def __init__(self, *arguments, stat=os.stat, **options):
            self.facts = stat(*arguments, **options)

        def __getattr__(self, name):
            return getattr(self.facts, name)

    monkeypatch.setattr(os, "stat", Unnumbered)
    assert [found.path for found in discovery.Search().usual_places()] == [str(path)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('timezone =\u00a0"UTC"', "non-breaking space"),
        ("timezone = “UTC”", "curly quotes"),
        ('```toml\ntimezone = "UTC"\n```', "``` lines"),
        (r'logs = ["C:\Users\me\runs"]', "single quotes"),
    ],
)
def test_pasted_settings_are_refused_with_the_cause(turnmeter, text, cause):
    (private_folder() / "settings.toml").write_text(text, "utf-8")
    assert cause in turnmeter("report", exit_code=1).stderr


def test_a_comma_in_an_agents_folder(turnmeter, tmp_path, monkeypatch):
    claude_log(tmp_path / "Doe, J", "s", [reply("a", usage(100))])
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "Doe, J" / ".claude"))
    assert turnmeter.tokens()[0] == 100
