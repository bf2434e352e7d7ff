"""The fields of an ATIF trajectory, and of a trial's result, that matter."""

from datetime import datetime
from typing import Any

from msgspec import Raw

from turnmeter.ingest.calls import Dollars
from turnmeter.ingest.documents import ABSENT, Fields
from turnmeter.model.thread import Count


class Details(Fields):
    ephemeral_1h_input_tokens: Count | None = None
    cache_creation_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    reasoning_tokens: Count | None = None


class Extra(Fields):
    """Each agent has its own names."""

    cache_creation_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    cache_creation: Details | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None
    reasoning_output_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    thoughts_tokens: Count | None = None
    tool_tokens: Count | None = None
    service_tier: Any = None
    speed: Any = None


class Metrics(Fields):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost_usd: Dollars | None = None
    extra: Extra | None = None


class Totals(Fields):
    total_prompt_tokens: Count | None = None
    total_completion_tokens: Count | None = None
    total_cached_tokens: Count | None = None
    total_cost_usd: Dollars | None = None


class Part(Fields):
    type: str = "text"
    text: str | None = None


class ToolCall(Fields):
    tool_call_id: str = ""
    function_name: str = ""
    arguments: Raw = ABSENT


class Result(Fields):
    source_call_id: str | None = None
    content: list[Part] | str | None = None


class Observation(Fields):
    results: list[Result] = []


class StepExtra(Fields):
    is_sidechain: bool | None = None
    agent_id: str | None = None
    context_management: dict[str, Any] | None = None


class Step(Fields):
    step_id: int = 0
    timestamp: datetime | None = None
    source: str = ""
    model_name: str | None = None
    reasoning_effort: str | float | None = None
    message: list[Part] | str | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    observation: Observation | None = None
    metrics: Metrics | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: StepExtra | None = None


class Agent(Fields):
    name: str = ""
    version: str = ""
    model_name: str | None = None
    tool_definitions: list[dict[str, Any]] | None = None
    extra: dict[str, Any] | None = None


class Trajectory(Fields):
    agent: Agent
    steps: list[Raw]
    session_id: str | None = None
    final_metrics: Totals | None = None
    subagent_trajectories: "list[Trajectory] | None" = None


class Verdict(Fields):
    rewards: dict[str, float | None] | None = None


class Spend(Fields):
    cost_usd: Dollars | None = None


class Trial(Fields):
    id: str | None = None
    task_name: str | None = None
    trial_name: str | None = None
    source: str | None = None
    started_at: datetime | None = None
    agent_result: Spend | None = None
    verifier_result: Verdict | None = None
    exception_info: dict[str, Any] | None = None
