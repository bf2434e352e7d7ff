"""The fields of OpenCode's sessions, messages and parts that matter, in versions 1 and 2."""

from typing import Any

from msgspec import Raw, field

from turnmeter.ingest.calls import Dollars, Milliseconds
from turnmeter.ingest.documents import ABSENT, Fields
from turnmeter.model.thread import Count


class Time(Fields):
    created: Milliseconds | None = None
    completed: Milliseconds | None = None
    start: Milliseconds | None = None
    compacted: Milliseconds | None = None  # when a tool's result was pruned


class Cache(Fields):
    read: Count = 0
    write: Count = 0


class Tokens(Fields):
    """Five disjoint counts."""

    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: Cache = field(default_factory=Cache)
    total: Count | None = None


class Part(Fields):
    type: str = ""
    text: Raw = ABSENT
    synthetic: bool = False
    ignored: bool = False
    time: Time | None = None
    # file
    mime: str = ""
    url: str = ""
    uri: str = ""
    data: str = ""
    # tool
    tool: str = ""
    name: str | None = None
    call_id: str = field(default="", name="callID")
    id: str = ""
    state: "ToolState | None" = None
    # step-finish
    tokens: Tokens | None = None
    cost: Dollars | None = None
    # compaction
    auto: bool = False
    tail_start_id: str | None = None


class ToolMetadata(Fields):
    """The session that a subagent ran in, as versions 1 and 2 name it."""

    session_v1: Any = field(default=None, name="sessionId")
    session_v2: Any = field(default=None, name="sessionID")


class ToolState(Fields):
    input: Raw = ABSENT
    output: Raw = ABSENT
    error: Raw = ABSENT
    content: list[Part] | None = None
    attachments: list[Part] | None = None
    metadata: ToolMetadata | None = None
    time: Time | None = None


class Model(Fields):
    id: str = ""
    provider: str = field(default="", name="providerID")
    variant: str | None = None


class Native(Fields, rename="camel"):
    """What the provider said of an answer."""

    response_id: Any = None
    service_tier: Any = None


class Error(Fields):
    name: str = ""
    type: str = ""


class Message(Fields):
    id: str = ""
    time: Time = field(default_factory=Time)
    agent: str | None = None
    tokens: Tokens | None = None
    cost: Dollars | None = None
    error: Error | None = None
    summary: Raw = ABSENT  # `true` on a compaction's answer; in version 2, the summary itself
    # Version 1. An export puts all the rest in `info`.
    info: "Message | None" = None
    role: str = ""
    model_id: str = field(default="", name="modelID")
    provider: str = field(default="", name="providerID")
    variant: str | None = None
    parts: list[Part] = []
    # Version 2
    type: str = ""
    model: Model | None = None
    text: Raw = ABSENT
    output: Raw = ABSENT
    files: list[Part] | None = None
    content: list[Part] | None = None
    native: Native | None = None
    status: str = ""
    reason: str = ""
    metadata: dict[str, Any] | None = None


class Session(Fields):
    id: str
    parent: str | None = field(default=None, name="parentID")
    directory: str = ""
    version: str = ""
    time: Time = field(default_factory=Time)
    location: "Location | None" = None
    # In version 2, these totals include the call that wrote the title.
    tokens: Tokens | None = None
    cost: Dollars | None = None
    fork: Any = None


class Location(Fields):
    directory: str = ""


class Export(Fields):
    info: Session
    messages: list[Raw]
