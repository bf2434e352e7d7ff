"""Logs are found wherever each agent's own source puts them."""

import bz2
import gzip
import json
import lzma

import pytest
import zstandard
from agent_helpers import write

from turnmeter.ingest.discovery import Search

CLINE = "User/globalStorage/saoudrizwan.claude-dev/tasks/1/ui_messages.json"
ROO = "User/globalStorage/rooveterinaryinc.roo-cline/tasks/1/ui_messages.json"
XCODE = "Library/Developer/Xcode/CodingAssistant"
UUID = "0a1b2c3d-0000-4000-8000-000000000001"


def found_in(home):
    return {found.path.removeprefix(f"{home}/"): found.source.module for found in Search().usual_places()}


@pytest.fixture(autouse=True)
def on_linux(monkeypatch):
    monkeypatch.setattr("sys.platform", "linux")


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("claude_code", ".config/Claude-3p/local-agent-mode-sessions/a/.claude/projects/p/s.jsonl"),
        ("claude_code", f"{XCODE}/ClaudeAgentConfig/projects/p/s.jsonl"),
        ("codex", f"{XCODE}/codex/sessions/2026/rollout.jsonl"),
        ("gemini_cli", ".cache/.gemini/tmp/p/chats/session.jsonl"),
        ("copilot", f".copilot/session-state/{UUID}.jsonl"),
        ("copilot", ".copilot/session-store.db"),
        ("cline", ".cline/data/sessions/s/s.messages.json"),
        ("cline", ".cline/data/tasks/1/ui_messages.json"),
        ("cline", f".config/Code - Insiders/{CLINE}"),
        ("cline", f".config/Cursor/{ROO}"),
        ("cline", f".config/An Unheard-of [Fork]/{CLINE}"),
        ("cline", f".vscode-server/data/{CLINE}"),
        ("cline", f".vscode-server-insiders/data/{ROO}"),
        ("cline", f".windsurf-server/data/{CLINE}"),
        ("cline", f".vscode-remote/data/{CLINE}"),
        ("cline", f".local/share/code-server/{CLINE}"),
        ("cline", f".var/app/com.vscodium.codium/config/VSCodium/{CLINE}"),
        (
            "cline",
            ".config/Code/User/globalStorage/rooveterinaryinc.roo-code-nightly/tasks/1/ui_messages.json",
        ),
        ("cline", ".vscode-mock/global-storage/tasks/1/ui_messages.json"),
    ],
)
def test_a_usual_place(home, source, path):
    write(home / path, [{}])
    assert found_in(home) == {path: source}


@pytest.mark.parametrize(
    ("source", "variable", "path"),
    [
        ("claude_code", "CLAUDE_CONFIG_DIR", "projects/p/s.jsonl"),
        ("claude_code", "XDG_CONFIG_HOME", "claude/projects/p/s.jsonl"),
        ("codex", "CODEX_HOME", "archived_sessions/rollout.jsonl"),
        ("gemini_cli", "GEMINI_CLI_HOME", ".gemini/tmp/p/chats/session.json"),
        ("opencode", "XDG_DATA_HOME", "opencode/opencode-nightly.db"),
        ("pi", "PI_CODING_AGENT_DIR", "sessions/p/s.jsonl"),
        ("pi", "PI_CODING_AGENT_SESSION_DIR", "s.jsonl"),
        ("copilot", "COPILOT_HOME", "session-store.db"),
        ("copilot", "XDG_STATE_HOME", ".copilot/session-state/s/events.jsonl"),
        ("cline", "CLINE_SESSION_DATA_DIR", "s/s.messages.json"),
        ("cline", "CLINE_DATA_DIR", "sessions/s/s.messages.json"),
        ("cline", "CLINE_DIR", "data/sessions/s/s.messages.json"),
        ("cline", "VSCODE_PORTABLE", f"user-data/{CLINE}"),
        ("cline", "VSCODE_APPDATA", f"Code/{CLINE}"),
        ("cline", "VSCODE_AGENT_FOLDER", f"data/{CLINE}"),
    ],
)
def test_a_variable_moves_it(home, monkeypatch, source, variable, path):
    monkeypatch.setenv(variable, str(home / "moved"))
    write(home / "moved" / path, [{}])
    assert found_in(home) == {f"moved/{path}": source}


@pytest.mark.parametrize(("name", "path"), [("work.db", ".local/share/opencode/work.db"), ("{home}/x", "x")])
def test_opencodes_database_may_have_any_name(home, monkeypatch, name, path):
    monkeypatch.setenv("OPENCODE_DB", name.format(home=home))
    write(home / path, {})
    assert found_in(home) == {path: "opencode"}


def test_folders_named_in_an_agents_settings(home):
    write(home / ".pi/agent/settings.json", {"sessionDir": "~/pi-logs"})
    (home / ".config/Code/User").mkdir(parents=True)
    (home / ".config/Code/User/settings.json").write_text(
        '{\n  // "roo-cline.customStoragePath": "~/old",\n'
        f'  "roo-cline.customStoragePath": {json.dumps(str(home / "roo"))},\n}}'
    )
    for path in ("pi-logs/s.jsonl", "roo/tasks/1/ui_messages.json", "old/tasks/1/ui_messages.json"):
        write(home / path, [{}])
    assert found_in(home) == {"pi-logs/s.jsonl": "pi", "roo/tasks/1/ui_messages.json": "cline"}


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".gz", gzip.compress),
        (".1.gz", gzip.compress),
        (".zst", zstandard.compress),
        (".xz", lzma.compress),
        (".bz2", bz2.compress),
    ],
)
def test_compressing_every_file_of_a_home_changes_nothing(home, turnmeter, suffix, compress):
    usage = json.dumps({"tokensIn": 1000, "tokensOut": 100})
    task = home / ".config/Code" / CLINE
    write(task, [{"ts": 1777629600000, "type": "say", "say": "api_req_started", "text": usage}])
    beside = write(task.with_name("task_metadata.json"), {"model_usage": [{"model_id": "gpt-5.5"}]})
    for path, added in ((task, suffix), (beside, suffix.removeprefix(".1"))):
        path.with_name(path.name + added).write_bytes(compress(path.read_bytes()))
        path.unlink()
    assert turnmeter.json("report")["total"]["cost_usd"] == pytest.approx(0.008)
