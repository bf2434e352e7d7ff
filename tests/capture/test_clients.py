"""The real Claude Code and Codex, through `record`. Their own logs hold the same calls, and add none."""

import shutil

import pytest
from meter_helpers import calls, run
from standin import ToolUse

pytestmark = pytest.mark.integration


def record(client, *arguments, folder):
    if not shutil.which(client):
        pytest.skip(f"{client} is not on PATH")
    return run("-m", "turnmeter", "record", "--task", "greet", "--", client, *arguments, cwd=folder)[0]


def assert_counted_once(turnmeter, provider, logs):
    assert [served.status for served in provider.served] == [200, 200]
    assert len(calls()) == 2
    assert turnmeter.tokens() == turnmeter.tokens(logs) == provider.totals()
    assert turnmeter.json("report")["total"]["calls"] == 2
    total = turnmeter.json("tasks")["total"]
    assert (total["attempts"], total["successes"]) == (1, 1)
    assert total["cost_usd"] == pytest.approx(turnmeter.json("report")["total"]["cost_usd"])


def test_claude_code(provider, turnmeter, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    monkeypatch.setenv("ENABLE_TOOL_SEARCH", "true")
    (note := tmp_path / "note.txt").write_text("Hello from the note")
    provider.provider.model = lambda request: (
        request.results[0].text if request.results else ToolUse("Read", {"file_path": str(note)})
    )

    assert "Hello from the note" in record("claude", "-p", "Read the note", folder=tmp_path)
    assert any(tool.get("defer_loading") for tool in provider.served[0].body["tools"])
    assert_counted_once(turnmeter, provider, home / ".claude" / "projects")


@pytest.mark.parametrize(
    "upstream",
    [
        'openai_base_url = "{url}"',
        'model_provider = "own"\n'
        'model_providers.own = {{name = "own", base_url = "{url}", env_key = "CODEX_API_KEY"}}',
    ],
    ids=["built-in provider", "own provider"],
)
def test_codex(provider, turnmeter, home, tmp_path, monkeypatch, upstream):
    monkeypatch.setenv("CODEX_API_KEY", "dummy")
    offline = "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false"
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(f"{offline}\n{upstream.format(url=provider.url + '/v1')}")
    provider.provider.model = lambda request: "Hello there" if request.results else ToolUse("wait")

    assert "Hello there" in record("codex", "exec", "--skip-git-repo-check", "Greet me", folder=tmp_path)
    assert_counted_once(turnmeter, provider, home / ".codex" / "sessions")
