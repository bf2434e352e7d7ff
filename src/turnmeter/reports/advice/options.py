"""A change that `advise` may offer, with the exact way to make it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from msgspec import Struct, json
from msgspec.structs import replace

from turnmeter.policy.settings import Policy

Loses: TypeAlias = Literal["nothing", "recoverable", "context"]
Threads: TypeAlias = Literal["all", "main", "subagents"]

COMPACTION_SIZES: Final = (100_000, 150_000, 200_000, 250_000, 350_000, 500_000)
_USER_FILES: Final = {"claude-code": "~/.claude/settings.json", "codex": "~/.codex/config.toml"}
_PROJECT_FILES: Final = {"claude-code": ".claude/settings.local.json", "codex": ".codex/config.toml"}
_NAMES_SHOWN: Final = 4


class ClientSetting(Struct, frozen=True):
    """A value in an agent's own settings file, or with `is_item` one more item of a list there."""

    key: tuple[str, ...]
    value: str | int | bool | dict[str, str | bool]
    is_item: bool = False


class Option(Struct, frozen=True, kw_only=True):
    family: str  # at most one option of a family is advised
    agent: str
    change: str
    policy: dict[str, Any]  # the settings of a Policy that replay it
    kind: Literal["setting", "plugin", "update", "code"]
    how: tuple[str, ...] = ()
    loses: Loses = "nothing"
    threads: Threads = "all"
    project: str = ""  # empty for all of the user's projects
    settings: tuple[ClientSetting, ...] = ()

    @property
    def is_removal(self) -> bool:
        return "remove_tools" in self.policy

    def covers(self, is_subagent: bool, project: str) -> bool:
        threads = "subagents" if is_subagent else "main"
        return self.threads in ("all", threads) and self.project in ("", project)


class InForce(NamedTuple):
    """What the user's agents are already set to do."""

    has: Callable[[str, str, ClientSetting], bool] = lambda agent, project, setting: False
    plugins: Mapping[str, Policy] = {}  # by agent

    def holds(self, option: Option) -> bool:
        return bool(option.settings) and all(
            self.has(option.agent, option.project, x) for x in option.settings
        )


NOTHING_IN_FORCE: Final = InForce()


def policy_of(options: Iterable[Option]) -> Policy:
    """Later options replace earlier values, but what they remove adds up."""
    values: dict[str, Any] = {}
    removed: list[str] = []
    for option in options:
        values |= option.policy
        removed += option.policy.get("remove_tools", ())
    values["remove_tools"] = tuple(dict.fromkeys(removed))
    values["defer_tools"] = tuple(tool for tool in values.get("defer_tools", ()) if tool not in removed)
    return Policy(**values)


def as_one(options: Iterable[Option]) -> Option:
    first, *others = options
    changes = [first.change, *(option.change[0].lower() + option.change[1:] for option in others)]
    return replace(
        first,
        change=", ".join(changes[:-1]) + f", and {changes[-1]}" if others else first.change,
        policy={name: value for option in (first, *others) for name, value in option.policy.items()},
        how=tuple(dict.fromkeys(line for option in (first, *others) for line in option.how)),
    )


def file_of(agent: str, project: str) -> str:
    return f"{project}/{_PROJECT_FILES[agent]}" if project else _USER_FILES[agent]


def spelled(agent: str, project: str, setting: ClientSetting) -> str:
    """A setting with one value, as it stands in its file."""
    key, value = ".".join(setting.key), json.encode(setting.value).decode()
    entry = f"{key} = {value}" if agent == "codex" else f'"{key}": {value}'
    return f"{file_of(agent, project)}: {entry}"


def some_of(names: Iterable[str]) -> str:
    every = list(names)
    rest = len(every) - _NAMES_SHOWN
    return ", ".join(every) if rest <= 1 else f"{', '.join(every[:_NAMES_SHOWN])} and {rest} more"
