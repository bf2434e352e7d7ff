"""What a policy needs of the models it runs on, and what its replay takes for granted."""

from collections.abc import Callable, Iterator, Mapping
from typing import Final, TypeAlias

from turnmeter.engine.cache.compactions import CompactionStats
from turnmeter.engine.replay import delegating, tools
from turnmeter.engine.replay.context import Assumptions, Stated, heavy_rereading
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Setup
from turnmeter.policy.settings import Policy, flag_of
from turnmeter.rules.caching.table import CacheRules, cache_rules
from turnmeter.rules.images import details_of
from turnmeter.rules.models import maker_of
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.units import name_seconds

_Allows: TypeAlias = Callable[[Policy, CacheRules, tuple[str, ...]], bool]  # given the levels of detail
_NEEDS: Final[dict[str, tuple[_Allows, str]]] = {
    "ttl": (lambda policy, rules, _: policy.ttl in rules.lifetimes, "offer that lifetime"),
    "keep_alive": (lambda _, rules, __: rules.renews_without_output, "take keep-alive calls"),
    "defer_tools": (lambda _, rules, __: rules.defers_tools, "defer tools"),
    "programmatic": (lambda _, rules, __: rules.calls_from_code, "call tools from code in Anthropic's way"),
    "detail": (lambda policy, _, details: policy.detail in details, "have that level of detail"),
}


def vet(
    policy: Policy, setups: Mapping[Setup, float | None], prices: Prices, plain: CacheRules | None = None
) -> Iterator[str]:
    """Refuses what none of the models allows, and yields a warning for what only some do."""
    if policy.switch_to:
        other = Setup(policy.switch_to, maker_of(policy.switch_to))
        if prices.rates(other).missing:
            raise TurnmeterError(f"'{policy.switch_to}' is unpriced; add its rates in the settings file.")
        setups = {other: max(filter(None, setups.values()), default=None)}
    rules = {setup: plain or cache_rules(prices.aliased(setup), time) for setup, time in setups.items()}
    for name, (allows, ability) in _NEEDS.items():
        unable = [
            setup
            for setup in rules
            if getattr(policy, name)
            and not allows(policy, rules[setup], details_of(setup, prices.image_rules))
        ]
        models = sorted({setup.model or "an unnamed model" for setup in unable})
        named = ", ".join(models[:3]) + (" and others" if len(models) > 3 else "")
        if unable and len(unable) == len(rules):
            offered = sorted({lifetime for rule in rules.values() for lifetime in rule.lifetimes})
            hint = f" The choices are {' and '.join(map(name_seconds, offered))}." if name == "ttl" else ""
            raise TurnmeterError(
                f"{flag_of(name)} is impossible: {named or 'this model'} cannot {ability}.{hint}"
            )
        if unable:
            yield f"{flag_of(name)} leaves {named} as they ran: they cannot {ability}."
    windows = [prices.rates(setup, time).window for setup, time in setups.items()]
    if policy.compact_at and windows and all(0 < window < policy.compact_at for window in windows):
        raise TurnmeterError(f"--compact-at is beyond the context window of {max(windows):,} tokens.")
    if (policy.clear_at or policy.keep_images is not None) and any(
        rule.refuses_edits for rule in rules.values()
    ):
        yield "Some of these models refuse a history that the client edits; have the server clear it."


def assumptions_of(
    policy: Policy, compactions: Mapping[str, CompactionStats], stated: Stated
) -> Iterator[str]:
    digest = f"{Assumptions().digest_share:.0%} of what it reads (range: 10% to 50%)"
    if policy.cache == "prefix":
        yield "One marker ends the tools and system prompt."
    if policy.cache == "all":
        yield "One marker ends the tools and system prompt, and one the history."
    if policy.ttl or policy.keep_alive:
        yield "A return within the lifetime hits (range: a quarter of the rescued ones miss anyway)."
    if policy.ttl:
        yield "A longer lifetime shares a prefix between threads only where their requests prove it equal."
    if policy.stable_prefix:
        yield "A marker ends the tools and system prompt."
    if policy.keep_alive:
        yield "Keep-alive calls also follow the last call of a session."
    restarts = policy.restart_after or policy.restart_every
    if policy.compact_at or policy.switch_to or restarts:
        for agent, typical in compactions.items() or [("", CompactionStats())]:
            basis = f"As in {agent}'s {typical.measured_on} real ones" if typical.measured_on else "Typically"
            wider = "" if typical.measured_on else ", and a tenth to twice the summary"
            yield (
                f"{basis}, a compaction writes {typical.summary:,} tokens, keeps {typical.kept:,}, takes "
                f"{typical.seconds:.0f} s, and {typical.reread_tokens:,} tokens are then read again "
                f"(range: 0 to {heavy_rereading(typical)[0]:,}{wider})."
            )
    if policy.compact_at:
        yield "Real compactions below the threshold stay. It is raised where it leaves no room."
    if restarts:
        yield "After a fresh start nothing is kept, and as much is read again as after a compaction."
    if policy.clear_at or policy.cap_results or policy.keep_images is not None:
        yield "The agent never asks again for what was cleared or cut."
    if policy.clear_at or policy.keep_images is not None:
        yield "A marker before the oldest block that may go keeps the history up to it cached."
    if policy.delegate_reading:
        yield f"A subagent starts cold with the same prefix, and hands back {digest}, up to 4,000 tokens."
    if policy.programmatic:
        yield (
            f"Inferred: {delegating.SHORTEST_RUN} or more calls in a row to one tool that changes nothing "
            f"are independent, but for the first. The script prints {digest}; its tool adds "
            f"{delegating.CODE_TOOL_TOKENS:,} tokens, and its container is paid for with no free hours."
        )
    if policy.defer_tools:
        yield f"The search tool adds {tools.SEARCH_TOOL_TOKENS} tokens, and each first use a pass."
    if policy.defer_tools or policy.remove_tools:
        yield "Only definitions that the source shows can be taken out."
    if policy.switch_to:
        yield "Token counts scale with the tokenizer, and a thread that outgrows the window compacts."
    if policy.frame or policy.detail or policy.zoom:
        yield "The model acts as well on the smaller images."
    if given := [flag_of(name) for name, value in stated._asdict().items() if value is not None]:
        yield f"What you gave with {', '.join(given)} replaces the figure above, and has no range."
