"""The real Claude Code and Codex obey the settings that are written for them."""

import json
import shutil
import subprocess

import pytest
from standin import StandIn

from turnmeter.clients.editor import Setting, carry_out, open_settings, plan
from turnmeter.reports.advice.options import Traits, options_for

pytestmark = pytest.mark.integration


def apply(agent, change):
    options = options_for(agent, Traits(frozenset((300, 3600)), 10**6, (), False, ()))
    setting = next(option.setting for option in options if option.change == change)
    carry_out(plan(open_settings(agent), [Setting((setting[0],), setting[1])], change))


def run(client, *arguments, folder):
    if not shutil.which(client):
        pytest.skip(f"{client} is not on PATH")
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
    done = subprocess.run([client, *arguments], cwd=folder, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_claude_code_takes_the_lifetime_and_the_window(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "moved"))
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    apply("claude-code", "Set the main conversation's cache lifetime to 1h")
    apply("claude-code", "Compact at 150k tokens")
    with StandIn(lambda request: "Hello") as provider:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        run("claude", "-p", "Greet me", folder=tmp_path)
        assert '"ttl": "1h"' in json.dumps(provider.served[0].body)
        assert "183k tokens (from settings)" in run("claude", "-p", "/autocompact", folder=tmp_path)


def test_codex_knows_the_key(home, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_API_KEY", "dummy")
    with StandIn(lambda request: "Hello") as provider:
        (home / ".codex").mkdir()
        (home / ".codex" / "config.toml").write_text(
            f'openai_base_url = "{provider.url}/v1"\ncheck_for_update_on_startup = false\n'
            "[analytics]\nenabled = false\n[features]\nplugins = false\n"
        )
        apply("codex", "Compact at 150k tokens")
        assert "Hello" in run(
            "codex", "exec", "--strict-config", "--skip-git-repo-check", "Hi", folder=tmp_path
        )
