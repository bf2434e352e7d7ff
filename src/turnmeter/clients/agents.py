"""Where Claude Code and Codex keep the user's settings, and what else can decide the same thing."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

from turnmeter.clients.syntax import Json, Syntax, Toml
from turnmeter.errors import TurnmeterError

STATUS_LINE: Final = "statusLine"


class Agent(NamedTuple):
    title: str
    variable: str  # moves the folder
    folder: str  # in the home, and in a project
    names: tuple[str, ...]  # the first is the one that is edited
    syntax: Syntax

    @property
    def path(self) -> Path:
        moved = os.environ.get(self.variable, "")
        if "," in moved and not os.path.isdir(moved):
            raise TurnmeterError(f"{self.variable} lists several folders; set it to the one to edit")
        return Path(os.path.abspath(os.path.expanduser(moved or f"~/{self.folder}"))) / self.names[0]


AGENTS: Final = {
    "claude-code": Agent(
        "Claude Code", "CLAUDE_CONFIG_DIR", ".claude", ("settings.json", "settings.local.json"), Json()
    ),
    "codex": Agent("Codex", "CODEX_HOME", ".codex", ("config.toml",), Toml()),
}

_NO_CACHE_CHOICE: Final = ("FORCE_PROMPT_CACHING_5M", "DISABLE_PROMPT_CACHING")
_VARIABLES: Final = {
    "autoCompactWindow": ("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"),
    "promptCacheTtl": ("CLAUDE_CODE_PROMPT_CACHE_TTL", *_NO_CACHE_CHOICE),
    "subagentPromptCacheTtl": ("CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL", *_NO_CACHE_CHOICE),
}
_SWITCHES: Final = {
    "autoCompactWindow": ("autoCompactEnabled", False),
    STATUS_LINE: ("disableAllHooks", True),
}
_SUBSETS: Final = {"modelSettings": "model", "profiles": "profile"}
_OFF: Final = ("", "0", "false", "no", "off")


def blocker(key: str, settings: dict[str, Any]) -> str:
    """What would leave the key without any effect. Empty if nothing does."""
    if variable := _variable_set(_VARIABLES.get(key, ()), settings):
        return variable
    switch, value = _SWITCHES.get(key, ("", None))
    return (
        f'"{switch}": {str(value).lower()} in the same file'
        if switch and settings.get(switch) is value
        else ""
    )


def exceptions(agent: Agent, key: str, settings: dict[str, Any]) -> Iterator[str]:
    """Where another value will hold, as far as can be seen from here."""
    if key == "autoCompactWindow" and (
        share := _variable_set(("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",), settings)
    ):
        yield f"Compaction may come sooner, because of {share}."
    if key == "model_auto_compact_token_limit" and settings.get(f"{key}_scope", "total") != "total":
        yield f"Compaction will come later, because {key}_scope leaves out the prefix."
    for table, noun in _SUBSETS.items():
        for name, own in _table(settings, table).items():
            if isinstance(own, dict) and key in own:
                yield f"The {noun} {name} keeps its own {key}, under {table}."
    projects = (
        folder / agent.folder for folder in (Path.cwd(), *Path.cwd().parents) if folder != Path.home()
    )
    others = [folder / name for folder in projects for name in agent.names]
    for path in (*others, *sorted(agent.path.parent.glob(f"*.{agent.names[0]}"))):
        with suppress(OSError, ValueError):
            if path != agent.path and key in agent.syntax.parse(path.read_text("utf-8-sig")):
                yield f"{path} sets {key} too, and wins where it applies."


def _variable_set(names: tuple[str, ...], settings: dict[str, Any]) -> str:
    places = {'under "env" in the same file': _table(settings, "env"), "in the environment": dict(os.environ)}
    found = (
        f"{name} {place}"
        for name in names
        for place, variables in places.items()
        if str(variables.get(name, "")).lower() not in _OFF
    )
    return next(found, "")


def _table(settings: dict[str, Any], name: str) -> dict[str, Any]:
    table = settings.get(name)
    return table if isinstance(table, dict) else {}
