"""mini-swe-agent's trajectories, with the outcome from SWE-bench's `report.json` beside them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from msgspec import Raw, convert, field
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import Dollars, identify, money, plausible, setup_of, tier_of
from turnmeter.ingest.documents import Fields, companion, parse, parse_records
from turnmeter.ingest.hidden_usage import find_cache_writes
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Attempt, Block, Call, Depth, Flag, Kind, Thread, Trait
from turnmeter.providers import openai_usage
from turnmeter.providers.anthropic_usage import CacheCreation
from turnmeter.providers.shell import describe_command
from turnmeter.providers.tool_calls import name_call, name_result
from turnmeter.providers.wire import MALFORMED

_MARKS: Final = re.compile(rb'"(?:mini_version"|trajectory_format":\s*"mini-swe-agent)')
# The marks can follow a patch of any length.
_OPENING: Final = re.compile(rb'\s*\{\s*"info":\s*\{\s*"exit_status":[^{]{0,200}"submission"')
_COMMAND: Final = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n")


class _Response(Fields):
    id: str | None = None
    model: str | None = None
    created: float | None = None
    usage: dict[str, Any] | None = None
    service_tier: Any = None


class _Extra(Fields):
    response: _Response | str | None = None
    cost: Dollars | None = None
    timestamp: float | None = None


class _Part(Fields):
    text: str | None = None
    image_url: str | dict[str, Any] | None = None


class _Function(Fields):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(Fields):
    id: str = ""
    function: _Function = field(default_factory=_Function)


class _Message(_Response):
    """A chat message. With the Responses API it may also be a whole response, or an item of one."""

    role: str | None = None
    content: list[_Part] | str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ToolCall] | None = None
    tool_call_id: str | None = None
    extra: _Extra | None = None
    type: str | None = None
    created_at: float | None = None
    output: "list[_Message] | str | None" = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None


class _Model(Fields):
    model_name: str = ""


class _Config(Fields):
    model: _Model = field(default_factory=_Model)
    model_type: str = ""


class _Stats(Fields):
    instance_cost: Dollars | None = None
    api_calls: int = 0


class _Info(Fields):
    exit_status: str | None = None
    mini_version: str = ""
    model_stats: _Stats = field(default_factory=_Stats)
    config: _Config = field(default_factory=_Config)


class _Trajectory(Fields):
    info: _Info
    messages: list[Raw]
    instance_id: str | None = None


def recognises(log: Log) -> bool:
    return log.head.lstrip().startswith(b"{") and bool(_MARKS.search(log.head) or _OPENING.match(log.head))


def read(log: Log) -> Iterator[Thread]:
    path = Path(log.path).absolute()
    content = log.content()
    trajectory = parse(content, _Trajectory)
    info = trajectory.info
    task = trajectory.instance_id or path.name.partition(".traj")[0]
    # Harbor's own trajectory of the same run lies beside this one, and knows the task and the outcome.
    in_trial = path.name == "mini-swe-agent.trajectory.json" and path.with_name("trajectory.json").is_file()
    run = _Run(info, f"{fingerprint(content)}", str(path.parent) if in_trial else "")
    for message in parse_records(log, trajectory.messages, _Message, "message"):
        try:
            run.read(message)
        except MALFORMED:
            log.report(0, "a response has usage that cannot be read")
    thread = run.finish()
    if len(thread.calls) < info.model_stats.api_calls:
        log.report(0, f"{info.model_stats.api_calls - len(thread.calls)} calls have no usage in the file")
    # A run has no id of its own. Its first call stays the same as it grows, and wherever it is copied.
    name = f"{thread.calls[0].keys[0] if thread.calls else fingerprint(content):016x}"
    thread.id = thread.session = f"{task}-{name[:12]}"
    thread.started = thread.calls[0].time if thread.calls else None
    if not in_trial:
        thread.attempt = attempt = Attempt(task, name, _resolved(log, path, task), "resolved")
        attempt.tags = {"exit_status": info.exit_status[:100]} if info.exit_status else {}
        attempt.recorded_cost = money(info.model_stats.instance_cost)
    yield thread


def _resolved(log: Log, path: Path, task: str) -> bool | None:
    """A report that does not name its task speaks only for the folder that does, or for a lone run."""
    report = companion(log, path.with_name("report.json"), dict[str, Any]) or {}
    verdict = report.get(task)
    if verdict is None and (path.parent.name == task or not _has_other_runs(path)):
        verdict = report
    resolved = verdict.get("resolved") if isinstance(verdict, dict) else None
    return resolved if isinstance(resolved, bool) else None


def _has_other_runs(path: Path) -> bool:
    return any(other != path for other in path.parent.glob("*.traj.json*"))


class _Run(ThreadBuilder):
    def __init__(self, info: _Info, content_id: str, trial: str) -> None:
        super().__init__(Thread("", "mini-swe-agent", "", Depth.LOG))
        self._info = info
        self._content_id = content_id
        self._trial = trial
        self._asked: Block | None = None  # the command in the last answer's text

    def read(self, message: _Message) -> None:
        extra = message.extra or _Extra()
        # An answer in the wrong format is billed too. Its response is kept on the complaint about it.
        response = extra.response if isinstance(extra.response, _Response) else message
        if response.usage:
            self._add_call(response, response.usage, extra, message.created_at)
        for item in message.output if isinstance(message.output, list) else [message]:
            self._add_item(item)

    def _add_call(
        self, response: _Response, usage: dict[str, Any], extra: _Extra, time: float | None
    ) -> None:
        config, version = self._info.config, self._info.mini_version
        service = "openrouter" if "openrouter" in config.model_type else ""
        asked = setup_of(config.model.model_name, service)
        setup = setup_of(response.model or asked.model, asked.platform or asked.provider, version)
        setup = replace(setup, tier=tier_of(response.service_tier or usage.get("service_tier")))
        time = plausible(response.created or time) or plausible(extra.timestamp)
        identity = f"{response.id}:{time}" if response.id and time else self._content_id
        calls = openai_usage.calls_of(usage, setup) or [Call(None, setup, flags=Flag.NO_USAGE)]
        for call in calls:
            call.time = time
            if not call.purpose:
                call.id = response.id or ""
                call.end = plausible(extra.timestamp)
                call.recorded_cost = openai_usage.stated_cost(usage) or money(extra.cost)
                _add_long_writes(call, usage)
                find_cache_writes(call)
            self.add_call(identify(call, f"mini:{identity}:{len(self.calls)}", self._trial))

    def _add_item(self, item: _Message) -> None:
        if item.reasoning_content or item.type == "reasoning":
            self.add(Kind.THINKING, item.reasoning_content, Trait.GENERATED)
        elif item.type == "function_call":
            self.add_tool_call(item.name or "", item.call_id or "", item.arguments or "")
        content = item.output if isinstance(item.output, str) else item.content
        for part in [_Part(content)] if isinstance(content, str) else content or ():
            if url := part.image_url:
                self.add_image(url if isinstance(url, str) else str(url.get("url")))
            elif part.text and item.role != "exit":
                self._add_text(item, part.text)
        for asked in item.tool_calls or ():
            self.add_tool_call(asked.function.name or "", asked.id, asked.function.arguments or "")

    def _add_text(self, item: _Message, text: str) -> None:
        if tool_call_id := item.tool_call_id or item.call_id:
            self.add_tool_result(tool_call_id, text, _failed(text))
        elif item.role == "assistant":
            command = _COMMAND.search(text)
            self._asked = None
            self.add(Kind.TEXT, text[: command.start()] if command else text, Trait.GENERATED)
            if command:
                self._asked = self.add(Kind.TOOL_CALL, text[command.start() :], Trait.GENERATED)
                name_call(self._asked, "bash", describe_command(text[command.end() :].partition("```")[0]))
        elif item.role == "system":
            self.add(Kind.SYSTEM, text)
        elif self._asked:
            name_result(self.add(Kind.TOOL_RESULT, text, Trait.ERROR if _failed(text) else 0), self._asked)
        elif self.calls:
            self.add(Kind.REMINDER, text)
        else:
            self.add_prompt(text)


def _add_long_writes(call: Call, usage: dict[str, Any]) -> None:
    """LiteLLM passes on Anthropic's split of the writes by lifetime."""
    if split := (usage.get("prompt_tokens_details") or {}).get("cache_creation_token_details"):
        call.long_write = min(convert(split, CacheCreation).ephemeral_1h_input_tokens or 0, call.cache_write)
        call.flags &= ~Flag.LIFETIME_UNKNOWN


def _failed(result: str) -> bool:
    return result.startswith("<returncode>") and not result.startswith("<returncode>0<")
