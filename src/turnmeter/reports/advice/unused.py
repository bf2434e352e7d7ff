"""Options that take out of the starting context what an agent is offered and never uses."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

from msgspec.structs import replace

from turnmeter.reports.advice.options import ClientSetting, InForce, Option, file_of, some_of
from turnmeter.reports.advice.survey import Offer, Survey

_LEAST_CALLS: Final = 100  # that were offered a thing, before its disuse means anything
_MOST_PROJECTS: Final = 5
_DENY: Final = ("permissions", "deny")

# Claude Code's own features rely on these agents. Without that skill, Workflow's definition grows by 18 kB.
_KEPT: Final = frozenset(
    (
        *(f"Agent({name})" for name in ("general-purpose", "claude", "fork", "Explore", "Plan")),
        *("Agent(statusline-setup)", "Agent(claude-code-guide)", "Skill(workflow-authoring)"),
    )
)
# Tools that serve one optional feature. Denying Skill or ToolSearch would make the prefix larger.
OPTIONAL_TOOLS: Final = ("Workflow", "ScheduleWakeup", "ReportFindings", "ListAgents")
_CODEX_AGENT_TOOLS: Final = frozenset(
    (
        *("spawn_agent", "wait_agent", "close_agent", "resume_agent", "interrupt_agent", "followup_task"),
        *("send_input", "send_message", "list_agents", "list_agent_models"),
    )
)


class _Removal(NamedTuple):
    name: str
    setting: ClientSetting | None  # None where only the user can make the change


def unused_names(survey: Survey) -> Counter[str]:
    """What was offered and used in no project, with what it cost."""
    used = _used_names(survey, None)
    costs = Counter[str]()
    for offer, cost in survey.offer_costs.items():
        if not _is_used(offer.name, used):
            costs[offer.name] += cost
    return costs


def unused_options(
    agent: str, selected: Survey, whole: Survey, in_force: InForce, least: float
) -> Iterator[Option]:
    """`whole` is the survey of all the agent's work in the period, which a filter must not hide.

    What cost less than `least` to carry cannot save more, and is left out.
    """
    for project, names in _unused_by_scope(selected, whole).items():
        groups = defaultdict[tuple[bool, bool], list[_Removal]](list)
        for removal in _removals(agent, project, sorted(names), _used_names(whole, project or None)):
            is_held = removal.setting is not None and in_force.has(agent, project, removal.setting)
            groups[removal.name.endswith(")"), is_held].append(removal)
        for (is_listing, is_held), removals in groups.items():
            if not is_held and sum(names[removal.name] for removal in removals) <= least:
                continue
            option = (_listing_option if is_listing else _tool_option)(agent, project, removals)
            yield replace(option, family=f"{option.family} in {project}" + " (held)" * is_held)


def _unused_by_scope(selected: Survey, whole: Survey) -> dict[str, Counter[str]]:
    """Names and their costs, by project. What no project uses stands under "", unless it belongs to one."""
    projects_of = defaultdict[str, list[str]](list)
    for project, name in whole.offer_calls:
        projects_of[name].append(project)
    nowhere = unused_names(whole)
    withdrawn = whole.withdrawn()
    used = {project: _used_names(whole, project) for project in {x.project for x in selected.offer_costs}}
    costs = defaultdict[str, Counter[str]](Counter)
    for (project, name), cost in selected.offer_costs.items():
        is_the_users = name in nowhere and (len(projects_of[name]) > 1 or len(whole.projects) == 1)
        evidence = projects_of[name] if is_the_users else [project]
        is_known = sum(whole.offer_calls[Offer(own, name)] for own in evidence) >= _LEAST_CALLS
        if (
            is_known
            and name not in withdrawn
            and (is_the_users or (project and not _is_used(name, used[project])))
        ):
            costs["" if is_the_users else project][name] += cost
    scopes = sorted(costs, key=lambda scope: (scope != "", -costs[scope].total(), scope))[
        : 1 + _MOST_PROJECTS
    ]
    return {scope: costs[scope] for scope in scopes}


def _used_names(survey: Survey, project: str | None) -> set[str]:
    return {offer.name for offer in survey.used if project in (None, offer.project)}


def _is_used(name: str, used: set[str]) -> bool:
    """A plugin's skill is listed as Skill(plugin:name), and may be loaded without its prefix."""
    kind, inner = _entry_of(name)
    return name in used or (":" in inner and f"{kind}({inner.rpartition(':')[2]})" in used)


def _entry_of(name: str) -> tuple[str, str]:
    """Skill or Agent and its name, for an entry of a listing. Both are empty for a tool."""
    kind, bracket, inner = name.removesuffix(")").partition("(")
    return (kind, inner) if bracket else ("", "")


def _removals(agent: str, project: str, names: list[str], used: set[str]) -> Iterator[_Removal]:
    for name in names:
        if (agent == "claude-code" and (setting := _claude_code_setting(name))) or (
            agent == "codex" and (setting := _codex_setting(name, project, used))
        ):
            yield _Removal(name, setting)
        elif name.startswith("mcp__"):
            yield _Removal(name, None)


def _claude_code_setting(name: str) -> ClientSetting | None:
    kind, inner = _entry_of(name)
    if name in _KEPT:
        return None
    if kind == "Skill":  # the setting has no effect on a plugin's skills
        return None if ":" in inner else ClientSetting(("skillOverrides", inner), "name-only")
    if kind == "Agent" or name in OPTIONAL_TOOLS:
        return ClientSetting(_DENY, name, is_item=True)
    # The setting needs a server's real name, which a tool's name shows only if it has no replaced character.
    if name.startswith("mcp__") and "_" not in (server := name.removeprefix("mcp__")):
        return ClientSetting(("deniedMcpServers",), {"serverName": server}, is_item=True)
    return None


def _codex_setting(name: str, project: str, used: set[str]) -> ClientSetting | None:
    kind, inner = _entry_of(name)
    if kind == "Skill" and ":" not in inner and not project:  # only the user's file can hold this key
        return ClientSetting(("skills", "config"), {"name": inner, "enabled": False}, is_item=True)
    if name in _CODEX_AGENT_TOOLS and used.isdisjoint(_CODEX_AGENT_TOOLS):
        return ClientSetting(("agents", "enabled"), False)
    return None


def _listing_option(agent: str, project: str, removals: list[_Removal]) -> Option:
    entries = [_entry_of(removal.name) for removal in removals]
    skills = [name for kind, name in entries if kind == "Skill"]
    agents = [name for kind, name in entries if kind == "Agent"]
    file = file_of(agent, project)
    how = []
    if skills and agent == "codex":
        how.append(f"{file}: under skills.config, enabled = false for {some_of(skills)}")
    elif skills:
        how.append(
            f'{file}: under "skillOverrides", "name-only" for {some_of(skills)}. They can still be loaded.'
        )
    if agents:
        how.append(f'{file}: under "permissions.deny", Agent(NAME) for {some_of(agents)}')
    verb = "Turn off" if agent == "codex" else "Stop describing"
    counts = (
        f"{len(names)} {noun}{'s' * (len(names) > 1)}"
        for noun, names in (("skill", skills), ("agent", agents))
        if names
    )
    return _option("listings", agent, project, f"{verb} {' and '.join(counts)} never used", removals, how)


def _tool_option(agent: str, project: str, removals: list[_Removal]) -> Option:
    servers = [x.name.removeprefix("mcp__") for x in removals if x.name.startswith("mcp__")]
    tools = [x.name for x in removals if not x.name.startswith("mcp__")]
    by_hand = [x.name.removeprefix("mcp__") for x in removals if not x.setting]
    how = []
    if tools and agent == "codex":
        how.append(f"{file_of(agent, project)}: agents.enabled = false")
    elif tools:
        how.append(f'{file_of(agent, project)}: under "permissions.deny", {", ".join(tools)}')
    if denied := [server for server in servers if server not in by_hand]:
        how.append(f'{file_of(agent, project)}: under "deniedMcpServers", {", ".join(denied)}')
    if by_hand:
        place = "with /mcp" if agent == "claude-code" else f"in {agent}'s MCP settings"
        how.append(f"Disable {', '.join(by_hand)} {place}.")
    what = " and ".join(noun for noun, names in (("tools", tools), ("MCP servers", servers)) if names)
    change = f"Remove {what} never called"
    return _option("tools", agent, project, change, removals, how, f": {some_of(tools + servers)}")


def _option(
    family: str,
    agent: str,
    project: str,
    change: str,
    removals: list[_Removal],
    how: list[str],
    names: str = "",
) -> Option:
    settings = {repr(x.setting): x.setting for x in removals if x.setting}  # several tools may share one
    return Option(
        family=family,
        agent=agent,
        change=change + (f" in {project}" if project else "") + names,
        policy={"remove_tools": tuple(x.name.removeprefix("mcp__") for x in removals)},
        kind="setting",
        how=tuple(how),
        project=project,
        settings=tuple(settings.values()),
    )
