"""Says in words what the replay of a policy takes for granted."""

from collections.abc import Iterator, Mapping
from typing import Final

from turnmeter.engine.cache.compactions import CompactionStats
from turnmeter.engine.replay import delegating, tools
from turnmeter.engine.replay.assumptions import Assumptions, Stated, heavy_rereading
from turnmeter.engine.replay.fetching import FETCH_RATES
from turnmeter.policy.settings import Policy, flag_of

_DIGEST: Final = f"{Assumptions().digest_share:.0%} of what it reads (range: 10% to 50%)"


def _fetched(rate_name: str, what: str) -> str:
    rate = FETCH_RATES[rate_name]
    return f"{rate.tokens:.0%} of {what} is fetched back, with an extra call for one in {1 / rate.calls:.0f}"


def _as_measured(*facts: str) -> str:
    return f"As measured on public logs, {'; '.join(facts)} (range: none to half as much again)."


# Each sentence, with the settings that call for it.
_SENTENCES: Final = {
    "A return within the lifetime hits (range: a quarter of the rescued ones miss anyway).": "ttl keep_alive",
    "A longer lifetime shares a prefix between threads only where their requests prove it equal.": "ttl",
    "A marker ends the tools and system prompt.": "stable_prefix",
    "Keep-alive calls also follow the last call of a session.": "keep_alive",
    "Real compactions below the threshold stay. After a compaction, a context must grow by a tenth "
    "before the next.": "compact_at",
    "After a fresh start nothing is kept, and as much is read again as after a compaction.": (
        "restart_after restart_every"
    ),
    "The agent never asks again for what was cleared or cut.": "clear_at cap_results keep_images",
    "A marker before the oldest block that may go keeps the history up to it cached.": "clear_at keep_images",
    f"A subagent starts cold with the same prefix, and hands back {_DIGEST}, up to 4,000 tokens.": (
        "delegate_reading"
    ),
    f"Inferred: {delegating.SHORTEST_RUN} or more calls in a row to one tool that changes nothing are "
    f"independent, but for the first. The script prints {_DIGEST}; its tool adds "
    f"{delegating.CODE_TOOL_TOKENS:,} tokens, and its container is paid for with no free hours.": (
        "programmatic"
    ),
    f"The search tool adds {tools.SEARCH_TOOL_TOKENS} tokens, and each first use a pass.": "defer_tools",
    "Only definitions that the source shows can be taken out.": "defer_tools remove_tools",
    "The agent chooses skills and subagents as well from their shorter entries.": "shorten_listings",
    "Token counts scale with the tokenizer, and a thread that outgrows the window compacts.": "switch_to",
    "The model acts as well on the smaller images.": "frame detail zoom",
    _as_measured(_fetched("shortened", "what is cut from results")): "shorten_results",
    _as_measured(_fetched("limited", "what Codex cuts from results")): "tool_output_limit",
    _as_measured(
        _fetched("trimmed files", "trimmed files"), _fetched("trimmed others", "other trimmed text")
    ): "trim",
    "After a trim, all but the tools and system prompt is written to the cache again.": "trim",
    "The client's own compaction waits until the context is as large as it was then.": (
        "trim shorten_results tool_output_limit"
    ),
}
_MARKERS: Final = {
    "prefix": "One marker ends the tools and system prompt.",
    "all": "One marker ends the tools and system prompt, and one the history.",
}


def assumptions_of(
    policy: Policy, compactions: Mapping[str, CompactionStats], stated: Stated
) -> Iterator[str]:
    if policy.cache in _MARKERS:
        yield _MARKERS[policy.cache]
    if policy.compact_at or policy.switch_to or policy.restart_after or policy.restart_every:
        for agent, typical in compactions.items() or [("", CompactionStats())]:
            yield _compaction(agent, typical)
    changed = set(policy.changed())
    yield from (sentence for sentence, names in _SENTENCES.items() if changed.intersection(names.split()))
    if given := [flag_of(name) for name, value in stated._asdict().items() if value is not None]:
        yield f"What you gave with {', '.join(given)} replaces the figure above, and has no range."


def _compaction(agent: str, typical: CompactionStats) -> str:
    basis = f"As in {agent}'s {typical.measured_on} real ones" if typical.measured_on else "Typically"
    wider = "" if typical.measured_on else ", and a tenth to twice the summary"
    return (
        f"{basis}, a compaction writes {typical.summary:,} tokens, keeps {typical.kept:,}, takes "
        f"{typical.seconds:.0f} s, and {typical.reread_tokens:,} tokens are then read again "
        f"(range: 0 to {heavy_rereading(typical)[0]:,}{wider})."
    )
