"""Usage and parameters of OpenAI's two APIs, and of the many hosts that imitate them."""

from typing import Annotated, Final, TypeAlias

from msgspec import Meta, Struct, convert, field
from msgspec.structs import replace

from turnmeter.model.cost import DOLLAR, Money
from turnmeter.model.thread import Call, Count, Flag, Meter, Setup, StatedRates
from turnmeter.providers import anthropic_usage, prompt
from turnmeter.providers.prompt import LIFETIMES, Body
from turnmeter.providers.wire import Json

_Dollars: TypeAlias = Annotated[float, Meta(ge=0, le=10**6)]
_TICK: Final = DOLLAR // 10**10  # xAI's unit of money
_SMALLEST_FEE: Final = DOLLAR // 10**4  # less is rounding
_PERPLEXITY_FEES: Final = ("request_cost", "search_queries_cost", "citation_tokens_cost", "tool_calls_cost")


class _Writes(Struct):
    ttl_12h_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None  # Claude behind a gateway


class _Details(Struct):
    cached_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_write_tokens_details: _Writes | None = None
    reasoning_tokens: Count | None = None
    audio_tokens: Count | None = None
    image_tokens: Count | None = None
    # LiteLLM's names, and Qwen's.
    cache_creation_tokens: Count | None = None
    cache_creation_token_details: _Writes | None = None
    web_search_requests: Count | None = None
    cache_creation_input_tokens: Count | None = None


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
    # Other hosts' names.
    deepseek_read: Count | None = field(default=None, name="prompt_cache_hit_tokens")
    mistral_read: Count | None = field(default=None, name="num_cached_tokens")
    cached_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    # Anthropic's, which gateways pass on.
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_creation: _Writes | None = None
    speed: str | None = None
    inference_geo: str | None = None

    @property
    def sent(self) -> _Details:
        return self.prompt_tokens_details or self.input_tokens_details or _Details()

    @property
    def made(self) -> _Details:
        return self.completion_tokens_details or self.output_tokens_details or _Details()

    @property
    def read(self) -> int | None:
        return _largest(
            self.sent.cached_tokens,
            self.deepseek_read,
            self.mistral_read,
            self.cached_tokens,
            self.cache_read_tokens,
            self.cache_read_input_tokens,
        )

    @property
    def written(self) -> int:
        sent = self.sent
        in_details = sent.cache_write_tokens or sent.cache_creation_tokens or sent.cache_creation_input_tokens
        return in_details or self.cache_creation_input_tokens or self.cache_write_tokens or 0

    @property
    def long_write(self) -> int | None:
        sent = self.sent
        split = sent.cache_write_tokens_details or sent.cache_creation_token_details or self.cache_creation
        return (split.ttl_12h_tokens or split.ephemeral_1h_input_tokens or 0) if split else None


def _largest(*counts: int | None) -> int | None:
    return max((count for count in counts if count is not None), default=None)


def calls_of(usage: Json, setup: Setup) -> list[Call]:
    """The request, after any part."""
    counts = convert(usage, _Usage, strict=False)
    whole_prompt = counts.input_tokens if counts.prompt_tokens is None else counts.prompt_tokens
    if whole_prompt is None:
        return []
    if counts.speed == "fast":
        setup = replace(setup, speed="fast")
    if counts.inference_geo == "us":
        setup = replace(setup, region="us")
    if len(usage.get("iterations") or ()) > 1:  # Claude's passes, which the main counts do not all include
        return anthropic_usage.calls_of(convert(usage, anthropic_usage.Usage, strict=False), None, setup)

    parts = []
    written = counts.written
    if setup.provider == "google" and written and written <= (counts.read or 0) <= whole_prompt:
        # OpenRouter makes a Gemini cache and reads it in one request, and charges for both.
        parts.append(Call(None, setup, cache_write=written, flags=Flag.PART, purpose="cache creation"))
        written = 0
    call = _call_of(counts, whole_prompt, written, setup)
    if setup.platform == "openrouter" and not setup.provider:
        call.setup = replace(setup, rates=_host_rates(usage, call))
    _add_fees(call, counts, usage)
    return [*parts, call]


def _call_of(counts: _Usage, whole_prompt: int, written: int, setup: Setup) -> Call:
    """Hosts disagree on what the two main counts include. Their own total shows what was left out."""
    read = counts.read or 0
    output = counts.completion_tokens or counts.output_tokens or 0
    reasoning = _largest(counts.made.reasoning_tokens, counts.reasoning_tokens)
    left_out = max((counts.total_tokens or 0) - whole_prompt - output, 0)
    if read + written > whole_prompt or (left_out == read + written and left_out != reasoning):
        whole_prompt += read + written
    elif left_out and left_out == counts.sent.audio_tokens:  # Mistral
        whole_prompt += left_out
    elif left_out and (left_out == reasoning or setup.provider == "google"):  # xAI, and Gemini's thoughts
        output += left_out
        reasoning = left_out
    # Vercel's gateway leaves reasoning out of its total too. OpenRouter's count of it is only an estimate.
    if reasoning and reasoning > output and setup.platform != "openrouter":
        output += reasoning

    call = Call(None, setup, whole_prompt - read - written, written, read, output, reasoning=reasoning)
    call.long_write = min(counts.long_write or 0, written)
    if written and counts.long_write is None:
        call.flags |= Flag.LIFETIME_UNKNOWN
    if counts.read is None and not written:
        call.flags |= Flag.CACHE_UNKNOWN
    return call


def _add_fees(call: Call, counts: _Usage, usage: Json) -> None:
    tools = usage.get("server_tool_use_details") or usage.get("server_tool_use") or {}
    xai_tools = usage.get("server_side_tool_usage_details") or {}
    searches = (
        tools.get("web_search_requests")
        or xai_tools.get("web_search_calls")
        or counts.sent.web_search_requests
    )
    # A maker's own search has a listed fee. A gateway's is known only from what it says it charged.
    fee = 0 if searches and call.setup.provider else _charged_beside_tokens(usage)
    add_meters(
        call,
        {
            Meter.AUDIO_INPUT: counts.sent.audio_tokens,
            Meter.AUDIO_OUTPUT: counts.made.audio_tokens,
            Meter.IMAGE_INPUT: counts.sent.image_tokens,
            Meter.IMAGE_OUTPUT: counts.made.image_tokens,
            Meter.WEB_SEARCH: None if fee else searches,
        },
    )
    if fee:
        call.meters = {**(call.meters or {}), Meter.STATED_FEE: fee}


def _charged_beside_tokens(usage: Json) -> Money:
    cost = usage.get("cost")
    if isinstance(cost, dict):  # Perplexity itemises it
        return sum(_money(cost.get(name) or 0) for name in _PERPLEXITY_FEES)
    sent, made = _upstream_costs(usage)
    if not sent or made is None or not isinstance(cost, int | float) or usage.get("is_byok"):
        return 0
    fee = _money(cost) - sent - made
    return fee if fee >= _SMALLEST_FEE else 0


def _upstream_costs(usage: Json) -> tuple[Money | None, Money | None]:
    """What OpenRouter says that the prompt and the output cost."""
    costs = usage.get("cost_details") or {}
    sent = costs.get("upstream_inference_prompt_cost", costs.get("upstream_inference_input_cost"))
    made = costs.get("upstream_inference_completions_cost", costs.get("upstream_inference_output_cost"))
    return None if sent is None else _money(sent), None if made is None else _money(made)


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
    sent, made = _upstream_costs(usage)
    if sent is None or made is None or not call.input:
        return None
    input_rate = sent // call.input if call.input == call.prompt else None
    return StatedRates(input_rate, output=made // call.output if call.output else None)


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
