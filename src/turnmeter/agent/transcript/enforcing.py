"""Decides whether a policy can be enforced on a model, and through which API."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Final, TypeAlias

from msgspec.structs import replace

from turnmeter.agent.transcript.api import Api
from turnmeter.agent.transcript.messages import Messages
from turnmeter.agent.transcript.responses import Responses
from turnmeter.engine.replay.compatibility import check_compatibility
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Setup
from turnmeter.policy.compacting import WINDOW_SHARE
from turnmeter.policy.settings import AS_RAN, EVERY_TOOL, MODEL_CHOICES, Policy
from turnmeter.rules.caching.table import cache_rules
from turnmeter.rules.models import maker_of
from turnmeter.rules.prices.lookup import Prices
from turnmeter.settings import load_settings

PolicySource: TypeAlias = Policy | Mapping[str, Any] | str | PathLike[str] | None

_APIS: Final[dict[str, type[Api]]] = {"anthropic": Messages, "openai": Responses}
_FOR_CODING_AGENTS: Final = {
    "shorten_listings": "defer_tools",
    "shorten_results": "cap_results",
    "tool_output_limit": "cap_results",
    "trim": "clear_at",
}


def policy_of(given: PolicySource) -> Policy:
    if given is None or isinstance(given, Policy):
        return given or AS_RAN
    try:
        return Policy.of(given) if isinstance(given, Mapping) else Policy.load(given)
    except OSError as error:
        raise TurnmeterError(f"{given}: {error.strerror}") from None


def api_for(model: str, platform: str, policy: Policy) -> Api:
    for name, remedy in MODEL_CHOICES.items():
        if name in policy.changed():
            raise TurnmeterError(f"{name} is the model's choice: take it out of the policy, and {remedy}")
    for name, nearest in _FOR_CODING_AGENTS.items():
        if getattr(policy, name):
            raise TurnmeterError(f"{name} is a setting for coding agents: use {nearest} instead")
    if EVERY_TOOL in policy.remove_tools:
        raise TurnmeterError(
            "remove_tools must name its tools: which ones go uncalled is known only afterwards"
        )
    prices = Prices(load_settings())
    given, setup = Setup(model, platform=platform), Setup(policy.switch_to or model, platform=platform)
    maker, known = maker_of(prices.aliased(given).model), prices.aliased(setup)
    if maker not in _APIS:
        raise TurnmeterError(
            f"'{model}' is not a model of Anthropic or OpenAI; if it is an alias, add it to settings.toml"
        )
    if maker_of(known.model) != maker:
        raise TurnmeterError(
            f"switch_to = '{setup.model}' needs another client: name it as the model instead"
        )
    if policy.switch_to and not policy.compact_at:  # as in the replay, work that outgrows the window compacts
        window = prices.rates(setup).window
        if 0 < window < prices.rates(given).window and window * WINDOW_SHARE > (policy.clear_at or 0):
            policy = replace(policy, compact_at=round(window * WINDOW_SHARE))
    list(
        check_compatibility(policy.without("switch_to"), {setup: None}, prices)
    )  # it refuses what `whatif` would
    return _APIS[maker](setup, cache_rules(known), policy)
