"""The fields of pi's entries that matter."""

import re
from datetime import datetime
from typing import Any, Final

from msgspec import Raw, field

from turnmeter.ingest.calls import Dollars, Milliseconds
from turnmeter.ingest.documents import ABSENT, CamelFields
from turnmeter.model.thread import Count

# The extension pi-subagents keeps a subagent's session in PARENT/RUN/run-N/session.jsonl.
SUBAGENT_RUN: Final = re.compile(r"([\w-]+/run-\d+)/session\.jsonl$")


class Cost(CamelFields):
    total: Dollars | None = None


class Usage(CamelFields):
    """Disjoint counts; `output` includes `reasoning`."""

    input: Count = 0
    cache_write: Count = 0
    cache_read: Count = 0
    output: Count = 0
    long_write: Count | None = field(default=None, name="cacheWrite1h")
    reasoning: Count | None = None
    image_output: Count | None = None
    total_tokens: Count | None = None
    cost: Cost | None = None


class Part(CamelFields):
    type: str = ""
    text: Raw = ABSENT
    thinking: Raw = ABSENT
    data: str = ""
    id: str = ""
    name: str = ""
    arguments: Raw = ABSENT


class Child(CamelFields):
    session_file: str = ""


class Delegation(CamelFields):
    """The details of a result of the tool `subagent`."""

    results: list[Child] = []


class Message(CamelFields):
    role: str = ""
    content: list[Part] | str | None = None
    timestamp: Milliseconds | None = None  # when the request was sent
    # assistant
    provider: str = ""
    model: str = ""
    response_model: str | None = None
    response_id: str | None = None
    usage: Usage | None = None
    stop_reason: str | None = None
    # toolResult and bashExecution
    tool_call_id: str = ""
    is_error: bool = False
    details: Raw = ABSENT
    command: str = ""
    output: Raw = ABSENT
    exclude_from_context: bool = False
    # system
    sections: dict[str, str | None] | None = None
    tools_added: list[dict[str, Any]] | None = None
    tools_removed: list[dict[str, Any]] | None = None


class Entry(CamelFields):
    type: str = ""
    id: str = ""
    parent_id: str | None = None
    timestamp: datetime | None = None
    message: Message | None = None
    cwd: str = ""
    thinking_level: str | None = None
    content: list[Part] | str | None = None
    # compaction and branch_summary
    summary: Raw = ABSENT
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    tokens_before: Count | None = None
    # These two, and `usage` entries, may be calls of their own.
    usage: Usage | None = None
    kind: str = ""
    provider: str = ""
    model: str = ""
    # context_edit
    target_id: str = ""
    replacement: Message | None = None
