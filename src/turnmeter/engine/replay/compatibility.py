"""What a policy needs of the models it runs on, and what its replay takes for granted."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Final, TypeAlias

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
_ENFORCED_IN: Final = {
    "shorten_listings": "claude-code",
    "shorten_results": "claude-code",
    "trim": "claude-code",
    "tool_output_limit": "codex",
}


def check_agents(policy: Policy, agents: Collection[str]) -> Iterator[str]:
    """Warns of a setting that is priced for agents in which nothing enforces it."""
    for name, able in _ENFORCED_IN.items():
        if getattr(policy, name) and (others := sorted(set(agents) - {able})):
            yield f"{flag_of(name)} works only in {able}, but is priced for {', '.join(others)} here."


def check_compatibility(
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
    yield from _check_context(policy, setups, rules.values(), prices)


def _check_context(
    policy: Policy, setups: Mapping[Setup, float | None], rules: Iterable[CacheRules], prices: Prices
) -> Iterator[str]:
    windows = [prices.rates(setup, time).window for setup, time in setups.items()]
    if policy.compact_at and windows and all(0 < window < policy.compact_at for window in windows):
        raise TurnmeterError(f"--compact-at is beyond the context window of {max(windows):,} tokens.")
    if (policy.clear_at or policy.keep_images is not None) and any(rule.refuses_edits for rule in rules):
        yield "Some of these models refuse a history that the client edits; have the server clear it."
