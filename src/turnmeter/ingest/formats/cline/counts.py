"""Makes a task's counts disjoint. Each of Cline's providers fills the same four fields in its own way."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

from turnmeter.ingest.hidden_usage import find_cache_writes, find_reasoning, list_rates, move_to_cache_writes
from turnmeter.model.thread import Call, Flag

# Providers, by their ids in Cline's source. `openai` is any OpenAI-compatible host.
_INPUT_INCLUDES_CACHE: Final = {
    *("doubao", "fireworks", "hicap", "litellm", "lmstudio", "oca"),
    *("openai", "openai-codex", "qwen", "requesty", "xai", "zai"),
}
_INPUT_LEAVES_OUT_CACHE: Final = {"anthropic", "bedrock", "claude-code", "minimax"}
_LOGS_MISSES_AS_WRITES: Final = {"deepseek", "doubao", "fireworks", "hicap", "openai", "qwen", "xai"}


class LoggedCall(NamedTuple):
    call: Call
    provider: str  # empty if the task does not name it
    is_disjoint: bool = False  # known to be so already


def correct_counts(logged: Sequence[LoggedCall]) -> None:
    # One call with more cached than input shows that its provider leaves the cache out.
    disjoint = _INPUT_LEAVES_OUT_CACHE | {
        provider for call, provider, _ in logged if call.cache_write + call.cache_read > call.input
    }
    for call, provider, is_disjoint in logged:
        if not is_disjoint and provider not in disjoint and _includes_cache(call, provider):
            call.input -= call.cache_write + call.cache_read
        if provider in _LOGS_MISSES_AS_WRITES and call.setup.provider != "anthropic":
            call.input += call.cache_write
            call.cache_write = 0
            call.flags &= ~Flag.LIFETIME_UNKNOWN
    steps = [call for call, _, _ in logged if call.is_step]
    _find_writes(steps)
    find_reasoning(call for call in steps if call.setup.provider == "google")  # thoughts are only in the cost


def _includes_cache(call: Call, provider: str) -> bool:
    """The other providers changed their way over time. The stated cost tells which way a call took."""
    cached = call.cache_write + call.cache_read
    if provider in _INPUT_INCLUDES_CACHE or (provider == "deepseek" and cached == call.input):
        return True
    if not (cached and call.recorded_cost and (rates := list_rates(call))):
        return False
    cost_if_included = rates.cost(call) - cached * rates.input
    return abs(call.recorded_cost - cost_if_included) < abs(call.recorded_cost - rates.cost(call))


def _find_writes(steps: list[Call]) -> None:
    """Through gateways, Cline long logged no writes at all. Claude reads only what was written before."""
    setups_with_writes = {call.setup for call in steps if call.cache_write}
    for call in steps:
        if call.setup not in setups_with_writes:
            find_cache_writes(call)
    for call, following in pairwise(steps):
        is_unknown = not call.cache_write and call.setup not in setups_with_writes
        is_claude = call.setup.provider == "anthropic" and call.setup == following.setup
        if is_unknown and is_claude and not _was_billed_as_logged(call):
            written = following.cache_read - call.cache_read
            if 0 < written <= call.input:
                move_to_cache_writes(call, written)


def _was_billed_as_logged(call: Call) -> bool:
    """These gateways state what they charged. Elsewhere, Cline works a cost out from the same counts."""
    rates = list_rates(call) if call.setup.platform in ("cline", "openrouter") else None
    return rates is not None and call.recorded_cost == rates.cost(call)
