"""What to do about a cache miss. A fix is named only where that client and provider allow it."""

from typing import Final, Literal, NamedTuple

from turnmeter.engine.cache.chain import Link
from turnmeter.model.thread import Thread
from turnmeter.rules.units import name_seconds

# Agents whose requests the user does not write. Any other is taken to be the user's own code.
CODING_AGENTS: Final = frozenset(
    ("claude-code", "codex", "gemini-cli", "opencode", "pi", "copilot", "cline", "roo", "mini-swe-agent")
)


class Fix(NamedTuple):
    text: str
    # With "nothing", the text only says why nothing can be done.
    changes: Literal["habit", "lifetime", "nothing"] = "habit"


_CLIENT_DECIDES: Final = Fix(
    "The client builds its requests this way, and no known setting changes it.", "nothing"
)

_FOR_ALL: Final = {
    "nonce": Fix("Have the gateway drop the billing header block."),
    "resumed": Fix("Keep the client running, or compact before you leave it."),
    "resumed_system": Fix("Keep the client running between prompts."),
    "server_notes": Fix("Wait until your MCP servers have connected before the first prompt."),
    "instructions": Fix("Edit instruction files between sessions."),
    "model": Fix("Switch between sessions, or in a subagent."),
    "setting": Fix("Choose such settings before the first call."),
    "thinking_dropped": Fix("This model drops its thinking; newer models keep theirs.", "nothing"),
    "unexplained": Fix("It may be the provider's doing.", "nothing"),
}
_FOR_CODING_AGENTS: Final = {
    "tools": Fix("Add and remove MCP servers, plugins and agents between sessions."),
    "system": Fix("Change modes, styles and instruction files between sessions."),
    "prefix_at_prompts": Fix("Update the client, and look for a clock in what you add to its system prompt."),
    "clock": Fix("Update the client, and look for a clock in what you add to its system prompt."),
    "no_marker": Fix("Check that neither the client's settings nor a gateway turn caching off."),
}
_FOR_ONE_AGENT: Final = {
    ("pi", "prefix_at_prompts"): Fix("Update pi: older versions put the time of day in the system prompt."),
    ("claude-code", "history_at_prompt"): Fix(
        "Update Claude Code. If the misses stay, turn off hooks that add context at a prompt."
    ),
    ("claude-code", "no_marker"): Fix(
        "Unset DISABLE_PROMPT_CACHING, and check that no gateway strips markers."
    ),
}
_FOR_OWN_CODE: Final = {
    "tools": Fix("Give every tool before the first call, and keep the list as it is."),
    "tool_order": Fix("Sort the tools, and lists inside them."),
    "tool_clock": Fix("Move the date into the last message."),
    "system": Fix("Append new instructions as a message."),
    "clock": Fix("Move the date into the last message."),
    "prefix_at_prompts": Fix("Look for a clock in the system prompt."),
    "history_at_prompt": Fix("Only ever append to the history."),
    "history": Fix("Only ever append to the history."),
    "pruned": Fix("Clear in batches: whatif --clear-at 100k --clear-at-least 40k."),
    "images_trimmed": Fix("Prune in batches: whatif --keep-images 3 --prune-every 8."),
    "temporary_text": Fix("Leave the text in the history, or put the marker before it."),
    "routing_key": Fix("Use one key for a whole conversation."),
    "lookback": Fix("Add a marker in between."),
    "no_marker": Fix('Send cache_control={"type": "ephemeral"}.'),
    "history_unmarked": Fix("Also mark the last message."),
    "below_minimum": Fix("Mark a later block, or drop the marker."),
    "never_read": Fix("Mark only what is sent again."),
    "parallel_start": Fix("Start one, and the rest once it answers."),
}
_FOR_BEDROCK: Final = {
    "no_marker": Fix(
        "Mark the last message: with a cachePoint in Converse, or with cache_control on its block."
    )
}
_WITHOUT_MARKERS: Final = {
    "temporary_text": Fix("Leave the text in the history."),
    "never_read": Fix(
        "This provider writes to the cache unless it is told to use explicit markers only.", "nothing"
    ),
}

_BEFORE_A_BREAK: Final = "Compact before a long break, or start a new session after it."


def fix_for(reason: str, thread: Thread, link: Link) -> Fix:
    if reason in ("idle", "lifetime_dropped"):
        return _after_expiry(thread, link)
    if thread.agent in CODING_AGENTS:
        fixes = (
            _FOR_ONE_AGENT.get((thread.agent, reason)),
            _FOR_CODING_AGENTS.get(reason),
            _FOR_ALL.get(reason),
        )
        return next(filter(None, fixes), _CLIENT_DECIDES)
    if link.call.setup.platform == "bedrock" and reason in _FOR_BEDROCK:
        return _FOR_BEDROCK[reason]
    if not link.rules.needs_markers and reason in _WITHOUT_MARKERS:
        return _WITHOUT_MARKERS[reason]
    return _FOR_OWN_CODE.get(reason) or _FOR_ALL[reason]


def _after_expiry(thread: Thread, link: Link) -> Fix:
    """A longer lifetime helps only if there is one, it spans the gap, and the client can ask for it."""
    longest = link.rules.long_lifetime
    if not longest:
        return Fix(f"This model has no longer lifetime. {_BEFORE_A_BREAK}")
    if (link.gap or 0) > longest:
        return Fix(f"No lifetime covers such a gap. {_BEFORE_A_BREAK}")
    ttl = name_seconds(longest)
    price = f"Price a longer lifetime: whatif --ttl {ttl}."
    if thread.agent not in CODING_AGENTS:
        return Fix(price, "lifetime")
    if link.rules.needs_markers and thread.agent == "claude-code":
        key = "subagentPromptCacheTtl" if thread.subagent else "promptCacheTtl"
        return Fix(f'{price} The setting is "{key}": "{ttl}".', "lifetime")
    if link.rules.needs_markers and thread.agent == "pi":
        return Fix(f"{price} The setting is PI_CACHE_RETENTION=long.", "lifetime")
    return Fix(f"This client has no setting for the lifetime. {_BEFORE_A_BREAK}")
