"""What the user's agents are already set to do, so that no advice is offered twice."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from turnmeter.clients.agents import AGENTS
from turnmeter.clients.editor import Setting, SettingsFile, open_settings
from turnmeter.clients.plugin.installation import installed_policy
from turnmeter.errors import TurnmeterError
from turnmeter.reports.advice.options import ClientSetting, InForce
from turnmeter.store.inputs import Inputs


def in_force_for(inputs: Inputs) -> InForce:
    """This machine's settings say nothing about logs from elsewhere."""
    return InForce() if inputs.paths or inputs.demo else in_force()


def in_force() -> InForce:
    @cache
    def files_of(agent: str, project: str) -> list[SettingsFile]:
        """A file that does not load holds nothing."""
        files = []
        for path in (None, AGENTS[agent].project_path(Path(project))) if project else (None,):
            with suppress(OSError, TurnmeterError):
                files.append(open_settings(agent, path))
        return files

    def has(agent: str, project: str, setting: ClientSetting) -> bool:
        return any(file.has(setting_of(setting)) for file in files_of(agent, project))

    return InForce(has, {agent: policy for agent in AGENTS if (policy := installed_policy(agent))})


def setting_of(setting: ClientSetting) -> Setting:
    return Setting(setting.key, setting.value, setting.is_item)
