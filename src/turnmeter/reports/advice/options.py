"""The changes that `advise` may offer, each with the exact way to make it."""

from collections.abc import Iterator
from typing import Any, Final, Literal, NamedTuple

from turnmeter.model.thread import Thread
from turnmeter.rules.caching.table import HOUR, MINUTE
from turnmeter.rules.units import name_frame, name_seconds, name_tokens

# Agents whose requests the user does not write. Any other is taken to be the user's own code.
CODING_AGENTS: Final = frozenset(
    ("claude-code", "codex", "gemini-cli", "opencode", "pi", "copilot", "cline", "roo", "mini-swe-agent")
)
COMPACTION_SIZES: Final = (100_000, 150_000, 200_000, 250_000, 350_000, 500_000)

_CLAUDE_CODE_RESERVE: Final = 33_000  # 2.1.358 compacts this far below the window that it is given
_TURN_CACHING_ON: Final = (
    'Anthropic SDK: messages.create(..., cache_control={"type": "ephemeral"})',
    'LangChain: ChatAnthropic(..., model_kwargs={"cache_control": {"type": "ephemeral"}})',
    "pydantic-ai: AnthropicModelSettings(anthropic_cache_messages=True, anthropic_cache_instructions=True)",
    'LiteLLM: cache_control_injection_points=[{"location": "message", "index": -1}]',
    'Bedrock Converse: end the system prompt and the last message with {"cachePoint": {"type": "default"}}',
)


class Option(NamedTuple):
    family: str  # at most one option of a family is advised
    agent: str
    change: str
    settings: dict[str, Any]  # of a Policy
    how: tuple[str, ...]
    kind: Literal["setting", "code", "habit"]
    lossy: bool = False
    threads: Literal["all", "main", "subagents"] = "all"
    setting: tuple[str, str | int] | None = None  # the key and value in the agent's own settings file

    def covers(self, thread: Thread) -> bool:
        return thread.agent == self.agent and self.threads in (
            "all",
            "subagents" if thread.subagent else "main",
        )


class Traits(NamedTuple):
    """What an agent's history allows."""

    lifetimes: frozenset[int]  # that its models offer
    peak: int
    unused_servers: tuple[str, ...]
    defines_tools: bool
    frames: tuple[tuple[int, int], ...]  # that its vendor advises, if it sends images
    cheaper_model: str = ""


def options_for(agent: str, traits: Traits) -> Iterator[Option]:
    if agent not in CODING_AGENTS:
        yield from _for_own_code(agent, traits)
        return
    if agent == "claude-code":
        yield from _for_claude_code(traits)
    if traits.unused_servers:
        names = ", ".join(traits.unused_servers)
        how = (
            [f"claude mcp remove {name}" for name in traits.unused_servers] if agent == "claude-code" else []
        )
        how = how or [f"Disable {names} in {agent}'s MCP settings."]
        change = f"Remove MCP servers that were never called: {names}"
        yield Option("tools", agent, change, {"remove_tools": traits.unused_servers}, tuple(how), "setting")
    for size in _below(traits.peak):
        if setting := _compaction_setting(agent, size):
            how = [_describe(agent, *setting)]
            yield Option(*_compacting(agent, size), tuple(how), "setting", lossy=True, setting=setting)
    command = {"claude-code": "/clear", "gemini-cli": "/clear"}.get(agent, "a new session")
    change = "Start afresh when you come back after an hour"
    how = [f"After a long break the cache is cold anyway: use {command} unless you need the history."]
    yield Option(
        "restart", agent, change, {"restart_after": HOUR}, tuple(how), "habit", lossy=True, threads="main"
    )


def _below(peak: int) -> list[int]:
    return [size for size in COMPACTION_SIZES if size < peak]


def _compacting(agent: str, size: int) -> tuple[str, str, str, dict[str, Any]]:
    return "compaction", agent, f"Compact at {name_tokens(size)} tokens", {"compact_at": size}


def _compaction_setting(agent: str, size: int) -> tuple[str, int] | None:
    if agent == "claude-code":
        return "autoCompactWindow", size + _CLAUDE_CODE_RESERVE
    return ("model_auto_compact_token_limit", size) if agent == "codex" else None


def _describe(agent: str, key: str, value: str | int) -> str:
    written = f'"{value}"' if isinstance(value, str) else value
    return (
        f"~/.codex/config.toml: {key} = {written}"
        if agent == "codex"
        else f'~/.claude/settings.json: "{key}": {written}'
    )


def _for_claude_code(traits: Traits) -> Iterator[Option]:
    keys: dict[Literal["main", "subagents"], str] = {
        "main": "promptCacheTtl",
        "subagents": "subagentPromptCacheTtl",
    }
    for threads, key in keys.items():
        for ttl in sorted(traits.lifetimes & {5 * MINUTE, HOUR}):
            whose = "subagents'" if threads == "subagents" else "the main conversation's"
            change, setting = f"Set {whose} cache lifetime to {name_seconds(ttl)}", (key, name_seconds(ttl))
            how = (_describe("claude-code", *setting),)
            yield Option(
                key, "claude-code", change, {"ttl": ttl}, how, "setting", threads=threads, setting=setting
            )


def _for_own_code(agent: str, traits: Traits) -> Iterator[Option]:
    def option(family: str, change: str, settings: dict[str, Any], *how: str, lossy: bool = False) -> Option:
        return Option(family, agent, change, settings, how, "code", lossy)

    enforce = "Or save the policy with `advise --save policy.toml`, and pass it to turnmeter.Transcript."
    yield option("cache", "Turn caching on", {"cache": "all"}, *_TURN_CACHING_ON)
    how = "Move dates and other changing text into the last message; `turnmeter cache` names the block."
    yield option("prefix", "Keep the tools and system prompt stable", {"stable_prefix": True}, how)
    for seconds in sorted(traits.lifetimes):
        ttl = name_seconds(seconds)
        how = f'cache_control={{"type": "ephemeral", "ttl": "{ttl}"}}'
        how = f'prompt_cache_options={{"ttl": "{ttl}"}}' if ttl in ("30m", "12h") else how
        yield option("ttl", f"Set the cache lifetime to {ttl}", {"ttl": seconds}, how)
    how = 'Mark them "defer_loading": true, and add the tool search tool.'
    if traits.defines_tools:
        yield option("tools", "Defer tool definitions", {"defer_tools": ("all",)}, how, enforce)
    for size in (50_000, *_below(traits.peak)) if traits.peak > 50_000 else ():
        how = f'context_management={{"edits": [{{"type": "compact_20260112", "trigger": {_trigger(size)}}}]}}'
        other = f'OpenAI: context_management=[{{"type": "compaction", "compact_threshold": {size}}}]'
        yield Option(*_compacting(agent, size), (f"Anthropic: {how}", other, enforce), "code", lossy=True)
    for size in (20_000, 50_000, *_below(traits.peak)[:2]):
        how = f'"type": "clear_tool_uses_20250919", "trigger": {_trigger(size)}, '
        how += f'"clear_at_least": {_trigger(size // 2)}'
        settings = {"clear_at": size, "clear_at_least": size // 2}
        change = f"Clear old tool results at {name_tokens(size)} tokens"
        # One family with compaction: the first to trigger leaves little to the other.
        yield option(
            "compaction",
            change,
            settings,
            f'Anthropic: context_management={{"edits": [{{{how}}}]}}',
            enforce,
            lossy=True,
        )
    if traits.cheaper_model:
        change = f"Try {traits.cheaper_model}"
        how = "Run both on your tasks, and let `turnmeter compare` decide by cost per success."
        yield option("model", change, {"switch_to": traits.cheaper_model}, how, lossy=True)
    for frame in traits.frames[:2]:
        how = f"turnmeter.Screen(capture, model, size={frame}) fits frames and maps clicks back."
        yield option("frame", f"Shrink images to {name_frame(frame)}", {"frame": frame}, how, lossy=True)
    for every in (2, 4, 6, 8, 12, 16, 25) if traits.frames else ():
        settings = {"keep_images": 3, "prune_every": every}
        how = "Drop old images in batches, and put a cache marker just before the oldest that is left."
        yield option(
            "images", f"Keep the last 3 images, pruning every {every}", settings, how, enforce, lossy=True
        )


def _trigger(tokens: int) -> str:
    return f'{{"type": "input_tokens", "value": {tokens}}}'
