"""The fields of an Inspect log that matter."""

from datetime import datetime
from typing import Any

from msgspec import Raw, field

from turnmeter.ingest.calls import Dollars
from turnmeter.ingest.documents import ABSENT, Fields
from turnmeter.model.thread import Count


class Usage(Fields):
    input_tokens: Count = 0
    output_tokens: Count = 0
    total_tokens: Count = 0
    input_tokens_cache_write: Count | None = None
    input_tokens_cache_read: Count | None = None
    reasoning_tokens: Count | None = None
    total_cost: Dollars | None = None


class Part(Fields):
    type: str = "text"
    text: str = ""
    reasoning: str = ""
    image: str = ""
    detail: str = ""
    result: Raw = ABSENT  # of a tool that the provider ran
    name: str = ""


class ToolCall(Fields):
    id: str = ""
    function: str = ""
    arguments: dict[str, Any] = {}


class Message(Fields):
    role: str = ""
    content: list[Part] | str = ""
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | list[str] | None = None
    error: dict[str, Any] | None = None


class Choice(Fields):
    message: Message


class Output(Fields):
    model: str = ""
    choices: list[Choice] = []
    usage: Usage | None = None
    response_id: str | None = None
    fallback: dict[str, Any] | None = None


class ApiRequest(Fields):
    service_tier: Any = None
    speed: Any = None
    inference_geo: Any = None
    extra_body: Any = None


class ApiCall(Fields):
    """The request and the response, in the provider's own format."""

    request: ApiRequest | None = None
    response: Any = None


class Config(Fields):
    reasoning_effort: str | None = None
    batch: Any = None
    extra_body: dict[str, Any] | None = None


class Event(Fields):
    """Other kinds of event use some of these names for other things, so they are decoded late."""

    event: str = ""
    uuid: str | None = None
    timestamp: datetime | None = None
    span_id: str | None = None
    events: "list[Event] | None" = None  # before spans, a tool's events were nested
    # span_begin, and the older step
    id: Any = None
    parent_id: str | None = None
    type: Any = None
    name: Any = None
    # model
    model: Any = None
    role: Any = None
    origin: Any = None
    input: Raw = ABSENT
    input_refs: list[tuple[int, int]] | None = None
    tools: Raw = ABSENT
    config: Raw = ABSENT
    output: Raw = ABSENT
    call: Raw = ABSENT
    error: Any = None
    cache: Any = None
    pending: Any = None
    completed: datetime | None = None


class Score(Fields):
    value: Any = None


class Retry(Fields):
    events: list[Event] | None = None


class Pool(Fields):
    messages: list[Raw] = []


class Sample(Fields):
    id: str | int
    epoch: int = 1
    uuid: str | None = None
    scores: dict[str, Score] | None = None
    events: list[Event] = []
    error_retries: list[Retry] | None = None
    events_data: Pool | None = None
    attachments: dict[str, str] = {}
    model_usage: dict[str, Usage] = {}


class Evaluation(Fields):
    task: str = ""
    eval_id: str = ""
    run_id: str = ""
    created: datetime | None = None
    model: str = ""
    model_args: dict[str, Any] = {}
    model_roles: dict[str, Any] | None = None
    packages: dict[str, str] = {}


class Header(Fields):
    evaluation: Evaluation = field(name="eval")
    status: str = ""
    samples: list[Raw] | None = None
