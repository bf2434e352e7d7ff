"""Usage and parameters of OpenAI's two APIs, and of the many hosts that imitate them."""

from typing import Annotated, Final, TypeAlias

from msgspec import Meta, Struct, convert, field
from msgspec.structs import replace

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.model.thread import Call, Count, Flag, Meter, Setup, StatedRates
from turnmeter.providers import prompt
from turnmeter.providers.prompt import LIFETIMES, Body
from turnmeter.providers.wire import Json

_Dollars: TypeAlias = Annotated[float, Meta(ge=0, le=10**6)]
_TICK: Final = DOLLAR // 10**10  # xAI's unit of money


class _Writes(Struct):
    ttl_12h_tokens: Count | None = None


class _Details(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_creation_tokens: Count | None = None  # LiteLLM
    cache_write_tokens_details: _Writes | None = None
    reasoning_tokens: Count | None = None
    audio_tokens: Count | None = None
    image_tokens: Count | None = None


class _Usage(Struct):
    prompt_tokens: Count | None = None
    input_tokens: Count | None = None
    completion_tokens: Count | None = None
    output_tokens: Count | None = None
    total_tokens: Count | None = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    # Other hosts' names for cache counts.
    deepseek_read: Count | None = field(default=None, name="prompt_cache_hit_tokens")
    mistral_read: Count | None = field(default=None, name="num_cached_tokens")
    cached_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None


def calls_of(usage: Json, setup: Setup) -> list[Call]:
    """The request, after any part."""
    counts = convert(usage, _Usage, strict=False)
    whole_prompt = counts.input_tokens if counts.prompt_tokens is None else counts.prompt_tokens
    if whole_prompt is None:
        return []
    sent = counts.prompt_tokens_details or counts.input_tokens_details or _Details()
    made = counts.completion_tokens_details or counts.output_tokens_details or _Details()
    reads = (sent.cached_tokens, counts.deepseek_read, counts.mistral_read, counts.cached_tokens)
    known_reads = [count for count in (*reads, counts.cache_read_input_tokens) if count is not None]
    read = max(known_reads, default=0)
    written = sent.cache_write_tokens or sent.cache_creation_tokens or counts.cache_creation_input_tokens or 0
    output = counts.completion_tokens or counts.output_tokens or 0
    reasoning = made.reasoning_tokens

    parts = []
    if setup.provider == "google" and written and written <= read <= whole_prompt:
        # OpenRouter makes a Gemini cache and reads it in one request, and charges for both.
        parts.append(Call(None, setup, cache_write=written, flags=Flag.PART, purpose="cache creation"))
        written = 0

    # Hosts disagree on what the two main counts include. Their own total shows what was left out.
    left_out = max((counts.total_tokens or 0) - whole_prompt - output, 0)
    if read + written > whole_prompt or left_out == read + written != reasoning:
        whole_prompt += read + written
    elif left_out and left_out == sent.audio_tokens:  # Mistral
        whole_prompt += left_out
    elif left_out and (left_out == reasoning or setup.provider == "google"):  # xAI, and Gemini's thoughts
        output, reasoning = output + left_out, left_out

    call = Call(None, setup, whole_prompt - read - written, written, read, output, reasoning=reasoning)
    if sent.cache_write_tokens_details:
        call.long_write = min(sent.cache_write_tokens_details.ttl_12h_tokens or 0, written)
    elif written:
        call.flags |= Flag.LIFETIME_UNKNOWN
    if not known_reads and not written:
        call.flags |= Flag.CACHE_UNKNOWN
    if setup.platform == "openrouter" and not setup.provider:
        call.setup = replace(setup, rates=_host_rates(usage, call))
    searches = usage.get("server_tool_use_details") or usage.get("server_tool_use") or {}
    xai_tools = usage.get("server_side_tool_usage_details") or {}
    add_meters(
        call,
        {
            Meter.AUDIO_INPUT: sent.audio_tokens,
            Meter.AUDIO_OUTPUT: made.audio_tokens,
            Meter.IMAGE_INPUT: sent.image_tokens,
            Meter.IMAGE_OUTPUT: made.image_tokens,
            Meter.WEB_SEARCH: searches.get("web_search_requests") or xai_tools.get("web_search_calls"),
        },
    )
    return [*parts, call]


def add_meters(call: Call, readings: dict[Meter, int | None]) -> None:
    if used := {meter: convert(count, Count) for meter, count in readings.items() if count}:
        call.meters = used | (call.meters or {})


def stated_cost(usage: Json) -> Money | None:
    """What a gateway says it charged. With the customer's own key, that adds to the provider's bill."""
    if ticks := usage.get("cost_in_usd_ticks"):
        return int(convert(ticks, Count)) * _TICK
    cost = usage.get("cost")
    if isinstance(cost, dict):  # Perplexity
        cost = cost.get("total_cost")
    if not isinstance(cost, int | float):
        return None
    if usage.get("is_byok"):
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return _money(cost)


def _host_rates(usage: Json, call: Call) -> StatedRates | None:
    """The rates of the host that OpenRouter picked, which for an open model no list can know.

    The prompt's cost is one figure, so it gives a rate only when no token was cached.
    """
    costs = usage.get("cost_details") or {}
    sent = costs.get("upstream_inference_prompt_cost", costs.get("upstream_inference_input_cost"))
    made = costs.get("upstream_inference_completions_cost", costs.get("upstream_inference_output_cost"))
    if sent is None or made is None or not call.input or call.input != call.prompt:
        return None
    return StatedRates(
        _money(sent) // call.input, output=_money(made) // call.output if call.output else None
    )


def _money(dollars: object) -> Money:
    return round(float(convert(dollars, _Dollars)) * DOLLAR)


def parameters(body: Body) -> dict[str, int]:
    """What OpenAI's cache depends on. `explicit`, `ttl` and `retention` stay readable."""
    reasoning, text = (value if isinstance(value, dict) else {} for value in (body.reasoning, body.text))
    found = prompt.fingerprints(
        tool_choice=body.tool_choice,
        parallel_tool_calls=body.parallel_tool_calls,
        effort=reasoning.get("effort") or body.reasoning_effort,
        thinking=body.thinking,
        format=text.get("format") or body.response_format,
        verbosity=text.get("verbosity") or body.verbosity,
        service_tier=body.service_tier,
        prompt_cache_key=body.prompt_cache_key,
    )
    options = body.prompt_cache_options or {}
    if options.get("mode") == "explicit":
        found["explicit"] = 1
    if options.get("ttl") in LIFETIMES:
        found["ttl"] = LIFETIMES[options["ttl"]]
    if body.prompt_cache_retention:
        found["retention"] = LIFETIMES.get(body.prompt_cache_retention, LIFETIMES["5m"])
    return found
