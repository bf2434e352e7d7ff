"""The fields of Copilot CLI's events that matter, and its usage as a call."""

from datetime import datetime
from typing import Final

from msgspec import Raw, field
from msgspec.structs import replace

from turnmeter.ingest.calls import Milliseconds, flag_gaps, uncached
from turnmeter.ingest.documents import ABSENT, CamelFields
from turnmeter.model.cost import DOLLAR
from turnmeter.model.thread import Call, Count, Setup
from turnmeter.rules.models import maker_of

_NANO_CREDIT: Final = DOLLAR // 10**11  # one of GitHub's AI credits is a cent
_HOUR: Final = 3600
_SIDE_CALLS: Final = {"compaction": "compaction", "mcp-sampling": "tool"}  # by `initiator`


class Credits(CamelFields):
    total_nano_aiu: float | None = None


class Usage(CamelFields):
    """`input_tokens` includes reads and writes, and `output_tokens` reasoning."""

    input_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    output_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    # Only of a single call.
    model: str | None = None
    initiator: str | None = None
    reasoning_effort: str | None = None
    duration: Milliseconds | None = None
    copilot_usage: Credits | None = None
    api_call_id: str | None = None
    provider_call_id: str | None = None
    parent_tool_call_id: str | None = None
    cache_ttl_seconds: float | None = None


class Requests(CamelFields):
    count: Count = 0


class Metrics(CamelFields):
    requests: Requests = field(default_factory=Requests)
    usage: Usage = field(default_factory=Usage)
    total_nano_aiu: float | None = None


class Context(CamelFields):
    cwd: str | None = None
    branch: str | None = None


class ToolRequest(CamelFields):
    tool_call_id: str = ""
    name: str = ""
    arguments: Raw = ABSENT


class Result(CamelFields):
    content: Raw = ABSENT
    message: Raw = ABSENT  # of an error


class Data(CamelFields):
    """The payloads of all the events that are read."""

    session_id: str | None = None
    copilot_version: str | None = None
    context: Context | None = None
    selected_model: str | None = None
    new_model: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    content: Raw = ABSENT
    transformed_content: Raw = ABSENT
    reasoning_text: Raw = ABSENT
    tool_requests: list[ToolRequest] | None = None
    output_tokens: Count | None = None
    api_call_id: str | None = None
    parent_tool_call_id: str | None = None
    agent_name: str | None = None
    tool_call_id: str = ""
    success: bool = True
    result: Result | None = None
    error: Result | str | None = None
    summary_content: Raw = ABSENT
    trigger: str | None = None
    pre_compaction_tokens: Count | None = None
    compaction_tokens_used: Usage | None = None
    usage: Usage | None = None
    model_metrics: dict[str, Metrics] | None = None


class Event(CamelFields):
    type: str = ""
    id: str = ""
    timestamp: datetime | None = None
    parent_id: str | None = None  # the event before it
    agent_id: str | None = None
    data: Raw = ABSENT  # decoded late, since other events use the same names for other things


def with_model(setup: Setup, model: str | None) -> Setup:
    return replace(setup, model=model, provider=maker_of(model)) if model else setup


def call_of(usage: Usage, time: float | None, setup: Setup) -> Call:
    """`time` is when the answer ended."""
    setup = replace(with_model(setup, usage.model), effort=usage.reasoning_effort or setup.effort)
    written, read = usage.cache_write_tokens or 0, usage.cache_read_tokens or 0
    fresh = uncached(usage.input_tokens or 0, written + read)
    call = Call(time, setup, fresh, written, read, usage.output_tokens or 0, reasoning=usage.reasoning_tokens)
    call.id = usage.api_call_id or ""
    call.request_id = usage.provider_call_id or ""
    call.purpose = _SIDE_CALLS.get(usage.initiator or "", "")
    if time and usage.duration:
        call.start, call.end = time - usage.duration / 1000, time
    if usage.copilot_usage and usage.copilot_usage.total_nano_aiu:
        call.recorded_cost = round(usage.copilot_usage.total_nano_aiu * _NANO_CREDIT)
    if setup.provider == "anthropic" and (usage.cache_ttl_seconds or 0) >= _HOUR:
        call.long_write = written
    return flag_gaps(call, lifetimes_given=usage.cache_ttl_seconds is not None)
