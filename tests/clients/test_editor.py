import json
import os
import shlex
import subprocess
import sys
import time
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from transcripts import START, claude_log, codex_log, counts, growing, reply, token_count, usage, user

from turnmeter.cli.edits import Proposal, apply_proposals
from turnmeter.clients.changes import recorded_changes
from turnmeter.clients.editor import Setting, carry_out, open_settings, plan, plan_undo
from turnmeter.clients.syntax import Json
from turnmeter.errors import TurnmeterError

posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs links, modes or a POSIX shell")
LIMIT = "model_auto_compact_token_limit"


@pytest.fixture(autouse=True)
def project(home, monkeypatch):
    (folder := home / "shop").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def settings(home):
    """Claude Code's, beside a session whose ten-minute pauses call for the long cache lifetime."""
    claude_log(home, "paused", growing(12, prefix=30_000, gap=600))
    return home / ".claude" / "settings.json"


def edit(agent, path, key, value):
    carry_out(plan(open_settings(agent, path), [Setting((key,), value)], "A change"))


def undo():
    carry_out(plan_undo(recorded_changes()[-1:]))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('{\n\t"a": 1.50\n}\n', '{\n\t"a": 1.50,\n\t"k": 7\n}\n'),
        ('\ufeff{\r\n    "é": "\\u00e9}"\r\n}', '\ufeff{\r\n    "é": "\\u00e9}",\r\n    "k": 7\r\n}'),
        ('{"env":{"k":1},"k" : 1e3,"z":[]}', '{"env":{"k":1},"k" : 7,"z":[]}'),
        ('{"k": 1, "k": 2}', '{"k": 1, "k": 7}'),
        ('{"k": null}', '{"k": 7}'),
        ("{}\n", '{\n  "k": 7\n}\n'),
    ],
)
def test_json_keeps_every_other_byte(tmp_path, before, after):
    (path := tmp_path / "settings.json").write_bytes(before.encode())
    edit("claude-code", path, "k", 7)
    assert path.read_bytes() == after.encode()
    undo()
    assert path.read_bytes() == before.encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# mine\n[t]\nk = 1 # own\n", "k = 7\n# mine\n[t]\nk = 1 # own\n"),
        ('a = "x"\r\nk   = 200_000  # why\r\n', 'a = "x"\r\nk   = 7  # why\r\n'),
        ("#:schema s.json\r\na = 1", "#:schema s.json\r\nk = 7\r\na = 1"),
        ("\ufeff[t]\nx = 1\n[u]\n[t.v]\n", "\ufeffk = 7\n[t]\nx = 1\n[u]\n[t.v]\n"),
        ("", "k = 7\n"),
    ],
)
def test_toml_keeps_every_other_byte(tmp_path, before, after):
    (path := tmp_path / "config.toml").write_bytes(before.encode())
    edit("codex", path, "k", 7)
    assert path.read_bytes() == after.encode()
    undo()
    assert path.read_bytes() == before.encode()


keys = st.text('k"\\{},: é', max_size=2)
values = st.recursive(
    st.none() | st.integers() | keys, lambda x: st.lists(x) | st.dictionaries(keys, x), max_leaves=5
)


@given(st.dictionaries(keys, values), keys, values, st.sampled_from([None, 0, 4]))
def test_any_json_object(document, key, value, indent):
    text = json.dumps(document, indent=indent)
    assert json.loads(Json().put(text, (key,), json.dumps(value))) == document | {key: value}
    assert json.loads(Json().put(text, (key,), None)) == {k: v for k, v in document.items() if k != key}


@posix
def test_a_link_and_a_mode_survive(tmp_path):
    (real := tmp_path / "dotfiles.json").write_text("{}")
    real.chmod(0o664)
    (link := tmp_path / "settings.json").symlink_to(real)
    edit("claude-code", link, "k", 7)
    assert link.is_symlink() and json.loads(real.read_text()) == {"k": 7}
    assert real.stat().st_mode & 0o777 == 0o664
    real.chmod(0o444)
    with pytest.raises(TurnmeterError, match="read-only"):
        edit("claude-code", link, "k", 8)


def test_a_file_that_changed_after_the_difference_was_shown(tmp_path):
    (path := tmp_path / "settings.json").write_text("{}")
    planned = plan(open_settings("claude-code", path), [Setting(("k",), 7)], "A change")
    path.write_text('{"theirs": 1}')
    with pytest.raises(TurnmeterError, match="changed after"):
        carry_out(planned)
    assert (path.read_text(), recorded_changes()) == ('{"theirs": 1}', [])


def test_a_failed_write_leaves_the_file_and_no_record(tmp_path, monkeypatch):
    (path := tmp_path / "settings.json").write_text("{}")
    real = type(path).replace

    def replace(self, target):
        if target.name == "settings.json":
            raise OSError("No space left on device")
        return real(self, target)

    monkeypatch.setattr(type(path), "replace", replace)
    with pytest.raises(OSError, match="No space"):
        edit("claude-code", path, "k", 7)
    assert (path.read_text(), os.listdir(tmp_path), recorded_changes()) == ("{}", ["settings.json"], [])


def test_apply_asks_and_undo_keeps_later_edits(turnmeter, settings, home):
    original = '{\n  "env": {"KEY": "SECRET"},\n  "model": "opus"\n}\n'
    settings.write_text(original)
    for answer, exit_code in (("n\n", 0), ("\n", 0), ("", 1)):
        shown = turnmeter("advise", "--apply", input=answer, exit_code=exit_code).stdout
        assert '+  "promptCacheTtl": "1h"' in shown and "SECRET" not in shown
        assert settings.read_text() == original

    turnmeter("advise", "--apply", input="y\n")
    assert json.loads(settings.read_text())["promptCacheTtl"] == "1h"
    assert "nothing was changed" in turnmeter("advise", "--apply").stdout
    assert "promptCacheTtl" not in turnmeter("advise").stdout
    assert not any(b"SECRET" in path.read_bytes() for path in (home / "turnmeter").rglob("*.json"))

    settings.write_text(settings.read_text().replace("opus", "sonnet"))
    turnmeter("advise", "--undo", input="y\n")
    assert settings.read_text() == original.replace("opus", "sonnet")
    assert "nothing to undo" in turnmeter("advise", "--undo").stdout


def test_undo_leaves_a_value_that_the_user_changed(turnmeter, settings):
    turnmeter("advise", "--apply", "--yes")
    settings.write_text('{"promptCacheTtl": "5m"}')
    assert turnmeter.json("advise")["applied"] == []
    assert "changed since" in turnmeter("advise", "--undo", "--yes").stderr
    assert settings.read_text() == '{"promptCacheTtl": "5m"}'


def test_undo_removes_a_file_that_apply_made(turnmeter, settings):
    turnmeter("advise", "--apply", "--yes")
    assert settings.exists()
    turnmeter("advise", "--undo", "--yes")
    assert not settings.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n// mine\n"a": 1}', "no comments (line 2)"),
        (b'{"a": 1,}', "comma"),
        (b"[]", "not a JSON object"),
        ("{}".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_file_that_does_not_load_is_left(turnmeter, settings, content, cause):
    settings.write_bytes(content)
    assert cause in turnmeter("advise", "--apply", "--yes", exit_code=1).stderr
    assert settings.read_bytes() == content


def test_never_from_the_demo(turnmeter, settings):
    turnmeter("advise", "--demo", "--apply", "--yes", exit_code=2)
    assert not settings.exists()


def test_what_would_override_it(turnmeter, settings, project, monkeypatch):
    settings.write_text('{"env": {"CLAUDE_CODE_PROMPT_CACHE_TTL": "5m"}}')
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL" in turnmeter("advise", "--apply", "--yes").stderr
    settings.write_text("{}")
    monkeypatch.setenv("FORCE_PROMPT_CACHING_5M", "1")
    assert "FORCE_PROMPT_CACHING_5M in the environment" in turnmeter("advise", "--apply", "--yes").stderr
    assert settings.read_text() == "{}"

    monkeypatch.setenv("FORCE_PROMPT_CACHING_5M", "0")
    (project / ".claude").mkdir()
    (project / ".claude" / "settings.local.json").write_text('{"promptCacheTtl": "5m"}')
    assert "settings.local.json sets promptCacheTtl too" in turnmeter("advise", "--apply", "--yes").stderr
    assert json.loads(settings.read_text()) == {"promptCacheTtl": "1h"}


def test_claude_codes_window_lies_above_the_advised_size(turnmeter, home):
    pasted = [
        user("Note this. " * 1000) if line["type"] == "user" else line for line in growing(250, growth=3000)
    ]
    claude_log(home, "long", pasted)  # which no trim can shorten
    settings = home / ".claude" / "settings.json"
    settings.write_text('{"modelSettings": {"claude-opus-5": {"autoCompactWindow": 900000}}}')
    size = turnmeter.json("advise")["advice"][-1]["policy"]["compact_at"]

    assert "claude-opus-5 keeps its own" in turnmeter("advise", "--apply", "--yes").stderr
    assert (
        json.loads(settings.read_text())["autoCompactWindow"] == int(str(size).replace("k", "000")) + 33_000
    )


def test_codex_in_its_own_home(turnmeter, home, monkeypatch):
    lines, total = [], counts(0)
    for step in range(200):
        last = counts(20_000 + 1200 * step, (18_800 + 1200 * step) // 128 * 128 * bool(step), 100)
        total = {name: total[name] + last[name] for name in last}
        lines.append(token_count(10 * step, last, total))
    codex_log(home / "moved", "t1", lines)
    monkeypatch.setenv("CODEX_HOME", str(folder := home / "moved" / ".codex"))
    (folder / "config.toml").write_text("[mcp_servers.x] # mine\n")
    (folder / "deep.config.toml").write_text(f"{LIMIT} = 1")
    (setting,) = [x["setting"] for x in turnmeter.json("advise")["advice"] if x["setting"]]

    assert "deep.config.toml sets" in turnmeter("advise", "--apply", "--yes").stderr
    assert tomllib.loads((folder / "config.toml").read_text()) == {
        LIMIT: setting["value"],
        "mcp_servers": {"x": {}},
    }
    assert not (home / ".codex").exists()


def test_what_a_change_did_per_prompt(turnmeter, home, monkeypatch):
    def session(name, hour, tokens, more=()):
        lines = [user("Go", hour * 3600), reply(name, usage(input=tokens), hour * 3600), *more]
        claude_log(home, name, lines)

    late = [user("On", 30 * 3600), reply("late", usage(input=900_000), 30 * 3600)]
    session("open-across", 9, 100_000, late)
    session("long-ago", -24 * 31, 900_000)
    for n, spread in enumerate((-4000, -2000, 0, 2000, 4000)):
        session(f"old{n}", n, 100_000 + spread)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: START.timestamp() + 10 * 3600)
        edit("claude-code", None, "promptCacheTtl", "1h")
    assert "No session has started since." in turnmeter("advise").stdout
    session("new", 19, 60_000)
    assert "too few sessions" in " ".join(turnmeter("advise").stdout.split())
    for n, spread in enumerate((-4000, -2000, 0, 2000, 4000)):
        session(f"new{n}", 20 + n, 60_000 + spread)

    (effect,) = turnmeter.json("advise")["applied"]
    assert [effect[side]["cost_per_prompt_usd"] for side in ("before", "after")] == approx([0.50, 0.30])
    assert -0.5 < effect["interval"][0] < -0.4 < effect["interval"][1] < -0.3
    assert "A prompt costs 40% less" in turnmeter("advise").stdout
    assert turnmeter.json("advise", home / ".claude")["applied"] == []


@posix
def test_the_installed_line_runs_whatever_the_project_holds(turnmeter, home, project, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "moved"))
    turnmeter("statusline", "--install", "--yes")
    command = json.loads((home / "moved" / "settings.json").read_text())["statusLine"]["command"]
    (project / "click.py").write_text("raise SystemExit('imported from the project')")
    run = subprocess.run(shlex.split(command), input="{}", capture_output=True, text=True, check=True)
    assert "context" in run.stdout


def test_another_status_line_is_never_replaced_unasked(turnmeter, settings):
    settings.write_text(original := '{"statusLine": {\n  "type": "command", "command": "mine.sh"\n}}')
    turnmeter("statusline", "--install", "--yes", input="n\n")
    assert settings.read_text() == original
    turnmeter("statusline", "--install", input="y\n")
    assert "mine.sh" not in settings.read_text()
    assert "nothing to undo" in turnmeter("advise", "--undo", "--yes").stdout
    turnmeter("statusline", "--uninstall", "--yes")
    assert settings.read_text() == original


NESTED = [
    Setting(("env", "LIMIT"), "2000"),
    Setting(("permissions", "deny"), "Workflow", is_item=True),
    Setting(("permissions", "deny"), "Agent(Plan)", is_item=True),
    Setting(("plugins", "p@a.b/c", "enabled"), False),
    Setting(("skills", "config"), {"name": "pdf", "enabled": False}, is_item=True),
]


@pytest.mark.parametrize(
    ("name", "before"),
    [
        ("settings.json", "{}\n"),
        ("settings.json", '{"env":{"KEY":"SECRET"},"permissions":{"deny":["Bash(SECRET)"]},"skills":{}}'),
        ("settings.json", '{\r\n\t"permissions": {\r\n\t\t"deny": []\r\n\t}, "env": {"LIMIT": 1}\r\n}'),
        ("config.toml", ""),
        ("config.toml", '# mine\nkey = "SECRET"\n\n[env] # own\nKEY = "SECRET"\n\n[other]\nx = 1\n'),
        (
            "config.toml",
            'env = {KEY = "SECRET"}\npermissions.deny = ["SECRET"]\n[plugins.q]\nenabled = true\n',
        ),
        ("config.toml", '[[skills.config]]\nname = "SECRET"\n'),
    ],
)
def test_nested_keys_and_lists_are_set_and_taken_back(tmp_path, home, name, before):
    agent, load = ("codex", tomllib.loads) if name == "config.toml" else ("claude-code", json.loads)
    (path := tmp_path / name).write_bytes(before.encode())
    planned = plan(open_settings(agent, path), NESTED, "A change")
    carry_out(planned)

    after = load(path.read_text())
    assert after["env"]["LIMIT"] == "2000" and after["plugins"]["p@a.b/c"] == {"enabled": False}
    assert after["permissions"]["deny"][-2:] == ["Workflow", "Agent(Plan)"]
    assert after["skills"]["config"][-1] == {"name": "pdf", "enabled": False}
    assert path.read_text().count("SECRET") == before.count("SECRET")
    assert "SECRET" not in str([*planned.difference(), *recorded_changes()])
    assert not plan(open_settings(agent, path), NESTED, "Again").changes

    carry_out(plan_undo(recorded_changes()))
    assert path.read_bytes().rstrip() == before.encode().rstrip()


def test_undo_keeps_what_the_user_added_to_the_same_list(tmp_path):
    path = tmp_path / "settings.json"
    carry_out(plan(open_settings("claude-code", path), NESTED[1:3], "A change"))
    path.write_text('{"permissions": {"deny": ["Workflow", "Mine"]}}')
    carry_out(plan_undo(recorded_changes()))
    assert json.loads(path.read_text()) == {"permissions": {"deny": ["Mine"]}}


def test_a_value_of_another_shape_is_left(tmp_path):
    (path := tmp_path / "settings.json").write_text('{"permissions": {"deny": "all"}}')
    with pytest.raises(TurnmeterError, match="deny is not a list"):
        plan(open_settings("claude-code", path), NESTED, "A change")


def test_the_difference_shows_no_neighbour_and_no_old_command(turnmeter, settings):
    settings.write_text('{\n  "statusLine": {"command": "KEY=SECRET line.sh"},\n  "apiKey": "SECRET"\n}')
    shown = turnmeter("advise", "--apply", "--yes").output
    shown += turnmeter("statusline", "--install", input="y\n").output
    shown += turnmeter("statusline", "--uninstall", "--yes").output
    assert "promptCacheTtl" in shown and "refreshInterval" in shown and "SECRET" not in shown


def test_the_old_status_line_returns_after_the_interval_was_edited(turnmeter, settings):
    settings.write_text(original := '{"statusLine": {"type": "command", "command": "mine.sh"}}')
    turnmeter("statusline", "--install", input="y\n")
    settings.write_text(settings.read_text().replace('"refreshInterval": 10', '"refreshInterval": 3'))
    assert "has this already" in turnmeter("statusline", "--install").stdout
    turnmeter("statusline", "--uninstall", "--yes")
    assert settings.read_text() == original


def test_an_unusable_file_does_not_stop_the_other_agents_change(settings, home):
    settings.write_text("{,}")
    proposals = [Proposal(agent, "A change", NESTED[:1]) for agent in ("claude-code", "codex")]
    with pytest.raises(TurnmeterError, match=r"settings\.json was left"):
        apply_proposals(proposals, yes=True)
    assert tomllib.loads((home / ".codex" / "config.toml").read_text()) == {"env": {"LIMIT": "2000"}}


def test_a_projects_settings(project, home, capsys):
    proposals = [Proposal(agent, "A change", NESTED[:1], project) for agent in ("claude-code", "codex")]
    apply_proposals(proposals, yes=True)
    assert json.loads((project / ".claude" / "settings.local.json").read_text()) == {"env": {"LIMIT": "2000"}}
    assert "Codex not trusting" in capsys.readouterr().err and not (project / ".codex").exists()

    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(f"[projects.'{project}']\ntrust_level = 'trusted'\n")
    apply_proposals(proposals, yes=True)
    assert "LIMIT" in (project / ".codex" / "config.toml").read_text()


@posix
def test_a_root_run_keeps_the_owner(tmp_path, monkeypatch):
    (path := tmp_path / "settings.json").write_text("{}")
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    owner, given, chown = (path.stat().st_uid, path.stat().st_gid), [], os.chown
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "chown", lambda file, *ids: (given.append(ids), chown(file, *ids)))
    edit("claude-code", path, "k", 7)
    assert given == [owner] == [(path.stat().st_uid, path.stat().st_gid)]
