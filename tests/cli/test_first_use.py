"""What a new user meets: completion, slips of the hand, narrow terminals and small numbers."""

import base64
import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete
from PIL import Image
from transcripts import claude_log, growing, reply, usage, user

from turnmeter.cli import LEDGER_COMMANDS
from turnmeter.cli import turnmeter as root
from turnmeter.ingest.demo import demo_logs
from turnmeter.render.terminal import text
from turnmeter.render.terminal.profile import share_table
from turnmeter.render.terminal.table import Column, session_column, table

ANALYSES = ["overview", "report", "cache", "advise", "whatif"]


@pytest.fixture(scope="module")
def demo():
    with demo_logs() as folder:
        yield folder


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("re", ["report", "record"]),
        ("ledger s", ["sources", "sql"]),
        ("report --by we", ["week"]),
        ("whatif --sweep comp", ["compact-at"]),
        ("whatif --cache p", ["prefix"]),
        ("--demo --ag", ["--agent"]),
    ],
)
def test_the_shell_completes(typed, offered):
    *words, start = typed.split()
    assert [
        x.value for x in ShellComplete(root, {}, "turnmeter", "").get_completions(words, start)
    ] == offered


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("reprot", "report"), ("export", "ledger export"), ("help", "--help"), ("ledger exprot", "export")],
)
def test_a_near_miss_names_the_command(turnmeter, typed, meant):
    assert f"Did you mean '{meant}'?" in turnmeter(*typed.split(), exit_code=2).stderr


def test_a_bare_folder_name_is_a_path_unless_it_is_a_command(turnmeter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    claude_log(tmp_path / "runs", "s", growing(2))
    (tmp_path / "report").mkdir()
    assert "turnmeter advise runs" in turnmeter("runs").stdout
    assert "No calls" in turnmeter("report").stdout


@pytest.mark.parametrize("command", ANALYSES)
def test_a_filter_that_matches_nothing_gets_no_verdict(turnmeter, home, command):
    claude_log(home, "s", growing(2))
    said = " ".join(turnmeter(command, "--agent", "claude").stdout.split())
    assert said == "No calls pass the filters. `turnmeter report --by agent` shows what there is."


@pytest.mark.parametrize(
    "command",
    [
        "overview",
        "session",
        "estimate --steps 1 --prefix 1k --model claude-opus-5",
        "ledger forget --session s --yes",
    ],
)
def test_one_of_a_thing_is_singular(turnmeter, home, command):
    claude_log(home, "s", [reply("a", usage(1000))])
    drawn = turnmeter(*command.split()).stdout
    assert "1 call" in drawn
    assert not re.search(r"\b1 (call|session)s", drawn)


@pytest.mark.parametrize(
    "command",
    [
        *ANALYSES,
        "profile --by tool,target",
        "session",
        "tasks",
        "screens",
        "compare --by model",
        "whatif --compact-at 200k --sweep ttl",
    ],
)
def test_drawings_fit_60_columns(turnmeter, demo, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "60")
    assert [x for x in turnmeter(*command.split(), demo).stdout.splitlines() if len(x) > 60] == []


def test_a_shortened_path_keeps_its_place_in_the_tree():
    assert text.shorten("  /src/shop/cart.py", 10) == "  …cart.py"


def test_ids_stand_under_the_start_of_their_title():
    drawn = table([session_column(), Column("n", "n", str)], [{"session": "0123456789", "n": 1}])
    assert plain_lines(drawn) == ["session   n", "01234567  1"]


def test_the_rest_has_no_bar_to_dwarf_the_others():
    sums = dict.fromkeys(("entry_usd", "carry_usd", "rebuild_usd", "tokens", "unpriced_tokens"), 0)
    rows = [{"tool": name, "cost_usd": 1, "share": 0.2, **sums} for name in "abcde"]
    assert [line.count("█") for line in plain_lines(share_table(rows, ("tool",), 1))] == [0, 10, 0]


def plain_lines(drawn):
    return re.sub("\x1b.*?m", "", drawn).splitlines()


def test_a_share_is_typed_the_same_way_everywhere(turnmeter):
    sketch = "estimate --steps 2 --prefix 1m --input-price 1 --cache prefix --read-factor 50%"
    assert turnmeter.json(*sketch.split())["cost"] == 1.25 + 0.5


def test_the_guide_shows_the_demo_as_it_is(turnmeter):
    """Prices move with the date, so only what stands before them."""
    guide = (Path(__file__).parents[2] / "docs/guides/choose-a-configuration.md").read_text("utf-8")

    def counts(page):
        return re.findall(r"(?m)^(claude-\S+) +(\d+) +(\d+) +(\d+%) +\d+% +([\d.]+)", page)

    assert counts(guide) == counts(turnmeter("tasks", "--demo").stdout) != []


def test_windows_passes_a_recorded_program_its_words_as_typed(tmp_path):
    as_on_windows = (
        "import click.core, os, types; from turnmeter.cli import main;"
        "click.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'}); main()"
    )
    program = sys.executable, "-c", "import sys; print(*sys.argv[1:])", "$HOME", "~"
    run = subprocess.run(
        [sys.executable, "-c", as_on_windows, "record", "--", *program],
        capture_output=True,
        text=True,
    )
    assert run.stdout == "$HOME ~\n"


def test_every_help_fits_80_columns(turnmeter):
    names = [*root.list_commands(None), *(f"ledger {name}" for name in LEDGER_COMMANDS), "tasks mark", ""]
    helps = (turnmeter(*name.split(), "--help").stdout for name in names)
    assert [line for page in helps for line in page.splitlines() if len(line) > 80] == []


def test_the_last_session_is_the_one_with_the_latest_call(turnmeter, home):
    for session, times in {"aaa": (60, 840), "bbb": (300,)}.items():
        claude_log(home, session, [reply(f"{session}{at}", usage(at), at) for at in times])
    turnmeter("tasks", "mark", "fix", "--session", "last", "--success")
    assert turnmeter.json("tasks")["total"]["steps"] == 2


@pytest.mark.parametrize(
    "arguments",
    [
        ["estimate", "--steps", "3", "--prefix", "", "--growth", "1k", "--output", "9", "--model", "gpt-5.4"],
        ["ledger", "sources", "--demo", "."],
    ],
)
def test_an_empty_value_or_a_path_beside_the_demo_is_wrong_usage(turnmeter, arguments):
    assert "Error:" in turnmeter(*arguments, exit_code=2).stderr


@pytest.fixture
def aliased(home):
    (home / "turnmeter").mkdir()
    (home / "turnmeter" / "settings.toml").write_text('[aliases]\nours = "gpt-5.4"\n')


def test_an_alias_has_its_models_levels_of_detail(turnmeter, aliased):
    sketch = [
        "estimate",
        "--steps",
        "3",
        "--prefix",
        "1k",
        "--growth",
        "1k",
        "--output",
        "9",
        "--detail",
        "low",
    ]
    ours, listed = (turnmeter.json(*sketch, "--model", model)["cost"] for model in ("ours", "gpt-5.4"))
    assert ours == listed


def test_an_alias_has_its_models_cost_of_kept_images(turnmeter, aliased, tmp_path):
    Image.new("L", (800, 600)).save(png := io.BytesIO(), "PNG")
    image = {"type": "image", "source": {"data": base64.b64encode(png.getvalue()).decode()}}
    costs = []
    for model in "ours", "gpt-5.4":
        lines = [
            x
            for n in range(1, 40)
            for x in (user([image], n), reply(f"r{n}", usage(600 * n), n, model=model))
        ]
        blowups = turnmeter.json("cache", claude_log(tmp_path, model, lines))["blowups"]
        costs += [x["cost_usd"] for x in blowups if x["pattern"] == "images_kept"]
    assert costs[0] == costs[1] > 0
