"""What a span says about a model call, under the names that conventions and instrumentations have used."""

from enum import Enum, auto
from typing import Final

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from turnmeter.ingest.calls import Dollars, money
from turnmeter.ingest.formats.otel import messages
from turnmeter.ingest.formats.otel.embedded import embedded_facts
from turnmeter.ingest.formats.otel.otlp import Attributes, Signal
from turnmeter.model.thread import Block, Call, Count, Flag, Meter, Setup
from turnmeter.providers.endpoints import platform_named
from turnmeter.providers.wire import name_of
from turnmeter.rules.models import bedrock_region

# `*` stands for `gen_ai.usage.`, and `#` for OpenInference's `llm.token_count.`. The first name present wins.
_SPELLINGS: Final = {
    "input": "*input_tokens *prompt_tokens #prompt llm.usage.prompt_tokens ai.usage.inputTokens"
    " ai.usage.promptTokens ai.usage.tokens",
    "output": "*output_tokens *completion_tokens #completion llm.usage.completion_tokens"
    " ai.usage.outputTokens ai.usage.completionTokens",
    "read": "*cache_read.input_tokens *cache_read_input_tokens *input_cached_tokens *cached_input_tokens"
    " *cached_tokens *cache_read_tokens *input_tokens.cached *details.cache_read_tokens"
    " *details.cache_read_input_tokens #prompt_details.cache_read ai.usage.cachedInputTokens"
    " ai.usage.inputTokenDetails.cacheReadTokens",
    "written": "*cache_write.input_tokens *cache_creation.input_tokens *cache_creation_input_tokens"
    " *cache_write_input_tokens *cache_write_tokens *input_tokens.cache_write *details.cache_write_tokens"
    " *details.cache_creation_input_tokens #prompt_details.cache_write"
    " ai.usage.inputTokenDetails.cacheWriteTokens",
    "long_write": "*cache_creation.ephemeral_1h_input_tokens *details.ephemeral_1h_input_tokens"
    " *cache_creation_1h_input_tokens",
    "reasoning": "*reasoning.output_tokens *reasoning_tokens *details.reasoning_tokens"
    " #completion_details.reasoning ai.usage.reasoningTokens"
    " ai.usage.outputTokenDetails.reasoningTokens *details.thoughts_tokens",
    "total": "*total_tokens llm.usage.total_tokens #total ai.usage.totalTokens",
    "uncached": "ai.usage.inputTokenDetails.noCacheTokens",
    "searches": "*server_tool_use.web_search_requests *details.web_search_requests",
    "cost": "*cost operation.cost llm.cost.total gen_ai.cost.total_cost",
    "model": "gen_ai.response.model llm.model_name gen_ai.request.model embedding.model_name ai.model.id"
    " langfuse.observation.model.name",
    "asked": "gen_ai.request.model ai.model.id",
    "server": "server.address",
    "provider": "gen_ai.provider.name gen_ai.system llm.provider llm.system ai.model.provider",
    "tier": "openai.response.service_tier gen_ai.openai.response.service_tier"
    " gen_ai.response.service_tier *service_tier",
    "response": "gen_ai.response.id ai.response.id",
    "session": "gen_ai.conversation.id session.id",
    "agent": "gen_ai.agent.name agent.name",
    "operation": "gen_ai.operation.name openinference.span.kind llm.request.type",
    "error": "error.type",
}
_NAMES: Final = {
    fact: names.replace("*", "gen_ai.usage.").replace("#", "llm.token_count.").split()
    for fact, names in _SPELLINGS.items()
}
# Each name with its fact, so ordered that a fact's preferred name comes last and overwrites the others.
_NAMED_FACTS: Final = [(name, fact) for fact, names in _NAMES.items() for name in reversed(names)]
_PROVIDERS: Final = {"openai": "openai", "anthropic": "anthropic", "gemini": "google", "gen_ai": "google"}
_PLATFORMS: Final = {
    "bedrock": "bedrock",
    "vertex": "vertex",
    "azure": "azure",
    "openrouter": "openrouter",
}


class Role(Enum):
    MODEL = auto()
    TOOL = auto()
    AGENT = auto()
    OTHER = auto()


_ROLES: Final = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content", "llm"), Role.MODEL),
    **dict.fromkeys(("embeddings", "embedding"), Role.MODEL),
    **dict.fromkeys(("execute_tool", "tool"), Role.TOOL),
    **dict.fromkeys(("invoke_agent", "agent"), Role.AGENT),
}
_GROUPS: Final = ("chain", "invoke_workflow")
_CONTENT: Final = {Role.MODEL: messages.prompt_blocks, Role.TOOL: messages.tool_blocks}


class Facts(Struct, gc=False):
    input: Count | None = None
    output: Count | None = None
    read: Count | None = None
    written: Count | None = None
    reasoning: Count | None = None
    total: Count | None = None
    long_write: Count | None = None
    uncached: Count | None = None  # the input without the cached tokens, where the span says so
    searches: Count | None = None
    cost: Dollars | None = None
    speed: str | None = None
    geography: str | None = None
    server: str | None = None
    asked: str | None = None
    model: str | None = None
    provider: str | None = None
    tier: str | None = None
    response: str | None = None
    session: str | int | None = None
    agent: str | None = None
    operation: str | None = None
    error: str | int | None = None

    @property
    def has_usage(self) -> bool:
        return self.input is not None or self.output is not None

    @property
    def cached(self) -> int:
        return (self.read or 0) + (self.written or 0)

    @property
    def proves_exclusive(self) -> bool:
        """Whether the input count cannot include the cached tokens, as by convention it should."""
        left_out = (self.total or 0) - (self.input or 0) - (self.output or 0)
        if not self.cached:
            return False
        total_adds_cache = left_out == self.cached and left_out != self.reasoning
        return self.cached > (self.input or 0) or total_adds_cache or self.uncached == self.input

    def setup(self) -> Setup:
        host = (self.provider or "").lower()
        named = platform_named(self.server or "") or platform_named(host)
        platform = next((name for word, name in _PLATFORMS.items() if word in host), named)
        provider = next((name for word, name in _PROVIDERS.items() if word in host), "")
        return Setup(
            self.model or "",
            provider,
            "" if platform in _PROVIDERS.values() else platform,
            speed="fast" if self.speed == "fast" else "",
            tier="" if self.tier in ("default", "auto", "standard") else name_of(self.tier),
            # On Bedrock only the request's id names the region.
            region="us" if self.geography == "us" else bedrock_region(self.asked or ""),
        )

    def completed_by(self, other: "Facts") -> "Facts":
        return replace(other, **{name: value for name, value in asdict(self).items() if value is not None})


class Span(Struct, gc=False):
    """A span without its text."""

    trace: str
    id: str
    parent: str
    start: float
    end: float
    service: str
    scope: str
    failed: bool
    role: Role
    facts: Facts
    blocks: list[Block]  # a model call's prompt, or a tool's call and result

    @property
    def emitter(self) -> tuple[str | None, ...]:
        return self.service, self.scope, self.facts.provider

    def call(self, exclusive: bool) -> Call:
        facts = self.facts
        fresh = (facts.input or 0) - (0 if exclusive else facts.cached)
        written = facts.written or 0
        call = Call(self.start or None, facts.setup(), fresh, written, facts.read or 0, facts.output or 0)
        call.long_write = min(facts.long_write or 0, written)
        call.id = facts.response or ""
        call.reasoning = facts.reasoning
        call.start, call.end = self.start or None, self.end or None
        call.recorded_cost = money(facts.cost)
        if facts.searches:  # the model read the prompt once more after each search
            call.meters = {Meter.WEB_SEARCH: facts.searches}
            call.flags |= Flag.SUMMED
        if facts.reasoning and facts.total == call.prompt + call.output + facts.reasoning:
            call.output += facts.reasoning  # Gemini counts thoughts apart
        if facts.error or self.failed:
            name = str(facts.error)
            call.error = name if facts.error and len(name) < 80 and " " not in name else "error"
        if (facts.operation or "").lower().startswith("embedding"):
            call.purpose = "embedding"
        call.flags |= _gaps(facts, has_output=not call.purpose)
        return call


def _gaps(facts: Facts, has_output: bool) -> int:
    """Flags for what the facts leave unknown."""
    if facts.input is None:
        return Flag.NO_USAGE
    flags = Flag.CACHE_UNKNOWN if facts.read is None and facts.written is None else 0
    if facts.output is None and has_output:
        flags |= Flag.OUTPUT_AT_LEAST
    if facts.written and facts.long_write is None:
        flags |= Flag.LIFETIME_UNKNOWN
    return flags


def _facts_of(given: Attributes) -> Facts:
    named = {fact: given[name] for name, fact in _NAMED_FACTS if name in given and given[name] != ""}
    embedded = embedded_facts(given)
    # Before version 6, the AI SDK passed on Anthropic's and Bedrock's input as it came, without the cache.
    host = str(named.get("provider", ""))
    is_old_sdk = (
        "ai.response.providerMetadata" in given and "written" not in named and "uncached" not in named
    )
    if is_old_sdk and ("anthropic" in host or "bedrock" in host) and "input" in named:
        embedded.setdefault("uncached", named["input"])
    return convert(embedded | named, Facts, strict=False)


def span_of(signal: Signal) -> Span:
    given = signal.attributes
    facts = _facts_of(given)
    operation = (facts.operation or "").lower()
    role = _ROLES.get(operation, Role.OTHER)
    if role is Role.OTHER and facts.model and facts.has_usage and operation not in _GROUPS:
        role = Role.MODEL
    if role is Role.MODEL and not facts.response:
        facts.response = messages.response_id(given)
    blocks = _CONTENT[role](given) if role in _CONTENT else []
    # An event about a call stands under that call's span, which may say the same.
    own = signal.span if signal.is_span and signal.span else f"{signal.span}@{signal.end}"
    parent = signal.parent if signal.is_span else signal.span
    times = signal.start, signal.end
    return Span(
        signal.trace, own, parent, *times, signal.service, signal.scope, signal.failed, role, facts, blocks
    )
