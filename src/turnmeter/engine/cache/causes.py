"""Why a cache misses."""

from typing import Final, NamedTuple

REPORTED: Final = "reported"  # by the server
PROVEN: Final = "proven"  # by a difference between the two requests
INFERRED: Final = "inferred"
UNKNOWN: Final = "unknown"


class Reason(NamedTuple):
    cause: str  # the broad kind, in the words that servers use
    summary: str
    avoidable: bool = True  # by keeping the prompt stable


REASONS: Final = {
    "idle": Reason("expired", "idle past the cache's lifetime", avoidable=False),
    "lifetime_dropped": Reason("expired", "idle after the lifetime dropped", avoidable=False),
    "tools": Reason("tools_changed", "the tool set changed"),
    "tool_order": Reason("tools_changed", "tools sent in another order"),
    "tool_clock": Reason("tools_changed", "a clock in a tool definition"),
    "system": Reason("system_changed", "the system prompt changed"),
    "clock": Reason("system_changed", "a clock in the system prompt"),
    "nonce": Reason("system_changed", "a per-request header behind a gateway"),
    "resumed": Reason("messages_changed", "history rebuilt on resume", avoidable=False),
    "resumed_system": Reason("system_changed", "system prompt rebuilt on resume", avoidable=False),
    "server_notes": Reason("system_changed", "an MCP server connected late"),
    "prefix_at_prompts": Reason("system_changed", "all is lost at prompt after prompt"),
    "history_at_prompt": Reason("messages_changed", "the client changed the history at a prompt"),
    "instructions": Reason("messages_changed", "an instruction file changed"),
    "pruned": Reason("messages_changed", "old tool results pruned"),
    "images_trimmed": Reason("messages_changed", "keep-last-N images trimmed"),
    "temporary_text": Reason("messages_changed", "temporary text on the last message"),
    "thinking_dropped": Reason(
        "messages_changed", "earlier thinking dropped at a new prompt", avoidable=False
    ),
    "history": Reason("messages_changed", "an earlier message changed"),
    "model": Reason("model_changed", "another model or speed"),
    "setting": Reason("settings_changed", "a setting such as effort changed"),
    "routing_key": Reason("settings_changed", "prompt_cache_key changed"),
    "lookback": Reason("beyond_lookback", "over 20 blocks since the last marker"),
    "no_marker": Reason("not_cached", "caching is off"),
    "history_unmarked": Reason("not_cached", "only the prefix is marked"),
    "below_minimum": Reason("below_minimum", "the marked prefix is too short to cache"),
    "never_read": Reason("never_read", "written and never read", avoidable=False),
    "parallel_start": Reason("parallel_start", "siblings started at once, each cold", avoidable=False),
    "unexplained": Reason("unexplained", "nothing in the source explains it", avoidable=False),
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
