"""Options for an agent whose requests the user's own code writes."""

from collections.abc import Iterator
from typing import Any, Final

from turnmeter.reports.advice.options import COMPACTION_SIZES, Loses, Option
from turnmeter.reports.advice.survey import Survey
from turnmeter.rules.caching.table import CacheRules
from turnmeter.rules.images.limits import advised_frames
from turnmeter.rules.units import name_frame, name_seconds, name_tokens

_ENFORCE: Final = "Or save the policy with `advise --save policy.toml`, and pass it to turnmeter.Transcript."
_TURN_CACHING_ON: Final = (
    'Anthropic SDK: messages.create(..., cache_control={"type": "ephemeral"})',
    'LangChain: ChatAnthropic(..., model_kwargs={"cache_control": {"type": "ephemeral"}})',
    "pydantic-ai: AnthropicModelSettings(anthropic_cache_messages=True, anthropic_cache_instructions=True)",
    'LiteLLM: cache_control_injection_points=[{"location": "message", "index": -1}]',
    'Bedrock Converse: end the system prompt and the last message with {"cachePoint": {"type": "default"}}',
)
_SMALLEST_COMPACTION: Final = 50_000
_PRUNING_INTERVALS: Final = (2, 4, 6, 8, 12, 16, 25)


class OwnCode:
    """Only what the model that the agent spends most on allows."""

    def __init__(self, agent: str, survey: Survey, model: str, rules: CacheRules) -> None:
        self._agent = agent
        self._survey = survey
        self._rules = rules
        self._frames = advised_frames(model) if survey.has_images else ()

    def options(self) -> Iterator[Option]:
        yield from self._caching()
        if self._survey.offer_calls and self._rules.defers_tools:
            how = 'Mark them "defer_loading": true, and add the tool search tool.'
            yield self._option("tools", "Defer tool definitions", {"defer_tools": ("all",)}, how, _ENFORCE)
        yield from self._compacting()
        # Such a server clears by one rule, which pruning the images needs.
        if not (self._survey.has_images and self._rules.refuses_edits):
            yield from self._clearing()
        yield from self._images()

    def _option(
        self, family: str, change: str, policy: dict[str, Any], *how: str, loses: Loses = "nothing"
    ) -> Option:
        return Option(
            family=family, agent=self._agent, change=change, policy=policy, kind="code", how=how, loses=loses
        )

    def _caching(self) -> Iterator[Option]:
        if self._rules.needs_markers:
            yield self._option("cache", "Turn caching on", {"cache": "all"}, *_TURN_CACHING_ON)
        how = "Move dates and other changing text into the last message; `turnmeter cache` names the block."
        yield self._option("prefix", "Keep the tools and system prompt stable", {"stable_prefix": True}, how)
        for seconds in self._rules.lifetimes if self._rules.long_lifetime else ():
            ttl = name_seconds(seconds)
            if self._rules.needs_markers:
                how = f'cache_control={{"type": "ephemeral", "ttl": "{ttl}"}}'
            else:
                how = f'prompt_cache_options={{"ttl": "{ttl}"}}'
            yield self._option("ttl", f"Set the cache lifetime to {ttl}", {"ttl": seconds}, how)

    def _sizes(self) -> list[int]:
        return [size for size in (_SMALLEST_COMPACTION, *COMPACTION_SIZES) if size < self._survey.peak]

    def _compacting(self) -> Iterator[Option]:
        for size in self._sizes():
            edit = f'{{"type": "compact_20260112", "trigger": {_tokens(size)}}}'
            yield self._option(
                "compaction",
                f"Compact at {name_tokens(size)} tokens",
                {"compact_at": size},
                f'Anthropic: context_management={{"edits": [{edit}]}}',
                f'OpenAI: context_management=[{{"type": "compaction", "compact_threshold": {size}}}]',
                _ENFORCE,
                loses="context",
            )

    def _clearing(self) -> Iterator[Option]:
        """One family with compaction: the first to trigger leaves little to the other."""
        for size in (20_000, *self._sizes()[:3]):
            edit = f'"type": "clear_tool_uses_20250919", "trigger": {_tokens(size)}, '
            edit += f'"clear_at_least": {_tokens(size // 2)}'
            yield self._option(
                "compaction",
                f"Clear old tool results at {name_tokens(size)} tokens",
                {"clear_at": size, "clear_at_least": size // 2},
                f'Anthropic: context_management={{"edits": [{{{edit}}}]}}',
                _ENFORCE,
                loses="context",
            )

    def _images(self) -> Iterator[Option]:
        for frame in self._frames[:2]:
            how = f"turnmeter.Screen(capture, model, size={frame}) fits frames and maps clicks back."
            change = f"Shrink images to {name_frame(frame)}"
            yield self._option("frame", change, {"frame": frame}, how, loses="context")
        for every in _PRUNING_INTERVALS if self._frames else ():
            yield self._option(
                "images",
                f"Keep the last 3 images, pruning every {every}",
                {"keep_images": 3, "prune_every": every},
                "Drop old images in batches, and put a cache marker just before the oldest that is left.",
                _ENFORCE,
                loses="context",
            )


def _tokens(count: int) -> str:
    return f'{{"type": "input_tokens", "value": {count}}}'
