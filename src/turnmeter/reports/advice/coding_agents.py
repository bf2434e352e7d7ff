"""Options for a coding agent that are one setting or one update."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

from msgspec.structs import replace

from turnmeter.engine.cache.causes import REASONS
from turnmeter.reports.advice.options import COMPACTION_SIZES, ClientSetting, Option, Threads, spelled
from turnmeter.reports.advice.survey import Survey
from turnmeter.rules.caching.table import HOUR, MINUTE, CacheRules
from turnmeter.rules.units import name_seconds, name_tokens

# Misses that one change ends for good. Any other needs a habit.
_MENDED_ONCE: Final = ("prefix_at_prompts", "clock", "nonce")

# With what is added to the size: Claude Code 2.1.358 compacts that far below the window that it is given.
_COMPACTION_KEYS: Final = {
    "claude-code": ("autoCompactWindow", 33_000),
    "codex": ("model_auto_compact_token_limit", 0),
}
_NEARLY_ALL: Final = 0.95
_OUTPUT_LIMITS: Final = (2000, 4000)  # below these, the model fetches back more than replay charges
_LIFETIME_KEYS: Final[dict[Threads, str]] = {"main": "promptCacheTtl", "subagents": "subagentPromptCacheTtl"}


def setting_options(agent: str, survey: Survey, rules: CacheRules, project: str) -> Iterator[Option]:
    """`project` is empty, unless only one project's work was looked at."""
    if agent == "claude-code" and rules.long_lifetime == HOUR:
        yield from _lifetime_options(project)
    if agent == "pi" and rules.long_lifetime == HOUR:
        how = ("Set PI_CACHE_RETENTION=long in your shell's profile.",)
        change = "Set the cache lifetime to 1h"
        yield Option(
            family="lifetime", agent=agent, change=change, policy={"ttl": HOUR}, kind="setting", how=how
        )
    if agent == "codex":
        yield from output_limit_options(project)
    if agent in _COMPACTION_KEYS:
        key, reserve = _COMPACTION_KEYS[agent]
        for size in (size for size in COMPACTION_SIZES if size < survey.peak):
            change = f"Compact at {name_tokens(size)} tokens"
            option = _setting(agent, project, change, {"compact_at": size}, key, size + reserve)
            yield replace(option, family="compaction", loses="context")


def _lifetime_options(project: str) -> Iterator[Option]:
    for threads, key in _LIFETIME_KEYS.items():
        whose = "subagents'" if threads == "subagents" else "the main conversation's"
        for seconds in (5 * MINUTE, HOUR):
            ttl = name_seconds(seconds)
            change = f"Set {whose} cache lifetime to {ttl}"
            yield replace(
                _setting("claude-code", project, change, {"ttl": seconds}, key, ttl), threads=threads
            )


def output_limit_options(project: str) -> Iterator[Option]:
    """For Codex, the gentlest last."""
    for limit in _OUTPUT_LIMITS:
        change = f"Cut tool results to {name_tokens(limit)} tokens"
        option = _setting(
            "codex", project, change, {"tool_output_limit": limit}, "tool_output_token_limit", limit
        )
        yield replace(option, loses="recoverable")


def _setting(
    agent: str, project: str, change: str, policy: dict[str, Any], key: str, value: str | int
) -> Option:
    setting = ClientSetting((key,), value)
    return Option(
        family=key,
        agent=agent,
        change=change,
        policy=policy,
        kind="setting",
        how=(spelled(agent, project, setting),),
        project=project,
        settings=(setting,),
    )


def update_options(agent: str, survey: Survey) -> Iterator[Option]:
    """A replay mends every avoidable change of the prefix, so the fix must fit nearly all of them."""
    changes = Counter(
        {
            waste: cost
            for waste, cost in survey.waste_costs.items()
            if waste.pattern == "cache_misses"
            and REASONS[waste.name].avoidable
            and REASONS[waste.name].cause in ("system_changed", "tools_changed")
        }
    )
    for waste, cost in changes.most_common(1):
        if waste.name in _MENDED_ONCE and cost >= _NEARLY_ALL * changes.total():
            misses = f"{survey.waste_times[waste]:,} cache misses"
            yield Option(
                family="update",
                agent=agent,
                change=f"Keep the system prompt stable, which ends {misses}",
                policy={"stable_prefix": True},
                kind="update",
                how=(waste.fix,),
            )
