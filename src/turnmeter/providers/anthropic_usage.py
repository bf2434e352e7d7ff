"""Anthropic's `usage` object as calls. Its counts are disjoint already; its passes need care."""

from calendar import timegm
from collections.abc import Sequence
from itertools import groupby
from math import inf
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.model.thread import Call, Count, Flag, Meter, Setup
from turnmeter.rules.models import bedrock_region

_EMPTY_ANSWER: Final = 3  # an answer with no content still reports up to this many output tokens


class CacheCreation(Struct, gc=False):
    ephemeral_5m_input_tokens: Count | None = None
    ephemeral_1h_input_tokens: Count | None = None


class OutputDetails(Struct, gc=False):
    thinking_tokens: Count | None = None


class ServerToolUse(Struct, gc=False):
    web_search_requests: Count | None = None


class Usage(Struct, gc=False):
    """The top level, and also each entry of `iterations`."""

    input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation: CacheCreation | None = None
    output_tokens: Count | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerToolUse | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    speed: str | None = None
    iterations: "list[Usage] | None" = None
    type: str | None = None
    model: str | None = None

    @property
    def written(self) -> int:
        if self.cache_creation_input_tokens is None and (split := self.cache_creation):
            return (split.ephemeral_5m_input_tokens or 0) + (split.ephemeral_1h_input_tokens or 0)
        return self.cache_creation_input_tokens or 0

    @property
    def is_empty(self) -> bool:
        """Whether the model produced no output."""
        return (self.output_tokens or 0) <= _EMPTY_ANSWER

    @property
    def prompt(self) -> int:
        return (self.input_tokens or 0) + self.written + (self.cache_read_input_tokens or 0)


_PURPOSES: Final = {"message": "server pass", "fallback_message": "server pass", "advisor_message": "advisor"}
# https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing
_BILLED_CATEGORIES: Final = ("bio", "frontier_llm", "reasoning_extraction")
_CATEGORIES_BILLED_SINCE: Final = timegm((2026, 8, 23, 0, 0, 0))  # the day before, that page billed none


def with_modifiers(setup: Setup, usage: Usage) -> Setup:
    """The setup with the speed, tier and region that the server says it used."""
    return replace(
        setup,
        speed="" if usage.speed in (None, "standard") else usage.speed or "",
        tier="" if usage.service_tier in (None, "standard") else usage.service_tier or "",
        region="us" if usage.inference_geo == "us" else setup.region,
    )


def calls_of(
    usage: Usage, time: float | None, setup: Setup, categories: Sequence[str | None] = ()
) -> list[Call]:
    """One call for each pass. The last stands for the request; the others are its parts.

    `categories` has the `trigger.category` of each `fallback` block in the answer.
    """
    passes = usage.iterations
    if not passes or (len(passes) == 1 and passes[0].type == "message"):
        calls = [_call_of(usage, time, setup)]
    else:
        calls = _calls_of_passes(passes, time, setup, usage)
        _waive_declined(calls, categories)
    if usage.output_tokens_details:
        thinking = usage.output_tokens_details.thinking_tokens
        calls[-1].reasoning = thinking and min(thinking, calls[-1].output)
    if usage.server_tool_use and usage.server_tool_use.web_search_requests:
        calls[-1].meters = {Meter.WEB_SEARCH: usage.server_tool_use.web_search_requests}
        if not passes:  # the model read the prompt once more after each search
            calls[-1].flags |= Flag.SUMMED
    return calls


def waive_refusal(call: Call, category: str | None) -> None:
    """Takes the tokens off a refused call if they are not billed. A refusal reports them either way."""
    is_billed_category = category in _BILLED_CATEGORIES and (call.time or inf) >= _CATEGORIES_BILLED_SINCE
    if call.output <= _EMPTY_ANSWER and not is_billed_category:
        call.input = call.cache_write = call.long_write = call.cache_read = call.output = 0
        call.flags &= ~Flag.LIFETIME_UNKNOWN
        call.error = call.error or "refusal"


def _waive_declined(calls: list[Call], categories: Sequence[str | None]) -> None:
    """Each model that declined made one attempt, of one pass or several."""
    declined = [call for call in calls if call.purpose == "declined"]
    for number, (_, passes) in enumerate(groupby(declined, lambda call: call.setup.model)):
        first, *later = passes
        if not later:  # a model that got as far as a second pass had produced output
            waive_refusal(first, categories[number] if number < len(categories) else None)


def _calls_of_passes(passes: list[Usage], time: float | None, setup: Setup, whole: Usage) -> list[Call]:
    answering = next((entry for entry in passes if entry.type == "fallback_message"), None)
    top = _call_of(whole, time, setup)
    calls = []
    for entry in passes:
        call = _call_of(entry, time, _setup_of_pass(entry, setup))
        if not entry.cache_creation and top.cache_write:
            call.long_write = call.cache_write * top.long_write // top.cache_write
            call.flags = top.flags
        call.flags |= Flag.PART
        call.purpose = _PURPOSES.get(entry.type or "message", entry.type or "")
        # The answering model's earlier tool passes are `message` entries too.
        may_have_declined = answering and (entry.model != answering.model or entry.is_empty)
        if may_have_declined and entry.type == "message":
            call.purpose = call.error = "declined"
        calls.append(call)
    # Only the last pass of the answering model shows how large the context is.
    last = max(range(len(calls)), key=lambda index: (calls[index].purpose == "server pass", index))
    request = calls.pop(last)
    request.flags &= ~Flag.PART
    if request.purpose == "server pass":
        request.purpose = ""
    return [*calls, request]


def _setup_of_pass(entry: Usage, setup: Setup) -> Setup:
    if entry.model:  # it is named without the region that Bedrock puts before the request's model
        setup = replace(setup, model=entry.model, region=setup.region or bedrock_region(setup.model))
    # Fast mode is the answering model's.
    return replace(setup, speed="") if entry.type == "advisor_message" else setup


def _call_of(usage: Usage, time: float | None, setup: Setup) -> Call:
    written, read = usage.written, usage.cache_read_input_tokens or 0
    call = Call(time, setup, usage.input_tokens or 0, written, read, usage.output_tokens or 0)
    if usage.cache_creation:
        long_write = usage.cache_creation.ephemeral_1h_input_tokens or 0
        call.long_write = long_write if long_write < written else written
    elif written:
        call.flags = Flag.LIFETIME_UNKNOWN
    return call
