"""What `plugin install` puts in place for each agent, and how it is taken away again."""

import shlex
import shutil
import sys
from contextlib import suppress
from math import inf
from pathlib import Path
from string import Template
from typing import Final

from msgspec import DecodeError, Struct, json

from turnmeter.clients.plugin.aside import remove_unused_since
from turnmeter.clients.plugin.records import PLUGIN_FOLDER
from turnmeter.errors import TurnmeterError
from turnmeter.policy.settings import AS_RAN, Policy
from turnmeter.settings import home, private_folder, write_atomically

ENFORCED: Final = {
    "claude-code": (
        "defer_tools",
        "shorten_listings",
        "keep_listed",
        "shorten_results",
        "trim",
        "trim_keep",
        "trim_repay",
        "trim_fold",
    ),
    "codex": ("tool_output_limit",),
}
_SHIM: Final = Path(__file__).with_name("shim")
_COMMAND_FILE: Final = "hooks/worker-command.js"


class Installation(Struct, frozen=True):
    policy: Policy
    holdout: float
    installed_at: float
    folder: str = ""  # where the shim is; Codex has none
    made_folders: tuple[str, ...] = ()  # above it, innermost first


def installation_of(agent: str) -> Installation | None:
    path = _path_of(agent)
    try:
        return json.decode(path.read_bytes(), type=Installation)
    except FileNotFoundError:
        return None
    except DecodeError as error:
        raise TurnmeterError(f"{path} is damaged ({error}); remove it and install again") from None


def installed_policy(agent: str) -> Policy | None:
    installation = installation_of(agent)
    return installation.policy if installation else None


def _path_of(agent: str) -> Path:
    return home() / PLUGIN_FOLDER / f"{agent}.json"


def enforced_part(policy: Policy, agent: str) -> Policy:
    return policy.without(*(name for name in AS_RAN.__struct_fields__ if name not in ENFORCED[agent]))


def python_command(module: str) -> list[str]:
    """By its full path, since the agent may have another PATH. -P keeps out the project's modules."""
    return [Path(sys.executable).as_posix(), "-P", "-m", module]


def save_installation(agent: str, installation: Installation) -> None:
    private_folder(PLUGIN_FOLDER)
    write_atomically(_path_of(agent), json.format(json.encode(installation)))


def shim_files() -> dict[str, bytes]:
    """The plugin's folder as Claude Code expects it. The manifest is last, so that it never loads in part."""
    worker = {
        "argv": python_command("turnmeter.clients.plugin.worker"),
        "env": {"TURNMETER_HOME": str(home().absolute())},
    }
    skill = Template((_SHIM / "SKILL.md").read_text("utf-8"))
    manifest = {
        "name": "turnmeter",
        "description": "Cuts the bill without summarising. Remove it with `turnmeter plugin uninstall`.",
    }
    return {
        _COMMAND_FILE: b"export const WORKER = " + json.encode(worker) + b"\n",
        **{f"hooks/{script.name}": script.read_bytes() for script in sorted(_SHIM.glob("*.js"))},
        "hooks/hooks.json": json.encode({"modules": ["./mod.js"]}),
        "skills/cost/SKILL.md": skill.safe_substitute(
            TURNMETER=shlex.join(python_command("turnmeter"))
        ).encode(),
        ".claude-plugin/plugin.json": json.encode(manifest),
    }


def is_shim(folder: Path) -> bool:
    return (folder / _COMMAND_FILE).is_file()


def remove_installation(agent: str, installation: Installation) -> None:
    if installation.folder:
        if is_shim(Path(installation.folder)):
            shutil.rmtree(installation.folder)
        remove_unused_since(inf)
    for folder in installation.made_folders:
        with suppress(OSError):  # it has come to hold other files
            Path(folder).rmdir()
    own = home() / PLUGIN_FOLDER
    _path_of(agent).unlink()
    if not any(own.glob("*.json")):
        shutil.rmtree(own)
    elif installation.folder:
        for records in own.glob("*/"):
            shutil.rmtree(records)
