"""Where Claude Code and Codex keep the user's settings, and what else can decide the same thing."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, NamedTuple

from turnmeter.clients.syntax import Json, Key, Syntax, Toml
from turnmeter.errors import TurnmeterError

STATUS_LINE: Final = "statusLine"
# These are not keys, but settings can block them in the same way.
PLUGIN: Final = "the plugin"
TRIMMING: Final = "trimming"


class Agent(NamedTuple):
    title: str
    variable: str  # moves the folder
    folder: str  # in the home, and in a project
    names: tuple[str, ...]  # the first is the user's file; the last is the project's that is edited
    syntax: Syntax

    @property
    def path(self) -> Path:
        moved = os.environ.get(self.variable, "")
        if "," in moved and not os.path.isdir(moved):
            raise TurnmeterError(f"{self.variable} lists several folders; set it to the one to edit")
        return Path(os.path.abspath(os.path.expanduser(moved or f"~/{self.folder}"))) / self.names[0]

    def project_path(self, project: Path) -> Path:
        """Claude Code's is the personal file, which teammates do not get."""
        return project / self.folder / self.names[-1]

    def syntax_of(self, path: Path) -> Syntax:
        """Codex keeps its hooks in JSON, beside its TOML."""
        return Json() if path.suffix == ".json" else self.syntax


AGENTS: Final = {
    "claude-code": Agent(
        "Claude Code", "CLAUDE_CONFIG_DIR", ".claude", ("settings.json", "settings.local.json"), Json()
    ),
    "codex": Agent("Codex", "CODEX_HOME", ".codex", ("config.toml",), Toml()),
}

_NO_CACHE_CHOICE: Final = ("FORCE_PROMPT_CACHING_5M", "DISABLE_PROMPT_CACHING")
_VARIABLES: Final = {
    "autoCompactWindow": ("CLAUDE_CODE_AUTO_COMPACT_WINDOW", "DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"),
    TRIMMING: ("DISABLE_AUTO_COMPACT", "DISABLE_COMPACT"),
    "promptCacheTtl": ("CLAUDE_CODE_PROMPT_CACHE_TTL", *_NO_CACHE_CHOICE),
    "subagentPromptCacheTtl": ("CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL", *_NO_CACHE_CHOICE),
}
_SWITCHES: Final = {
    "autoCompactWindow": ("autoCompactEnabled", False),
    TRIMMING: ("autoCompactEnabled", False),
    STATUS_LINE: ("disableAllHooks", True),
    PLUGIN: ("disableAllHooks", True),
}
_SUBSETS: Final = {"modelSettings": "model", "profiles": "profile"}
_OFF: Final = ("", "0", "false", "no", "off")


def lookup(settings: Any, key: Key) -> Any:
    """The value under a nested key, or None."""
    for name in key:
        settings = settings.get(name) if isinstance(settings, dict) else None
    return settings


def blocker(key: Key, settings: dict[str, Any]) -> str:
    """What would leave the key without any effect. Empty if nothing does."""
    if variable := _variable_set(_VARIABLES.get(key[0], ()), settings):
        return variable
    switch, value = _SWITCHES.get(key[0], ("", None))
    if switch and settings.get(switch) is value:
        return f'"{switch}": {str(value).lower()} in the same file'
    return ""


def exceptions(agent: Agent, key: Key, settings: dict[str, Any]) -> Iterator[str]:
    """Where another value will hold instead of the user's, as far as can be seen from here."""
    name = ".".join(key)
    if name == "autoCompactWindow" and (
        share := _variable_set(("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",), settings)
    ):
        yield f"Compaction may come sooner, because of {share}."
    if name == "model_auto_compact_token_limit" and settings.get(f"{name}_scope", "total") != "total":
        yield f"Compaction will come later, because {name}_scope leaves out the prefix."
    for table, noun in _SUBSETS.items():
        for subset, own in _table(settings, table).items():
            if lookup(own, key) is not None:
                yield f"The {noun} {subset} keeps its own {name}, under {table}."
    for path in _other_files(agent):
        with suppress(OSError, ValueError):
            if lookup(agent.syntax.parse(path.read_text("utf-8-sig")), key) is not None:
                yield f"{path} sets {name} too, and wins where it applies."


def _other_files(agent: Agent) -> list[Path]:
    """The settings of the present project and of those above it, and Codex's profiles."""
    projects = [folder for folder in (Path.cwd(), *Path.cwd().parents) if folder != Path.home()]
    paths = [project / agent.folder / name for project in projects for name in agent.names]
    paths += sorted(agent.path.parent.glob(f"*.{agent.names[0]}"))
    return [path for path in paths if path != agent.path]


def distrust(project: Path, user_settings: dict[str, Any]) -> str:
    """Why Codex would ignore a project's settings. Empty if it will read them."""
    levels = (lookup(user_settings, ("projects", str(x), "trust_level")) for x in (project, *project.parents))
    return "" if next(filter(None, levels), "") == "trusted" else f"Codex not trusting {project}"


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
