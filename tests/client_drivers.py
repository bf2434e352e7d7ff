"""The real clients, each set up to talk to a stand-in on loopback, with updates and telemetry off.

`.ci/install-clients` installs them. Each function here writes a client's settings into a scratch home.
"""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from standin import ToolUse

INSTALLED = Path(os.environ.get("TURNMETER_CLIENTS") or Path(sys.prefix, "tools", "clients")).absolute()
PROMPT = "Read the notes"
SONNET, GPT = "claude-sonnet-5", "gpt-5.5"


@dataclass
class Run:
    command: list[str]
    read: ToolUse  # a call of the client's tool for reading NOTES
    variables: dict[str, str] = field(default_factory=dict)
    logs: tuple[Path, ...] = ()  # for a client that has no usual place
    reasons: bool = True  # whether the model may reason


def version_of(program):
    """From its package, which is far quicker than starting it."""
    if program == "inspect":
        return next(INSTALLED.glob("python/lib/*/site-packages/inspect_ai-*.dist-info")).stem.partition("-")[
            2
        ]
    manifests = (folder / "package.json" for folder in (INSTALLED / "bin" / program).resolve().parents)
    versions = (json.loads(path.read_text()).get("version") for path in manifests if path.exists())
    return next(filter(None, versions))


def notes_in(home):
    return str(home / "project" / "notes.txt")


def write(path, settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(settings if isinstance(settings, str) else json.dumps(settings))


def claude_code(url, home):
    variables = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    command = ["claude", "--model", SONNET, "-p", PROMPT]
    return Run(command, ToolUse("Read", {"file_path": notes_in(home)}), variables)


def claude_code_on_bedrock(url, home):
    variables = {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "AWS_REGION": "us-east-1",
        "ANTHROPIC_BEDROCK_BASE_URL": url,
    }
    command = ["claude", "--model", f"us.anthropic.{SONNET}", "-p", PROMPT]
    return Run(command, ToolUse("Read", {"file_path": notes_in(home)}), variables)


def codex(url, home):
    write(
        home / ".codex" / "config.toml",
        f"""
        model = "{GPT}"
        model_provider = "own"
        model_providers.own = {{name = "own", base_url = "{url}/v1", env_key = "OPENAI_API_KEY"}}
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false
        """,
    )
    command = ["codex", "exec", "--skip-git-repo-check", PROMPT]
    return Run(command, ToolUse("exec_command", {"cmd": "cat notes.txt"}))


def cline(url, home, provider="anthropic", model=SONNET):
    settings = {"provider": provider, "apiKey": "dummy", "model": model, "baseUrl": f"{url}/v1"}
    entry = {"settings": settings, "updatedAt": "2027-01-01T00:00:00.000Z", "tokenSource": "manual"}
    folder = home / ".cline" / "data" / "settings"
    write(folder / "providers.json", {"version": 1, "providers": {provider: entry}})
    write(folder / "global-settings.json", {"telemetryOptOut": True, "autoUpdateEnabled": False})
    variables = {
        "CLINE_NO_AUTO_UPDATE": "1",
        "CLINE_TELEMETRY_DISABLED": "1",
        "CLINE_SESSION_BACKEND_MODE": "local",
    }
    read = ToolUse("read_files", {"files": [{"path": notes_in(home)}]})
    return Run(["cline", "--act", "-P", provider, PROMPT], read, variables)


def cline_on_chat_completions(url, home):
    run = cline(url, home, "openai-compatible", GPT)
    run.reasons = False  # Cline logs reasoning only in a cost, and knows none for such a host
    return run


def copilot(url, home):
    variables = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_TYPE": "anthropic",
        "COPILOT_PROVIDER_BASE_URL": url,
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": SONNET,
    }
    return Run(["copilot", "-p", PROMPT], ToolUse("view", {"path": notes_in(home)}), variables)


def gemini_cli(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
    }
    write(home / ".gemini" / "settings.json", settings)
    variables = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
    command = ["gemini", "--model", "gemini-3.1-pro-preview", "-p", PROMPT]
    return Run(command, ToolUse("read_file", {"file_path": notes_in(home)}), variables)


def opencode(url, home):
    """Version 1 keeps no trace of the call that writes a title, so it is given one."""
    return any_opencode(url, home, ["opencode", "run", "--title", "Notes"], f"anthropic/{SONNET}", "filePath")


def any_opencode(url, home, program, model, argument):
    provider = {"options": {"baseURL": f"{url}/v1", "apiKey": "dummy"}}
    write(home / ".config" / "opencode" / "opencode.json", {"provider": {model.split("/")[0]: provider}})
    variables = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
    command = [*program, "--model", model, PROMPT]
    return Run(command, ToolUse("read", {argument: notes_in(home)}), variables)


def opencode_2(url, home):
    return any_opencode(url, home, ["opencode2", "run", "--standalone"], f"openai/{GPT}-fast", "path")


def pi(url, home):
    write(home / ".pi" / "agent" / "models.json", {"providers": {"anthropic": {"baseUrl": url}}})
    command = ["pi", "--model", f"anthropic/{SONNET}", "-p", PROMPT]
    return Run(command, ToolUse("read", {"path": notes_in(home)}), {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"})


INSPECT_TASK = '''
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import tool

@tool
def read():
    async def execute(path: str):
        """Reads a file.

        Args:
            path: Which one.
        """
        return open(path).read()
    return execute

@task
def notes():
    solver = [system_message("Read with care. " * 1000), use_tools(read()), generate()]
    return Task([Sample("Read the notes", target="Done")], solver=solver, scorer=includes())
'''


def inspect(url, home, model=f"anthropic/{SONNET}", option="cache_ttl=1h"):
    write(home / "project" / "notes.py", INSPECT_TASK)
    command = ["inspect", "eval", "notes.py", "--display", "none", "--model", model, "-M", option]
    variables = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"}
    return Run(command, ToolUse("read", {"path": notes_in(home)}), variables, (home / "project" / "logs",))


def inspect_on_flex(url, home):
    run = inspect(url, home, f"openai/{GPT}", "service_tier=flex")
    run.command += ["--reasoning-summary", "none"]  # else it tries them out in a call that it does not log
    return run
