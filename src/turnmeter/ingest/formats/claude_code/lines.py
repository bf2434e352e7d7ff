"""The fields of Claude Code's log lines that matter. Text that is only sized stays `Raw`."""

from typing import Final

from msgspec import Raw, field, json

from turnmeter.ingest.calls import Moment
from turnmeter.ingest.documents import ABSENT, CamelFields, Fields
from turnmeter.model.thread import Count
from turnmeter.providers.anthropic_usage import Usage


class ImageSource(Fields):
    data: str = ""
    url: str = ""


class Refusal(Fields):
    category: str | None = None


class Part(Fields):
    """One content block of a message."""

    type: str = ""
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    id: str = ""
    name: str = ""
    input: Raw = ABSENT
    tool_use_id: str = ""
    content: Raw = ABSENT
    is_error: bool | None = None
    tool_name: str = ""
    source: ImageSource | str | None = None
    trigger: Refusal | str | None = None  # of a fallback


class MissReason(Fields):
    type: str = ""
    cache_missed_input_tokens: Count | None = None


class Diagnostics(Fields):
    cache_miss_reason: MissReason | None = None


class Message(Fields):
    model: str | None = None
    id: str | None = None
    content: list[Part] | str | None = None
    stop_reason: str | None = None
    stop_details: Refusal | None = None
    usage: Usage | None = None
    diagnostics: Diagnostics | None = None


class ModelCall(CamelFields):
    """Either half of a call that the client made for itself."""

    model: str = ""
    request_id: str | None = None
    usage: Usage | None = None


class Attachment(CamelFields):
    type: str = ""
    content: Raw = ABSENT
    hook_name: str | None = None
    added_lines: Raw = ABSENT
    added_names: list[str] = []
    added_blocks: list[Raw] = []
    snippet: Raw = ABSENT
    prompt: Raw = ABSENT
    files: Raw = ABSENT
    skills: Raw = ABSENT
    filename: str | None = None
    path: str | None = None
    source: Raw = ABSENT
    sent: ModelCall | bool | None = None
    came: ModelCall | None = None
    system_prompt: list[str] | str = ""
    tools: list[Raw] = []


class CompactMetadata(CamelFields):
    trigger: str = ""
    pre_tokens: Count | None = None
    duration_ms: float | None = None


class SystemText(Fields):
    text: str = ""


class Shape(Fields):
    system: list[SystemText] | str = ""
    tools: list[Raw] = []


class Tool(Fields):
    name: str = ""
    defer_loading: bool | None = None
    schema: Raw = ABSENT


class Launch(CamelFields):
    agent_id: str = ""


class Progress(CamelFields):
    hook_name: str | None = None
    agent_id: str | None = None
    message: "Line | str | None" = None


class Line(CamelFields):
    """The usual fields come in the log's order, in which they are found soonest."""

    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    message: Message | str | None = None
    request_id: str | None = None
    requested_model: str | None = None
    type: str = ""
    uuid: str | None = None
    timestamp: Moment | None = None
    tool_use_result: Raw = ABSENT
    effort: str | int | None = None
    cwd: str | None = None
    session_id: str | None = None
    version: str | None = None
    git_branch: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    source_tool_use_id: str | None = field(default=None, name="sourceToolUseID")
    attribution_skill: str | None = None
    attachment: Attachment | None = None
    rendered: Raw = ABSENT
    subtype: str | None = None
    compact_metadata: CompactMetadata | None = None
    error: Raw = ABSENT
    data: Progress | list[Raw] | str | None = None
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")
    shape: Shape | None = None
    shape_hash: str | None = None


LINES: Final = json.Decoder(Line)
PARTS: Final = json.Decoder(list[Part])
LAUNCH: Final = json.Decoder(Launch)
TOOL: Final = json.Decoder(Tool)
