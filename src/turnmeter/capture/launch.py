"""Starts a program so that its model calls pass through the proxy, and reach the hosts they would have."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, Final
from urllib.parse import urlsplit

from turnmeter.capture.listener import allow_more_files
from turnmeter.capture.origin import VARIABLE
from turnmeter.capture.proxy import Proxy
from turnmeter.errors import TurnmeterError
from turnmeter.settings import read_toml

_OPENAI: Final = "https://api.openai.com/v1"
_CHATGPT: Final = "https://chatgpt.com/backend-api/codex"
# Each provider's variables, its SDK's own first. One with no default is redirected only if it is set.
_BASE_URLS: Final = {
    ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"): "https://api.anthropic.com",
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"): _OPENAI,
    ("GOOGLE_GEMINI_BASE_URL",): "https://generativelanguage.googleapis.com",
    (
        "AZURE_OPENAI_ENDPOINT",
        "ANTHROPIC_VERTEX_BASE_URL",
        "GOOGLE_VERTEX_BASE_URL",
        "OPENROUTER_API_BASE",
    ): "",
}
_CLOUD_SWITCHES: Final = (
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "GOOGLE_GENAI_USE_VERTEXAI",
)
_AGENTS: Final = {"claude": "claude-code", "codex": "codex"}
_FORWARDED: Final = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_WINDOWS_CTRL_C: Final = 0xC000013A  # STATUS_CONTROL_C_EXIT
_FROM_KEYBOARD: Final = ("SIGINT", "SIGQUIT", "SIGBREAK")


def agent_of(command: Sequence[str]) -> str:
    return _AGENTS.get(PurePath(command[0]).stem.lower(), "api")


class Launch:
    """A command with the environment and arguments that lead its calls to the proxy."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], proxy: Proxy) -> None:
        self.command = list(command)
        self.environment = dict(environment)
        self._proxy = proxy
        if self.environment.get(VARIABLE):
            self.environment[VARIABLE] = ""  # the proxy charges the enclosing task, so the program must not
        self.bypasses = [
            f"{name} sends calls to a cloud, past the proxy."
            for name in _CLOUD_SWITCHES
            if environment.get(name, "").lower() in ("1", "true")
        ]
        # Claude Code defers tools on Anthropic's host alone, and a user's own gateway may not support it.
        if urlsplit(self._checked("ANTHROPIC_BASE_URL")).hostname in (None, "api.anthropic.com"):
            self.environment.setdefault("ENABLE_TOOL_SEARCH", "true")
        self._redirect_variables()
        if agent_of(command) == "codex":
            self._redirect_codex()
        if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
            spared = environment.get("no_proxy") or environment.get("NO_PROXY")
            with_ours = spared if spared == "*" else ",".join(filter(None, (spared, "127.0.0.1")))
            self.environment |= dict.fromkeys(("no_proxy", "NO_PROXY"), with_ours or "")

    def run(self) -> int:
        """The exit code as a shell gives it: 128 plus the number of a signal that ended the program."""
        program = shutil.which(self.command[0]) or self.command[0]
        child = subprocess.Popen([program, *self.command[1:]], env=self.environment, close_fds=False)
        allow_more_files()

        def forward(number: int, _: object) -> None:
            if not (signal.Signals(number).name in _FROM_KEYBOARD and _in_foreground()):
                child.send_signal(number)

        numbers = [number for number in signal.Signals if number.name in _FORWARDED]
        handlers = {number: signal.signal(number, forward) for number in numbers}
        try:
            code = child.wait()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        code = -signal.SIGINT if code == _WINDOWS_CTRL_C else code
        return code if code >= 0 else 128 - code

    def _checked(self, name: str) -> str:
        url = self.environment.get(name, "").strip()
        return url and _upstream(name, url)

    def _redirect_variables(self) -> None:
        for names, default in _BASE_URLS.items():
            upstreams = {name: url for name in names if (url := self._checked(name))}
            if default and not upstreams:
                if in_file := _in_dotenv(names):  # ours would override it, and send its key to another host
                    self.bypasses.append(
                        f"{in_file} is set in .env. Export it, and the proxy forwards to it."
                    )
                else:
                    upstreams = {names[0]: default}
            self.environment |= {name: self._proxy.url_for(url) for name, url in upstreams.items()}

    def _redirect_codex(self) -> None:
        """Codex ignores the variables. It takes its base URL from config.toml, or from -c."""
        arguments = self.command[1:]
        if any(re.match("-p|--profile|--oss", word) for word in arguments) or os.path.exists("/etc/codex"):
            self.bypasses.append(
                "With a profile, --oss or /etc/codex, turnmeter cannot tell Codex's upstream."
            )
            return
        path = Path(self.environment.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"
        settings = _flat(read_toml(path)) if path.exists() else {}
        place = 0  # ours comes after the user's own, since the last one wins
        for at, word in enumerate(arguments):
            follows_flag = at and arguments[at - 1] in ("-c", "--config")
            if found := re.match(r"(.+?)=(.*)" if follows_flag else r"(?:-c|--config=)(.+?)=(.*)", word):
                settings |= _override(found[1].strip(), found[2])
                place = at + 1
        provider = settings.get("model_provider", "openai")
        key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
        if key in settings:
            url = self._proxy.url_for(_upstream(f"Codex's {key}", str(settings[key])))
        elif provider == "openai":
            url = self._proxy.url_for(_OPENAI, _CHATGPT)
        else:
            self.bypasses.append(f"Codex's provider {provider} has no base_url in its config.toml.")
            return
        self.command[1 + place : 1 + place] = "-c", f"{key}={url}"


def _upstream(name: str, url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    raise TurnmeterError(f"{name} is not an http or https URL")  # it may hold a password, so it is not shown


def _in_dotenv(names: Sequence[str]) -> str:
    with suppress(OSError):
        pattern = rf"(?m)^\s*(?:export\s+)?({'|'.join(names)})\s*=[ \t]*\S"
        if found := re.search(pattern, Path(".env").read_text("utf-8-sig", errors="replace")):
            return found[1]
    return ""


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def _override(key: str, value: str) -> dict[str, Any]:
    """Codex reads the value as TOML, or else as plain text."""
    try:
        return _flat({key: tomllib.loads(f"value = {value}")["value"]})
    except tomllib.TOMLDecodeError:
        return {key: value.strip()}


def _in_foreground() -> bool:
    """Then the terminal has sent Ctrl-C to the program too, and a second one would mean something else."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", 0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
