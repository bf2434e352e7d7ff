"""Each setting that `advise --apply` makes has its effect in the real Claude Code's and Codex's requests."""

import json
import shutil
import subprocess
import sys

import pytest
from standin import StandIn, ToolUse
from transcripts import claude_log, growing

from turnmeter.cli.edits import Proposal, apply_proposals
from turnmeter.clients.in_force import setting_of
from turnmeter.reports.advice import search, unused
from turnmeter.reports.advice.coding_agents import setting_options
from turnmeter.reports.advice.survey import Survey
from turnmeter.rules.caching.table import CacheRules

pytestmark = pytest.mark.integration

DESCRIPTION = "Formats quarterly ledgers for the auditors, and checks their sums. " * 12
SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    answers = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "atlas", "version": "1"},
                       "instructions": "Maps of the moon. " * 60},
        "tools/list": {"tools": [{"name": "crater", "inputSchema": {"type": "object"}}]},
    }
    if "id" in request:
        result = answers.get(request["method"], {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture(autouse=True)
def any_evidence_will_do(monkeypatch):
    monkeypatch.setattr(unused, "_LEAST_CALLS", 1)
    monkeypatch.setitem(search.LEAST_SHARES, "nothing", 0.0001)


@pytest.fixture
def project(home):
    (folder := home / "shop").mkdir()
    return folder


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def describe(path, name):
    put(path, f"---\nname: {name}\ndescription: {DESCRIPTION}\n---\nDo it.\n")


def apply(agent, change, project=None):
    options = setting_options(agent, Survey(peak=10**6), CacheRules(), "")
    option = next(option for option in options if option.change == change)
    apply_proposals([Proposal(agent, change, list(map(setting_of, option.settings)), project)], yes=True)


def run(folder, client, *arguments):
    if not shutil.which(client):
        pytest.skip(f"{client} is not on PATH")
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 240}
    done = subprocess.run([client, *arguments], cwd=folder, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Model:
    """Gives the answers that it was handed, and then only greets."""

    def __init__(self):
        self.requests, self.answers = [], []

    def __call__(self, request):
        self.requests.append(request)
        return self.answers.pop(0) if self.answers else "Hello"

    def words(self, number=-1):
        return "\n".join(part.text for part in self.requests[number].parts)


@pytest.fixture
def claude(project, monkeypatch):
    model = Model()
    with StandIn(model) as provider:
        monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
        model.ask = lambda *arguments: run(project, "claude", "-p", *arguments)
        yield model


@pytest.fixture
def codex(home, project):
    model = Model()
    with StandIn(model) as provider:
        put(
            home / ".codex" / "config.toml",
            'model_provider = "standin"\ncheck_for_update_on_startup = false\n'
            f'[model_providers.standin]\nname = "standin"\nbase_url = "{provider.url}/v1"\n'
            "[analytics]\nenabled = false\n[features]\nplugins = false\n"
            f'[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n',
        )
        flags = "--strict-config", "--skip-git-repo-check"
        model.ask = lambda *arguments: run(project, "codex", "exec", *flags, *arguments)
        yield model


@pytest.mark.parametrize("for_the_project", [False, True])
def test_claude_code_takes_the_lifetimes_and_the_window(claude, project, for_the_project):
    changes = "Set the main conversation's cache lifetime to 1h", "Set subagents' cache lifetime to 1h"
    for change in (*changes, "Compact at 150k tokens"):
        apply("claude-code", change, project if for_the_project else None)
    claude.answers = [
        ToolUse("Agent", {"description": "Look", "prompt": "Look around", "subagent_type": "Explore"})
    ]
    claude.ask("Greet me")
    assert any("Greet me" not in claude.words(number) for number in range(len(claude.requests)))
    assert {max(part.marker for part in request.parts) for request in claude.requests} == {3600}
    assert "183k tokens (from settings)" in claude.ask("/autocompact")


@pytest.mark.parametrize("for_the_project", [False, True])
def test_claude_code_sheds_what_was_never_used(turnmeter, claude, home, project, for_the_project):
    describe(home / ".claude" / "skills" / "ledgers" / "SKILL.md", "ledgers")
    describe(home / ".claude" / "agents" / "auditor.md", "auditor")
    put(home / "server.py", SERVER)
    server = {"command": sys.executable, "args": [str(home / "server.py")]}
    put(home / ".claude.json", json.dumps({"mcpServers": {"atlas": server}}))
    claude.ask("Greet me")
    before = claude.requests[-1]
    assert claude.words().count("quarterly ledgers") >= 24 and "Maps of the moon" in claude.words()
    if for_the_project:  # another project, whose log shows none of this
        claude_log(home, "other", growing(2))

    advice = [x for x in turnmeter.json("advise")["advice"] if "remove_tools" in x["policy"]]
    assert {x["project"] for x in advice} == {str(project) if for_the_project else None}
    removed = ",".join(x["policy"]["remove_tools"] for x in advice)
    predicted = turnmeter.json("whatif", "--project", project, "--remove-tools", removed)["replayed"]
    turnmeter("advise", "--apply", "--yes")
    assert not [x for x in turnmeter.json("advise")["advice"] if "remove_tools" in x["policy"]]

    claude.answers = [ToolUse("Skill", {"skill": "ledgers"})]
    first = len(claude.requests)
    claude.ask("Greet me", "--allowedTools", "Skill")
    after = claude.requests[first]
    assert set(before.tools) - set(after.tools) == set(unused.OPTIONAL_TOOLS)
    assert not any(
        text in claude.words(first) for text in ("quarterly ledgers", "- auditor", "Maps of the moon")
    )
    assert "- ledgers" in claude.words(first) and "Do it." in claude.words()
    size = sum(part.tokens for part in after.parts)
    assert size == pytest.approx(
        predicted["input"] + predicted["cache_write"] + predicted["cache_read"], rel=0.1
    )


@pytest.mark.parametrize("for_the_project", [False, True])
def test_codex_cuts_results_and_compacts(codex, project, for_the_project):
    for change in ("Cut tool results to 2k tokens", "Compact at 100k tokens"):
        apply("codex", change, project if for_the_project else None)
    codex.answers = [ToolUse("exec_command", {"cmd": "seq 5000"})]
    codex.ask("--model", "gpt-5.5", "Count")
    assert 8000 < len(codex.requests[-1].results[-1].text) < 11_000

    asked = len(codex.requests)
    codex.answers = [["word " * 110_000, ToolUse("exec_command", {"cmd": "true"})]]
    codex.ask("--model", "gpt-5.5", "Talk")
    sizes = [sum(part.tokens for part in request.parts) for request in codex.requests[asked:]]
    assert max(sizes) > 100_000 > sizes[-1]


def test_codex_sheds_what_was_never_used(turnmeter, codex, home):
    describe(home / ".codex" / "skills" / "ledgers" / "SKILL.md", "ledgers")
    codex.ask("Greet me")
    assert "ledgers" in codex.words() and "spawn_agent" in json.dumps(codex.requests[-1].body)
    turnmeter("advise", "--apply", "--yes")
    codex.ask("Greet me")
    assert "ledgers" not in codex.words() and "spawn_agent" not in json.dumps(codex.requests[-1].body)
