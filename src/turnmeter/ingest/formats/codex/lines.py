"""The fields of Codex's rollout lines that matter."""

from typing import Any, Final

from msgspec import Raw, Struct, json

from turnmeter.ingest.calls import Moment
from turnmeter.ingest.documents import ABSENT
from turnmeter.model.thread import Count


class Fields(Struct, gc=False, frozen=True):
    pass


class Usage(Fields, frozen=True):
    """Inclusive counts: reads and writes are part of the input, and reasoning of the output."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_output_tokens: Count | None = None

    @property
    def counts(self) -> tuple[int, int, int]:
        return self.input_tokens, self.cached_input_tokens, self.output_tokens


class Info(Fields, frozen=True):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None
    model_context_window: Count | None = None


class Window(Fields, frozen=True):
    used_percent: float | None = None
    window_minutes: Count | None = None
    resets_at: float | Moment | None = None
    resets_in_seconds: float | None = None


class RateLimits(Fields, frozen=True):
    limit_id: str | None = None
    primary: Window | None = None
    secondary: Window | None = None


class Settings(Fields, frozen=True):
    model: str | None = None
    model_provider_id: str | None = None
    service_tier: str | None = None
    reasoning_effort: str | None = None


class Git(Fields, frozen=True):
    branch: str | None = None


class Part(Fields, frozen=True):
    text: Raw = ABSENT
    image_url: str | None = None
    detail: str | None = None


class Activity(Fields, frozen=True):
    """An item of the interface. Only those about a subagent matter."""

    agent_thread_id: str | None = None


class TruncationPolicy(Fields, frozen=True):
    mode: str = "tokens"
    limit: Count = 0


class ItemKinds(Fields, frozen=True):
    content_item_kinds: list[str] | None = None  # one for each part of a message


class Payload(Fields, frozen=True):
    """Every kind of payload in one, since new kinds keep arriving and must be passed over."""

    type: str = ""
    # session_meta
    id: str | None = None
    session_id: str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    source: Any = None
    git: Git | None = None
    base_instructions: Part | str | None = None
    history_base: Raw = ABSENT
    timestamp: str | None = None
    dynamic_tools: list[dict[str, Any]] | None = None
    # turn_context and events
    model: str | None = None
    effort: str | None = None
    service_tier: str | None = None
    truncation_policy: TruncationPolicy | None = None
    thread_settings: Settings | None = None
    info: Info | None = None
    rate_limits: RateLimits | None = None
    item: Activity | None = None
    # token_usage_record
    thread_id: str | None = None
    response_id: str | None = None
    usage: Usage | None = None
    # response_item
    role: str | None = None
    content: list[Part] | str | None = None
    summary: Raw = ABSENT
    name: str | None = None
    namespace: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Raw = ABSENT
    tools: list[dict[str, Any]] | None = None
    author: str | None = None
    internal_chat_message_metadata_passthrough: ItemKinds | None = None
    # compacted
    message: Raw = ABSENT
    replacement_history: "list[Payload] | None" = None
    compaction_response_id: str | None = None
    latest_token_usage_record: "Payload | None" = None


class Metadata(Fields, frozen=True):
    fallback_token_limit_override: Count | None = None


class Line(Fields, frozen=True):
    timestamp: Moment | None = None
    type: str = ""
    payload: Payload | None = None
    metadata: Metadata | None = None


LINES: Final = json.Decoder(Line)
PARTS: Final = json.Decoder(list[Part])
