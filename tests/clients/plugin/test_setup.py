import json
import tomllib

import pytest


def files_in(home):
    """All but turnmeter's ledger, which any command may make."""
    paths = [path for path in home.rglob("*") if home / "turnmeter" not in (path, *path.parents)]
    paths += [*home.glob("turnmeter/plugin"), *home.glob("turnmeter/changes/*")]
    return {path: path.is_file() and path.read_bytes() for path in paths}


@pytest.fixture
def both(home):
    (home / ".claude").mkdir()
    (home / ".claude" / "settings.json").write_text('{"env": {"KEY": "SECRET"}}')
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text('tool_output_token_limit = 9000 # mine\nkey = "SECRET"\n')


def test_it_asks_first_and_names_what_it_keeps(turnmeter, home, both):
    before = files_in(home)
    shown = " ".join(turnmeter("plugin", "install", input="n\nn\n").stdout.split())
    assert "[claude-code]" in shown and "[codex]" in shown and "SECRET" not in shown
    assert "tool-results/set-aside" in shown and "30 days" in shown and "10% of sessions" in shown
    assert files_in(home) == before


def test_uninstall_leaves_no_trace(turnmeter, install, worker, home, both):
    (home / ".claude.json").write_text('{"pluginUsage": {"mine": {}}}')
    before = files_in(home)
    (home / ".claude.json").write_text('{"pluginUsage": {"mine": {}, "turnmeter@skills-dir": {}}}')
    install("shorten_results = 500")
    install("tool_output_limit = 3000", agent="codex")
    install("tool_output_limit = 2000", agent="codex")
    assert tomllib.loads((home / ".codex" / "config.toml").read_text())["tool_output_token_limit"] == 2000
    assert len(json.loads((home / ".codex" / "hooks.json").read_text())["hooks"]["UserPromptSubmit"]) == 1
    worker.start(transcript_path=str(home / ".claude" / "s1.jsonl"))
    assert "Shortened" in worker.shorten()
    assert "nothing to undo" in turnmeter("advise", "--undo", "--yes").stdout

    turnmeter("plugin", "uninstall", "--yes")
    assert files_in(home) == before
    assert "not installed" in turnmeter("plugin", "status").stdout


def test_installing_again_replaces_codexs_hook_and_limit(turnmeter, install, home, both, monkeypatch):
    before = files_in(home)
    install("tool_output_limit = 3000", agent="codex")
    monkeypatch.setattr("sys.executable", "/moved/python")
    install("", agent="codex")
    assert "9000 # mine" in (home / ".codex" / "config.toml").read_text()
    (hook,) = json.loads((home / ".codex" / "hooks.json").read_text())["hooks"]["UserPromptSubmit"]
    assert hook["hooks"][0]["command"].startswith("/moved/python")
    turnmeter("plugin", "uninstall", "--yes")
    assert files_in(home) == before


def test_one_agent_can_be_uninstalled_alone(turnmeter, home, both):
    turnmeter("plugin", "install", "--yes")
    turnmeter("plugin", "uninstall", "--yes", "--agent", "claude-code")
    assert [x["installed"] for x in turnmeter.json("plugin", "status")["agents"]] == [False, True]
    assert not (home / ".claude" / "skills").exists()


def test_another_folder_of_that_name_is_left_and_codex_goes_on(turnmeter, home, both):
    (home / ".claude" / "skills" / "turnmeter").mkdir(parents=True)
    assert "holds something else" in turnmeter("plugin", "install", "--yes", exit_code=1).stderr
    assert (home / ".codex" / "hooks.json").exists()


def test_what_it_cannot_do_is_named(turnmeter, install, home, both):
    (home / ".claude" / "settings.json").write_text('{"disableAllHooks": true, "autoCompactEnabled": false}')
    said = install('trim = true\nttl = "1h"').stderr
    assert all(x in said for x in ("--ttl", "disableAllHooks", "autoCompactEnabled"))
    (home / ".claude" / "skills" / "turnmeter" / "hooks" / "mod.js").write_text("")
    status = turnmeter.json("plugin", "status")["agents"][0]
    assert status["policy"] == {"trim": True} and len(status["problems"]) == 3


@pytest.mark.parametrize("share", ["10", "-0.1", "nan"])
def test_a_holdout_is_a_share(turnmeter, share):
    assert "write 10% or 0.1" in turnmeter("plugin", "install", "--holdout", share, exit_code=2).stderr
