"""What a model event was billed for: Inspect's counts, with the tier and lifetime that they leave out.

Inspect keeps the provider's response only for a model's first calls in a sample. Later ones go by those.
"""

from dataclasses import dataclass, field
from typing import Any, Final

from msgspec.structs import asdict, replace

from turnmeter.ingest.calls import (
    flag_gaps,
    identify,
    money,
    seconds,
    setup_of,
    tier_of,
    uncached,
    version_numbers,
)
from turnmeter.ingest.documents import parse
from turnmeter.ingest.formats.inspect_ai.records import ApiCall, Config, Evaluation, Event, Output, Usage
from turnmeter.model.thread import Call, Flag, Setup
from turnmeter.providers import anthropic
from turnmeter.providers.wire import MALFORMED
from turnmeter.rules.models import bedrock_region

_OPTIONS: Final = ("service_tier", "speed", "inference_geo")
_SHORT_LIFETIME: Final = 300  # seconds
_AUTO_LIFETIME_SINCE: Final = (0, 3, 264)


@dataclass
class _Terms:
    """What is known so far of how one model is called in a sample."""

    options: dict[str, Any] = field(default_factory=dict)  # the provider's names and values
    lifetime: str = ""  # 5m or 1h; empty while unknown
    is_automatic: bool = False  # it moves to 1h for good once the cache has expired
    cached_at: float | None = None


class Billing:
    """Makes the calls of one sample, in order."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._version = evaluation.packages.get("inspect_ai", "")
        self._terms: dict[tuple[str, str], _Terms] = {}

    def calls_of(self, event: Event, output: Output, thread_id: str) -> list[Call]:
        """The request, after any passes that were billed beside it."""
        config = parse(event.config or b"{}", Config)
        api_call = parse(event.call, ApiCall) if bytes(event.call).startswith(b"{") else ApiCall()
        response = api_call.response if isinstance(api_call.response, dict) else {}
        start = seconds(event.timestamp)
        call = call_of(output.usage or Usage(), start, self._setup_of(event, output, config))
        call.start, call.end = start, seconds(event.completed)
        call.error = "error" if event.error else ""
        call.id = output.response_id or ""
        identify(call, f"inspect:{event.uuid or f'{thread_id}:{start}'}")

        terms = self._terms_of(event)
        of_this_call = _options_in(config.extra_body or {})
        if api_call.request and not of_this_call:  # then they came with the model, and stay
            terms.options |= _options_in(asdict(api_call.request))
        call.setup = _with_options(call.setup, terms.options | of_this_call | _options_in(response))
        if config.batch:
            call.setup = replace(call.setup, tier="batch")
        if call.setup.provider != "anthropic":
            return [call]
        _set_lifetime(call, terms, response)
        return _with_passes(call, response or _fallback_of(output))

    def _setup_of(self, event: Event, output: Output, config: Config) -> Setup:
        asked = setup_of(str(event.model))
        if (on_platform := setup_of(asked.model)).platform:  # as in anthropic/bedrock/…
            asked = on_platform
        service = asked.platform or asked.provider
        setup = setup_of(output.model or asked.model, service, self._version, config.reasoning_effort or "")
        return replace(setup, region=bedrock_region(asked.model))  # an answer names the model without it

    def _terms_of(self, event: Event) -> _Terms:
        model, role = str(event.model), str(event.role or "")
        if (model, role) not in self._terms:
            evaluation = self._evaluation
            given = (evaluation.model_roles or {}).get(role)
            if isinstance(given, dict) and given.get("model") == model:
                arguments = given.get("args") or {}
            else:
                arguments = evaluation.model_args if model == evaluation.model else {}
            lifetime = arguments.get("cache_ttl")
            terms = _Terms(_options_in(arguments), lifetime if lifetime in ("5m", "1h") else "")
            has_automatic = version_numbers(self._version) >= _AUTO_LIFETIME_SINCE
            terms.is_automatic = has_automatic and not terms.lifetime
            self._terms[model, role] = terms
        return self._terms[model, role]


def call_of(usage: Usage, time: float | None, setup: Setup, flags: int = 0) -> Call:
    """Today the counts are disjoint. In older logs, only the total shows what each includes."""
    written, read = usage.input_tokens_cache_write or 0, usage.input_tokens_cache_read or 0
    call = Call(time, setup, usage.input_tokens, written, read, usage.output_tokens, flags=flags)
    call.reasoning = usage.reasoning_tokens
    call.recorded_cost = money(usage.total_cost)
    reasoning = usage.reasoning_tokens or 0
    rest = usage.total_tokens - call.input - call.output
    if rest != written + read:
        if rest in (0, reasoning) and "claude" not in setup.model:
            call.input = uncached(call.input, written + read)
        if rest in (reasoning, written + read + reasoning):
            call.output += reasoning
    return flag_gaps(call)


def _options_in(body: dict[str, Any]) -> dict[str, Any]:
    """The options that change a price, from a model's arguments, a request or a response."""
    given = body
    for name in ("usage", "extra_body"):
        if isinstance(body.get(name), dict):
            given = given | body[name]
    return {name: given[name] for name in _OPTIONS if isinstance(given.get(name), str)}


def _with_options(setup: Setup, options: dict[str, Any]) -> Setup:
    return replace(
        setup,
        tier=tier_of(options.get("service_tier")),
        speed=tier_of(options.get("speed")),
        region="us" if options.get("inference_geo") == "us" else setup.region,
    )


def _set_lifetime(call: Call, terms: _Terms, response: dict[str, Any]) -> None:
    if terms.is_automatic and not call.setup.platform and call.setup.tier != "batch":
        has_expired = call.start and terms.cached_at and call.start - terms.cached_at > _SHORT_LIFETIME
        terms.lifetime = "1h" if has_expired else terms.lifetime or "5m"
    if call.cache_write or call.cache_read:
        terms.cached_at = call.start
    if call.cache_write and (stated := _anthropic_calls(response, call.setup)):
        last = stated[-1]
        if last.cache_write and not last.flags & Flag.LIFETIME_UNKNOWN:
            terms.lifetime = "1h" if last.long_write else "5m"
    if terms.lifetime:
        call.long_write = call.cache_write if terms.lifetime == "1h" else 0
        call.flags &= ~Flag.LIFETIME_UNKNOWN


def _with_passes(call: Call, response: dict[str, Any]) -> list[Call]:
    """Inspect's counts hold no fees, add up a compaction's passes, and leave out declined attempts."""
    stated = _anthropic_calls(response, call.setup)
    if not stated:
        return [call]
    request = stated[-1]
    counts = call.prompt, call.output
    summed = sum(part.prompt for part in stated), sum(part.output for part in stated)
    if counts not in (summed, (request.prompt, request.output)):
        return [call]  # a paused turn that was continued: the response is of only one of its requests
    for name in ("input", "cache_write", "cache_read", "output", "meters"):
        setattr(call, name, getattr(request, name))
    call.long_write = min(call.long_write, call.cache_write)
    if not request.flags & Flag.LIFETIME_UNKNOWN:
        call.long_write = request.long_write
    call.flags |= request.flags & Flag.SUMMED
    anthropic.waive(response, call)
    for number, part in enumerate(stated[:-1]):
        part.time = call.time
        identify(part, f"inspect:{call.keys[0]}:{number}")
    return [*stated[:-1], call]


def _anthropic_calls(response: dict[str, Any], setup: Setup) -> list[Call]:
    usage = response.get("usage")
    if not isinstance(usage, dict) or "prompt_tokens" in usage or "input_tokens_details" in usage:
        return []
    try:
        return anthropic.calls(response, setup)
    except MALFORMED:
        return []


def _fallback_of(output: Output) -> dict[str, Any]:
    """The part of the response that Inspect always keeps when another model took over."""
    passes = ((output.fallback or {}).get("metadata") or {}).get("iterations")
    return {"usage": {"iterations": passes}} if passes else {}
