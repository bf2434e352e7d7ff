"""Words what a survey found: each cost that no setting is sure to remove, with a fix for that agent."""

from collections import defaultdict
from collections.abc import Collection
from typing import Final, Literal, NamedTuple

from turnmeter.engine.cache.causes import REASONS
from turnmeter.engine.cache.fixes import CODING_AGENTS
from turnmeter.model.cost import DOLLAR, Money, dollars
from turnmeter.model.thread import Setup
from turnmeter.reports.advice.results import Finding, Named
from turnmeter.reports.advice.survey import Survey
from turnmeter.reports.advice.unused import unused_names
from turnmeter.reports.advice.waste import LARGE_RESULT
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.units import name_tokens

_LEAST_SHARE: Final = 0.005  # of the agent's bill
_LEAST_COST: Final = DOLLAR // 100
_MOST_NAMES: Final = 20
_MEMORY_FILES: Final = {"claude-code": "CLAUDE.md", "gemini-cli": "GEMINI.md", "cline": ".clinerules"}
# For a model whose name has the word, a cheaper one of its maker.
_CHEAPER_MODELS: Final = {
    **dict.fromkeys(("fable", "mythos", "opus"), "claude-sonnet-5-5"),
    "astra": "gpt-6-sol",
    "gpt-5.6-sol": "gpt-5.6-terra",
    **dict.fromkeys(("gpt-5.4", "gpt-5.5"), "gpt-5.4-mini"),
}


class _Pattern(NamedTuple):
    kind: Literal["setup", "habit", "choice"]
    finding: str  # {times} counts its cases
    how: str  # {memory} is where the agent's standing instructions are, and {cheaper} a cheaper model
    by_agent: dict[str, str] = {}  # in place of `how`


_PATTERNS: Final = {
    "listings": _Pattern(
        "setup",
        "Listing {times} skills and agents that were never used",
        "Uninstall those that you do not want.",
        {"claude-code": "Disable unwanted plugins with /plugin; `turnmeter plugin install` cuts the rest."},
    ),
    "memory_files": _Pattern(
        "setup", "Memory files", "Shorten them, and move what only some tasks need into skills."
    ),
    "hooks": _Pattern(
        "setup",
        "Text that hooks added, {times} time{s}",
        "Have these hooks print nothing unless the model must act on it.",
        {"claude-code": "Have these hooks print nothing unless the model must act on it; /hooks lists them."},
    ),
    "base_prompt": _Pattern(
        "setup",
        "The base prompt, which these logs do not split",
        "Shorten {memory}, and remove the tools that you do not use.",
        {
            "claude-code": "/context names its parts. Newer versions log them, for `advise` to price.",
            "codex": "`codex debug prompt-input` prints it. Newer versions log it, for `advise` to price.",
        },
    ),
    "large_results": _Pattern(
        "habit",
        f"{{times}} tool result{{s}} over {name_tokens(LARGE_RESULT)} tokens",
        "Say in {memory} to search before reading, to read ranges, and to filter long output.",
    ),
    "forks": _Pattern(
        "habit",
        "{times} subagent{s} forked with a parent's long history",
        "Give a subagent a brief, and not the history.",
        {
            "codex": 'Say in AGENTS.md to spawn agents with a brief and fork_turns="none" '
            "(in older versions, fork_context=false)."
        },
    ),
    "commits": _Pattern(
        "habit",
        "{times} call{s} that only staged, committed or pushed, in a large context",
        "Commit yourself, or say in {memory} to stage, commit and push in one command with the last check.",
    ),
    "todo_updates": _Pattern(
        "habit",
        "{times} call{s} that only updated a to-do list, in a large context",
        "Say in {memory} to update the list only together with another tool call.",
    ),
    "polling": _Pattern(
        "habit",
        "{times} call{s} that only waited, in a large context",
        "Say in {memory} to wait once, with a long time-out.",
        {
            "claude-code": "Say in CLAUDE.md to run long commands in the background and await their report.",
            "codex": "Say in AGENTS.md to give long commands a yield_time_ms of 30000 or more.",
        },
    ),
    "failed_tools": _Pattern(
        "habit",
        "{times} call{s} whose every tool failed, in a large context",
        "Put the commands that work into {memory}. A failing test is no waste, but a wrong command is.",
    ),
    "subagent_model": _Pattern(
        "choice",
        "{times} subagent{s} on an expensive model",
        "Try {cheaper} for them, and judge by `turnmeter compare`.",
        {
            "claude-code": 'To try {cheaper}, set CLAUDE_CODE_SUBAGENT_MODEL under "env" in the settings; '
            "CLAUDE_CODE_SUBAGENT_MODEL_FORCE=1 moves every subagent.",
            "codex": 'To try a cheaper one, set agents.default_subagent_model = "{cheaper}".',
        },
    ),
    "image_model": _Pattern(
        "choice",
        "{times} conversation{s} with images, on an expensive model",
        "Price whatif --switch-to {cheaper}, run both on your tasks, and judge by `turnmeter compare`.",
    ),
    "reading_model": _Pattern(
        "choice",
        "{times} call{s} that only read files, on an expensive model",
        "Leave exploring to a subagent on {cheaper}, or price the whole: whatif --switch-to {cheaper}.",
    ),
}


def findings_of(
    agent: str, survey: Survey, billed: Money, prices: Prices, advised: Collection[str]
) -> list[Finding]:
    """`advised` holds the fixes that the advice has already priced."""
    least = max(_LEAST_COST, _LEAST_SHARE * survey.bill)
    findings = []
    for (pattern, fix), names in _groups(survey, prices).items():
        names.sort(key=lambda named: (-named.cost_usd, named.name))
        cost = sum(named.cost_usd for named in names)
        if cost >= dollars(least) and fix not in advised:
            times = sum(named.times for named in names)
            kind, finding, how = _words(agent, pattern, fix, names[0].name)
            findings.append(
                Finding(
                    pattern=pattern,
                    finding=finding.format(times=f"{times:,}", s="s" * (times != 1)),
                    agent=agent,
                    kind=kind,
                    cost_usd=cost,
                    cost_share=cost / dollars(billed) if billed else None,
                    times=times,
                    names=[named for named in names[:_MOST_NAMES] if named.name],
                    how=[how],
                )
            )
    return findings


def _groups(survey: Survey, prices: Prices) -> dict[tuple[str, str], list[Named]]:
    """By pattern, and for cache misses also by fix."""
    groups = defaultdict[tuple[str, str], list[Named]](list)
    for waste, cost in survey.waste_costs.items():
        name = REASONS[waste.name].summary if waste.pattern == "cache_misses" else waste.name
        if not waste.pattern.endswith("_model") or _is_expensive(name, prices):
            groups[waste.pattern, waste.fix].append(Named(name, survey.waste_times[waste], dollars(cost)))
    for name, cost in unused_names(survey).items():
        if name.startswith(("Skill(", "Agent(")):
            groups["listings", ""].append(Named(name, 1, dollars(cost)))
    return groups


def _words(
    agent: str, pattern: str, fix: str, costliest: str
) -> tuple[Literal["setup", "habit", "choice"], str, str]:
    if pattern == "cache_misses":
        return "habit", "{times} cache misses", fix
    kind, finding, how, by_agent = _PATTERNS[pattern]
    memory = _MEMORY_FILES.get(agent, "AGENTS.md") if agent in CODING_AGENTS else "the system prompt"
    return kind, finding, by_agent.get(agent, how).format(memory=memory, cheaper=_cheaper_than(costliest))


def _cheaper_than(model: str) -> str:
    words = {model, *model.split("-")}
    return next((cheaper for word, cheaper in _CHEAPER_MODELS.items() if word in words), "")


def _is_expensive(model: str, prices: Prices) -> bool:
    cheaper = _cheaper_than(model)
    own, other = (prices.rates(Setup(name), None, 0).output for name in (model, cheaper))
    return bool(cheaper) and 0 < other < own
