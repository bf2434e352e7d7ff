"""Anthropic's `usage` object as calls. Its counts are disjoint already; its passes need care."""

from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from turnmeter.model.thread import Call, Count, Flag, Meter, Setup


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
    def prompt(self) -> int:
        return (self.input_tokens or 0) + self.written + (self.cache_read_input_tokens or 0)


_PURPOSES: Final = {"message": "server pass", "fallback_message": "server pass", "advisor_message": "advisor"}


def with_modifiers(setup: Setup, usage: Usage) -> Setup:
    """The setup with the speed, tier and region that the server says it used."""
    return replace(
        setup,
        speed="" if usage.speed in (None, "standard") else usage.speed or "",
        tier="" if usage.service_tier in (None, "standard") else usage.service_tier or "",
        region="us" if usage.inference_geo == "us" else setup.region,
    )


def calls_of(usage: Usage, time: float | None, setup: Setup) -> list[Call]:
    """One call for each billed pass. The last stands for the request; the others are its parts."""
    passes = usage.iterations
    if not passes or (len(passes) == 1 and passes[0].type == "message"):
        calls = [_call_of(usage, time, setup)]
    else:
        calls = _calls_of_passes(passes, time, setup, usage)
    if usage.output_tokens_details:
        thinking = usage.output_tokens_details.thinking_tokens
        calls[-1].reasoning = thinking and min(thinking, calls[-1].output)
    if usage.server_tool_use and usage.server_tool_use.web_search_requests:
        calls[-1].meters = {Meter.WEB_SEARCH: usage.server_tool_use.web_search_requests}
        if not passes:  # the model read the prompt once more after each search
            calls[-1].flags |= Flag.SUMMED
    return calls


def _calls_of_passes(passes: list[Usage], time: float | None, setup: Setup, whole: Usage) -> list[Call]:
    answered_by_fallback = any(entry.type == "fallback_message" for entry in passes)
    calls = []
    for entry in passes:
        own_setup = replace(setup, model=entry.model) if entry.model else setup
        if entry.type == "advisor_message":
            own_setup = replace(own_setup, speed="")  # fast mode is the answering model's
        if answered_by_fallback and entry.type == "message":
            call = Call(time, own_setup, error="declined")  # it shows tokens, but is not charged
        else:
            call = _call_of(entry, time, own_setup)
            if not entry.cache_creation and (top := _call_of(whole, time, setup)).cache_write:
                call.long_write, call.flags = call.cache_write * top.long_write // top.cache_write, top.flags
        call.purpose = "declined" if call.error else _PURPOSES.get(entry.type or "message", entry.type or "")
        call.flags |= Flag.PART
        calls.append(call)
    # Only the last pass of the answering model shows how large the context is.
    last = max(range(len(calls)), key=lambda index: (calls[index].purpose == "server pass", index))
    request = calls.pop(last)
    request.flags &= ~Flag.PART
    if request.purpose == "server pass":
        request.purpose = ""
    return [*calls, request]


def _call_of(usage: Usage, time: float | None, setup: Setup) -> Call:
    written = usage.written
    if usage.cache_creation:
        long_write, flags = min(usage.cache_creation.ephemeral_1h_input_tokens or 0, written), 0
    else:
        long_write, flags = 0, Flag.LIFETIME_UNKNOWN if written else 0
    read, output = usage.cache_read_input_tokens or 0, usage.output_tokens or 0
    return Call(time, setup, usage.input_tokens or 0, written, read, output, long_write, flags)
