import csv
import io
import json
import subprocess
import sys

import pytest
from transcripts import claude_log, growing, reply, result, tool_use, usage

from turnmeter.ingest.demo import demo_logs
from turnmeter.query.dimensions import OF_CALLS

LISTINGS = [
    *(("report", "--by", group) for group in (*OF_CALLS, "call", "limit-window", "project,model")),
    ("profile", "--by", "kind,tool,target"),
    *((name,) for name in ("overview", "session", "cache", "advise")),
    ("whatif", "--sweep", "compact-at"),
]


@pytest.fixture(scope="module")
def demo():
    with demo_logs() as folder:
        yield folder


@pytest.mark.parametrize("command", LISTINGS, ids=" ".join)
def test_every_listing_fits_80_columns_and_has_json_and_csv(turnmeter, demo, command):
    drawn = turnmeter(*command, demo).stdout
    assert 40 < max(map(len, drawn.splitlines())) <= 80
    assert "\x1b" not in drawn
    assert json.loads(turnmeter(*command, demo, "--json").stdout)
    header, *rows = csv.reader(io.StringIO(turnmeter(*command, demo, "--csv").stdout))
    assert {len(row) for row in rows} == {len(header)}


@pytest.mark.parametrize("command", LISTINGS[-7:], ids=" ".join)
def test_every_listing_works_on_nothing(turnmeter, command):
    assert turnmeter(*command, exit_code=int(command == ("session",))).output.strip()


def test_with_no_logs_it_says_where_it_looked_and_offers_the_demo(turnmeter):
    assert ".claude/projects" in (drawn := turnmeter().stdout.replace("\\", "/"))
    assert "turnmeter demo" in drawn
    assert turnmeter("demo").output.lower().count("made") == 1


def test_days_follow_the_named_zone_through_daylight_saving(turnmeter, home):
    stamps = ("2026-03-08T04:59:00Z", "2026-03-08T05:00:00Z", "2026-03-09T03:59:00Z", "2026-03-09T04:00:00Z")
    claude_log(home, "s", [reply(stamp, usage(1), timestamp=stamp) for stamp in stamps])
    zone = "--timezone", "America/New_York"
    days = {row["day"]: row["calls"] for row in turnmeter.json("report", *zone)["rows"]}
    assert days == {"2026-03-07": 1, "2026-03-08": 2, "2026-03-09": 1}
    assert turnmeter.tokens(*zone, "--since", "20260308", "--until", "2026-03-08")[0] == 2


def test_the_figures_that_compare_a_busy_week_with_a_quiet_one(turnmeter, home):
    claude_log(home, "s", growing(2, prefix=100_000, growth=100_000))
    (week,) = turnmeter.json("report", "--by", "week")["rows"]
    assert week["week"] == "2026-07-13"
    assert week["weighted_input_per_call"] == (200_000 * 1.25 + 100_000 * 0.1) / 2
    assert (week["peak_context"], week["peak_window_share"]) == (200_000, 0.2)
    assert (week["cache_hit_rate"], week["cost_per_prompt_usd"]) == (1 / 3, 1.305)


def test_a_call_with_no_time_is_grouped_under_unknown(turnmeter, home):
    claude_log(home, "s", [reply("a", usage(1000), timestamp=None)])
    report = turnmeter.json("report")
    assert (report["rows"][0]["day"], report["total"]["cost_usd"]) == ("unknown", 0.005)
    assert "today's rates" in " ".join(report["notes"])


def test_names_from_logs_stay_text(turnmeter, home):
    read = tool_use("t", "=cmd()\x1b[2J", file_path="/\x1b]0;title\x07")
    claude_log(home, "s", [reply("a", usage(900), 0, read), result("t", "x" * 400), reply("b", usage(1100))])
    assert "\x1b" not in turnmeter("profile", "--by", "tool,target").stdout
    assert "\n'=cmd()?[2J," in turnmeter("profile", "--by", "tool", "--csv").stdout


@pytest.mark.parametrize(
    "arguments",
    [("--by", "colour"), ("--since", "07/08/2026"), ("--timezone", "Mars/Olympus"), ("--json", "--csv")],
)
def test_wrong_usage_exits_with_2(turnmeter, arguments):
    assert "Error" in turnmeter("report", *arguments, exit_code=2).stderr


def test_an_unknown_file_is_named_with_the_formats(turnmeter, tmp_path):
    (tmp_path / "notes.txt").write_text("Remember the milk.")
    message = turnmeter("report", tmp_path / "notes.txt", exit_code=1).stderr
    assert all(word in message for word in ("notes.txt", "Claude Code", "OpenTelemetry"))


def test_session_takes_the_latest_or_the_one_named(turnmeter, home):
    claude_log(home, "older", growing(3, name="o"))
    claude_log(home, "newer", growing(2, gap=600, name="n"))
    latest = turnmeter.json("session")
    assert [(call["context"], call["gap_seconds"]) for call in latest["threads"][0]["calls"]] == [
        (20_000, None),
        (22_000, 600),
    ]
    assert turnmeter.json("session", "old")["session"] == "older"


def test_a_warm_report_imports_nothing_heavy(turnmeter, home):
    claude_log(home, "s", growing(2))
    turnmeter("report")
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "turnmeter", "report"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "sqlite3" in imported
    assert not imported & {
        "genai_prices",
        "numpy",
        "PIL",
        "pyarrow",
        "multiprocessing",
        "turnmeter.ingest.log",
    }
