"""Why a cache misses, and what to do about it."""

from typing import Final, NamedTuple

REPORTED: Final = "reported"  # by the server
PROVEN: Final = "proven"  # by a difference between the two requests
INFERRED: Final = "inferred"
UNKNOWN: Final = "unknown"


class Reason(NamedTuple):
    cause: str  # the broad kind, in the words that servers use
    summary: str
    fix: str
    avoidable: bool = True  # by keeping the prompt stable


REASONS: Final = {
    "idle": Reason(
        "expired", "idle past the cache's lifetime", "Price a longer lifetime: whatif --ttl 1h.", False
    ),
    "lifetime_dropped": Reason(
        "expired",
        "idle after the lifetime dropped",
        "Set the lifetime yourself; plans and proxies change it.",
        False,
    ),
    "tools": Reason(
        "tools_changed", "the tool set changed", "Connect servers before the first call; defer the rest."
    ),
    "tool_order": Reason(
        "tools_changed", "tools sent in another order", "Sort the tools, and lists inside them."
    ),
    "tool_clock": Reason(
        "tools_changed", "a clock in a tool definition", "Move the date into the last message."
    ),
    "system": Reason("system_changed", "the system prompt changed", "Append new instructions as a message."),
    "clock": Reason("system_changed", "a clock in the system prompt", "Move the date into the last message."),
    "nonce": Reason(
        "system_changed",
        "a per-request header behind a gateway",
        "Have the gateway drop the billing header block.",
    ),
    "resumed": Reason(
        "messages_changed",
        "history rebuilt on resume",
        "Keep the client running, or compact before resuming.",
        False,
    ),
    "resumed_system": Reason(
        "system_changed", "system prompt rebuilt on resume", "Keep the client running between prompts.", False
    ),
    "server_notes": Reason(
        "system_changed", "an MCP server connected late", "Connect servers before you start."
    ),
    "prefix_at_prompts": Reason(
        "system_changed",
        "all is lost at prompt after prompt",
        "Look for a clock in the client's system prompt.",
    ),
    "history_at_prompt": Reason(
        "messages_changed", "the client changed the history at a prompt", "Suspect hooks that add context."
    ),
    "instructions": Reason(
        "messages_changed", "an instruction file changed", "Edit instruction files between sessions."
    ),
    "pruned": Reason(
        "messages_changed", "old tool results pruned", "Clear in batches: whatif --clear-at-least."
    ),
    "images_trimmed": Reason(
        "messages_changed",
        "keep-last-N images trimmed",
        "Prune in batches: whatif --keep-images 3 --prune-every 8.",
    ),
    "temporary_text": Reason(
        "messages_changed",
        "temporary text on the last message",
        "Put the marker before text that will not stay.",
    ),
    "thinking_dropped": Reason(
        "messages_changed",
        "earlier thinking dropped at a new prompt",
        "Newer models keep their thinking.",
        False,
    ),
    "history": Reason("messages_changed", "an earlier message changed", "Only ever append to the history."),
    "model": Reason("model_changed", "another model or speed", "Switch between sessions, or in a subagent."),
    "setting": Reason(
        "settings_changed", "a setting such as effort changed", "Choose it before the first call."
    ),
    "routing_key": Reason(
        "settings_changed", "prompt_cache_key changed", "Use one key for a whole conversation."
    ),
    "lookback": Reason("beyond_lookback", "over 20 blocks since the last marker", "Add a marker in between."),
    "no_marker": Reason("not_cached", "caching is off", 'Send cache_control={"type": "ephemeral"}.'),
    "history_unmarked": Reason("not_cached", "only the prefix is marked", "Also mark the last message."),
    "below_minimum": Reason(
        "below_minimum", "the marked prefix is too short to cache", "Mark a later block, or drop the marker."
    ),
    "never_read": Reason("never_read", "written and never read", "Mark only what is sent again.", False),
    "parallel_start": Reason(
        "parallel_start",
        "siblings started at once, each cold",
        "Start one, and the rest once it answers.",
        False,
    ),
    "unexplained": Reason(
        "unexplained", "nothing in the source explains it", "It may be the provider's doing.", False
    ),
}

# What Anthropic's and OpenAI's diagnostics say. Their other values name no cause.
SERVER_REASONS: Final = {
    "tools_changed": "tools",
    "system_changed": "system",
    "messages_changed": "history",
    "input_changed": "history",
    "context_compacted": "history",
    "model_changed": "model",
    "prompt_cache_key_changed": "routing_key",
    "service_tier_changed": "setting",
    "text_format_changed": "setting",
    "reasoning_effort_changed": "setting",
    "verbosity_changed": "setting",
}
