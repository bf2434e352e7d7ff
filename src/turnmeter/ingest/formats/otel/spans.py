"""What a span says about a model call, under the names that conventions and instrumentations have used."""

from enum import Enum, auto
from typing import Final

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from turnmeter.ingest.formats.otel import messages
from turnmeter.ingest.formats.otel.otlp import Signal
from turnmeter.model.thread import Block, Call, Count, Flag, Setup

# `*` stands for `gen_ai.usage.`, and `#` for OpenInference's `llm.token_count.`. The first name present wins.
_SPELLINGS: Final = {
    "input": "*input_tokens *prompt_tokens #prompt llm.usage.prompt_tokens ai.usage.inputTokens"
    " ai.usage.promptTokens",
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
    "reasoning": "*reasoning.output_tokens *reasoning_tokens *details.reasoning_tokens"
    " #completion_details.reasoning ai.usage.reasoningTokens",
    "total": "*total_tokens llm.usage.total_tokens #total",
    "model": "gen_ai.response.model llm.model_name gen_ai.request.model embedding.model_name ai.model.id",
    "provider": "gen_ai.provider.name gen_ai.system llm.provider llm.system",
    "tier": "openai.response.service_tier gen_ai.openai.response.service_tier",
    "response": "gen_ai.response.id ai.response.id",
    "session": "gen_ai.conversation.id session.id",
    "agent": "gen_ai.agent.name agent.name",
    "operation": "gen_ai.operation.name openinference.span.kind llm.request.type",
    "error": "error.type",
}
_FACT_OF: Final = {
    name.replace("*", "gen_ai.usage.").replace("#", "llm.token_count."): (rank, fact)
    for fact, names in _SPELLINGS.items()
    for rank, name in enumerate(names.split())
}
_PROVIDERS: Final = {"openai": "openai", "anthropic": "anthropic", "gemini": "google", "gen_ai": "google"}
_PLATFORMS: Final = {
    "bedrock": "bedrock",
    "vertex_ai": "vertex",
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
        return self.cached > (self.input or 0) or 0 < self.cached == left_out != self.reasoning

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
        host = (facts.provider or "").lower()
        platform = next((name for word, name in _PLATFORMS.items() if word in host), "")
        provider = next((name for word, name in _PROVIDERS.items() if word in host), "")
        tier = "" if facts.tier in ("default", "auto") else facts.tier or ""
        setup = Setup(facts.model or "", provider, platform, tier=tier)
        fresh = (facts.input or 0) - (0 if exclusive else facts.cached)
        call = Call(self.start or None, setup, fresh, facts.written or 0, facts.read or 0, facts.output or 0)
        call.id, call.reasoning = facts.response or "", facts.reasoning
        call.start, call.end = self.start or None, self.end or None
        if facts.reasoning and facts.total == call.prompt + call.output + facts.reasoning:
            call.output += facts.reasoning  # Gemini counts thoughts apart
        if facts.error or self.failed:
            name = str(facts.error)
            call.error = name if facts.error and len(name) < 80 and " " not in name else "error"
        if (facts.operation or "").lower().startswith("embedding"):
            call.purpose = "embedding"
        if facts.input is None:
            call.flags |= Flag.NO_USAGE
        elif facts.read is None and facts.written is None:
            call.flags |= Flag.CACHE_UNKNOWN
        if facts.input is not None and facts.output is None and not call.purpose:
            call.flags |= Flag.OUTPUT_AT_LEAST
        if facts.written:
            call.flags |= Flag.LIFETIME_UNKNOWN
        return call


def span_of(signal: Signal) -> Span:
    given = signal.attributes
    present = sorted(((_FACT_OF[name], name) for name in given.keys() & _FACT_OF.keys()), reverse=True)
    facts = convert(
        {fact: given[name] for (_, fact), name in present if given[name] != ""}, Facts, strict=False
    )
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
