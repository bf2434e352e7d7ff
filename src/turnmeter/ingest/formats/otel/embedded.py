"""Usage that a span holds only as JSON inside one attribute, in a provider's or a library's own shape."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final

from msgspec import json

from turnmeter.ingest.formats.otel.otlp import Attributes
from turnmeter.providers.wire import MALFORMED

# By attribute and then by fact, the paths at which the JSON may have it. The first path present wins.
# `uncached` is an input count that is known to leave out the cached tokens.
_PATHS: Final = {
    # Vercel's AI SDK.
    "ai.response.providerMetadata": {
        "uncached": "anthropic.usage.input_tokens",
        "read": "anthropic.cacheReadInputTokens anthropic.usage.cache_read_input_tokens"
        " bedrock.usage.cacheReadInputTokens openai.cachedPromptTokens deepseek.promptCacheHitTokens"
        " google.usageMetadata.cachedContentTokenCount vertex.usageMetadata.cachedContentTokenCount"
        " openrouter.usage.promptTokensDetails.cachedTokens",
        "written": "anthropic.cacheCreationInputTokens anthropic.usage.cache_creation_input_tokens"
        " bedrock.usage.cacheWriteInputTokens openrouter.usage.promptTokensDetails.cacheWriteTokens",
        "long_write": "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "reasoning": "openai.reasoningTokens google.usageMetadata.thoughtsTokenCount"
        " vertex.usageMetadata.thoughtsTokenCount",
        "total": "google.usageMetadata.totalTokenCount vertex.usageMetadata.totalTokenCount",
        "searches": "anthropic.usage.server_tool_use.web_search_requests",
        "tier": "openai.serviceTier anthropic.usage.service_tier",
        "speed": "anthropic.usage.speed",
        "geography": "anthropic.usage.inference_geo",
        "cost": "gateway.cost openrouter.usage.cost",
    },
    # OpenInference keeps the provider's whole response.
    "output.value": {
        "read": "usage.cache_read_input_tokens usage.prompt_tokens_details.cached_tokens"
        " usage.input_tokens_details.cached_tokens usage.prompt_cache_hit_tokens usage.cacheReadInputTokens"
        " usage_metadata.cached_content_token_count",
        "written": "usage.cache_creation_input_tokens usage.prompt_tokens_details.cache_write_tokens"
        " usage.input_tokens_details.cache_write_tokens usage.cacheWriteInputTokens",
        "long_write": "usage.cache_creation.ephemeral_1h_input_tokens"
        " usage.input_tokens_details.cache_write_tokens_details.ttl_12h_tokens",
        "searches": "usage.server_tool_use.web_search_requests",
        "tier": "service_tier usage.service_tier",
        "speed": "usage.speed",
        "geography": "usage.inference_geo",
        "cost": "usage.cost",
    },
    # Langfuse's counts are disjoint, unless they are a provider's own under its names.
    "langfuse.observation.usage_details": {
        "input": "input input_tokens prompt_tokens",
        "uncached": "input",
        "output": "output output_tokens completion_tokens",
        "read": "cache_read_input_tokens input_cache_read input_cached_tokens"
        " prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens",
        "written": "cache_creation_input_tokens input_cache_creation",
        "reasoning": "output_reasoning_tokens output_reasoning",
        "total": "total total_tokens",
    },
}
_TYPES: Final[dict[str, tuple[type, ...]]] = {
    **dict.fromkeys(("tier", "speed", "geography"), (str,)),
    "cost": (int, float, str),
}


def embedded_facts(given: Attributes) -> dict[str, Any]:
    return dict(fact for attribute in given.keys() & _PATHS.keys() for fact in _facts_in(given, attribute))


def _facts_in(given: Attributes, attribute: str) -> Iterator[tuple[str, Any]]:
    document = given[attribute]
    if isinstance(document, str):
        # An answer's text is in `output.value` too, and is not worth parsing.
        if attribute == "output.value" and '"usage' not in document:
            return
        with suppress(*MALFORMED):
            document = json.decode(document)
    for fact, paths in _PATHS[attribute].items():
        values = (_at(document, path) for path in paths.split())
        kinds = _TYPES.get(fact, (int,))
        if (value := next((value for value in values if isinstance(value, kinds)), None)) is not None:
            yield fact, value


def _at(document: object, path: str) -> object:
    for name in path.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document
