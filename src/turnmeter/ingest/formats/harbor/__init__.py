"""Harbor's trials: a trajectory in its ATIF format, and the outcome in the trial's `result.json`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest as fingerprint

from turnmeter.ingest.builder import ThreadBuilder
from turnmeter.ingest.calls import (
    claude_session_key,
    flag_gaps,
    identify,
    money,
    seconds,
    session_key,
    setup_of,
    tier_of,
    uncached,
)
from turnmeter.ingest.documents import companion, parse, parse_records
from turnmeter.ingest.formats.harbor.records import (
    Details,
    Extra,
    Metrics,
    Part,
    Spend,
    Step,
    StepExtra,
    Totals,
    Trajectory,
    Trial,
    Verdict,
)
from turnmeter.ingest.hidden_usage import find_cache_writes
from turnmeter.ingest.log import Log
from turnmeter.model.thread import Attempt, Call, Depth, Flag, Kind, Thread, Trait
from turnmeter.providers.blocks import call_key, content_block

_MARKS: Final = re.compile(rb'"schema_version":\s*"ATIF-|"total_prompt_tokens":(?s:.{0,2000})"steps":')
# Harbor's adapters for these agents leave cache writes out of `prompt_tokens`.
_WRITES_APART: Final = ("opencode", "openclaw", "mimo", "rovodev")
_REASONING_APART: Final = ("opencode", "mimo")


def recognises(log: Log) -> bool:
    return log.head.lstrip().startswith(b"{") and bool(_MARKS.search(log.head))


def read(log: Log) -> Iterator[Thread]:
    path, content = Path(log.path).absolute(), log.content()
    trajectory = parse(content, Trajectory)
    # <trial>/agent/, or <trial>/steps/<step>/agent/ in a task of several steps
    folder = path.parent.parent
    folder = folder.parent.parent if folder.parent.name == "steps" else folder
    trial = companion(log, folder / "result.json", Trial)
    trial = trial if trial and trial.task_name else Trial()
    session = trajectory.session_id or path.stem
    attempt = _attempt_of(trial, trajectory, folder.name if path.parent.name == "agent" else session)
    project = str((trajectory.agent.extra or {}).get("cwd") or "")
    main = Thread(
        session, "harbor", session, Depth.EXCERPT, seconds(trial.started_at), project, attempt=attempt
    )
    runs = [_Run(main, trajectory, path, f"{fingerprint(content)}")]
    for run in runs:  # grows as subagents are found
        run.read(log)
        for child in run.trajectory.subagent_trajectories or ():
            runs.append(_Run(run.subagent(f"{len(runs)}", child.agent.name), child, path, run.content_id))
    builders = [builder for run in runs for builder in run.builders.values()]
    calls = [call for builder in builders for call in builder.calls]
    # The totals of a continuation, trajectory.cont-1.json, include the files before it.
    if trajectory.final_metrics and ".cont-" not in path.name and not any(call.prompt for call in calls):
        runs[0].read_totals(trajectory.final_metrics, sum(call.output for call in calls))
    else:
        for call in calls:
            call.flags |= 0 if call.prompt else Flag.NO_USAGE
    yield from (builder.finish() for builder in builders if builder.calls or builder.thread is main)


def _attempt_of(trial: Trial, trajectory: Trajectory, name: str) -> Attempt:
    """A trial's folder is named <task>__<random letters>."""
    attempt = Attempt(
        trial.task_name or name.rpartition("__")[0] or name, trial.id or trial.trial_name or name
    )
    rewards = (trial.verifier_result or Verdict()).rewards or {}
    deciding = {"reward": rewards["reward"]} if "reward" in rewards else rewards
    if deciding and None not in deciding.values():
        attempt.success = all(reward is not None and reward >= 1 for reward in deciding.values())
        attempt.criterion = f"{', '.join(sorted(deciding))} >= 1"
    error = (trial.exception_info or {}).get("exception_type")
    tags = {"agent": trajectory.agent.name, "dataset": trial.source, "error": error}
    attempt.tags = {name: str(value) for name, value in tags.items() if value}
    cost = (trial.agent_result or Spend()).cost_usd or (trajectory.final_metrics or Totals()).total_cost_usd
    attempt.recorded_cost = money(cost)
    return attempt


class _Run:
    """One agent's steps. Claude Code's subagents stand among them."""

    def __init__(self, thread: Thread, trajectory: Trajectory, path: Path, content_id: str) -> None:
        self.trajectory = trajectory
        self.content_id = content_id
        self.builders = {"": ThreadBuilder(thread)}
        self._thread = thread
        self._path = path

    def subagent(self, name: str, role: str = "") -> Thread:
        parent = self._thread
        thread = replace(parent, id=f"{parent.id}/{name}", calls=[], compactions=[], parent=parent.id)
        thread.subagent = role or "subagent"
        return thread

    def read(self, log: Log) -> None:
        tools = self.trajectory.agent.tool_definitions or []
        self.builders[""].set_prefix(
            [content_block(Kind.TOOL_DEFINITION, 0, tool, tool=_name_of(tool)) for tool in tools]
        )
        for step in parse_records(log, self.trajectory.steps, Step, "step"):
            self._thread.started = self._thread.started or seconds(step.timestamp)
            extra = step.extra or StepExtra()
            name = (extra.agent_id or "sidechain") if extra.is_sidechain else ""
            if name not in self.builders:
                self.builders[name] = ThreadBuilder(self.subagent(name))
            builder = self.builders[name]
            if (extra.context_management or {}).get("boundary") == "replace":
                builder.compact()
            if step.metrics and not step.is_copied_context:
                self._add_call(builder, step, step.metrics)
            _add_step(builder, step)

    def read_totals(self, totals: Totals, output_of_steps: int) -> None:
        """For agents whose steps do not show their prompts' sizes."""
        output = max((totals.total_completion_tokens or 0) - output_of_steps, 0)
        metrics = Metrics(
            totals.total_prompt_tokens, output, totals.total_cached_tokens, totals.total_cost_usd
        )
        self._add_call(self.builders[""], Step(llm_call_count=2), metrics)

    def _add_call(self, builder: ThreadBuilder, step: Step, metrics: Metrics) -> None:
        agent, time = self.trajectory.agent, seconds(step.timestamp)
        effort = str(step.reasoning_effort or "")
        setup = setup_of(step.model_name or agent.model_name or "", "", agent.version, effort)
        call = _with_counts(Call(time or self._thread.started, setup, end=time), metrics, agent.name)
        if not (call.prompt or call.output):
            return
        if (step.llm_call_count or 1) > 1:
            call.purpose = "several steps"
            call.flags |= Flag.SUMMED
        # Some adapters give every trial the same session id, and some no times.
        identify(call, f"harbor:{builder.thread.id}:{step.step_id}:{time or self.content_id}")
        if not self.trajectory.session_id:  # then the thread is named after its file, which may be renamed
            nameless = call_key(f"harbor:{step.step_id}:{time or self.content_id}:{call.output}", call.prompt)
            call.keys += (nameless,)
            call.seeks += (nameless,)
        find_cache_writes(call)
        # The agent's own log knows the call by its session, or else lies in the same folder.
        logs = (self.trajectory.session_id or "", str(self._path.parent))
        call.seeks += tuple(session_key(name, call) for name in logs if name)
        if agent.name.endswith("claude-code"):
            call.seeks += (claude_session_key(self.trajectory.session_id, call.cache_read, call.prompt),)
        builder.add_call(call)


def _with_counts(call: Call, metrics: Metrics, agent: str) -> Call:
    extra = metrics.extra or Extra()
    sent, made = extra.prompt_tokens_details or Details(), extra.completion_tokens_details or Details()
    writes = extra.cache_creation_input_tokens or extra.cache_write_input_tokens or extra.cache_write_tokens
    call.cache_write = writes or sent.cache_creation_tokens or sent.cache_write_tokens or 0
    call.cache_read = metrics.cached_tokens or 0
    call.input = uncached(metrics.prompt_tokens or 0, call.cache_read)
    if not agent.startswith(_WRITES_APART):
        call.input = uncached(call.input, call.cache_write)
    call.output = metrics.completion_tokens or 0
    call.recorded_cost = money(metrics.cost_usd)
    call.setup = replace(call.setup, tier=tier_of(extra.service_tier), speed=tier_of(extra.speed))
    call.reasoning = (
        extra.reasoning_output_tokens
        or extra.reasoning_tokens
        or extra.thoughts_tokens
        or made.reasoning_tokens
    )
    if metrics.completion_tokens is None:
        call.flags |= Flag.OUTPUT_AT_LEAST
    if agent.startswith(_REASONING_APART):
        call.output += call.reasoning or 0
    if extra.tool_tokens and extra.tool_tokens <= call.output:  # Gemini bills these as input
        call.input += extra.tool_tokens
        call.output -= extra.tool_tokens
    if extra.cache_creation:
        call.long_write = min(extra.cache_creation.ephemeral_1h_input_tokens or 0, call.cache_write)
    return flag_gaps(call, lifetimes_given=extra.cache_creation is not None)


def _add_step(builder: ThreadBuilder, step: Step) -> None:
    if step.reasoning_content:
        builder.add(Kind.THINKING, step.reasoning_content, Trait.GENERATED)
    for part in _parts(step.message):
        if part.type != "text":
            _add_media(builder, part)
        elif step.source == "agent":
            builder.add(Kind.TEXT, part.text, Trait.GENERATED)
        elif step.source == "user":
            builder.add_prompt(part.text)
        else:
            builder.add(Kind.REMINDER if builder.calls else Kind.SYSTEM, part.text)
    asked = step.tool_calls or []
    for tool_call in asked:
        builder.add_tool_call(tool_call.function_name, tool_call.tool_call_id, tool_call.arguments)
    for result in step.observation.results if step.observation else ():
        tool_call_id = result.source_call_id or (asked[-1].tool_call_id if asked else "")
        for part in _parts(result.content):
            if part.type == "text":
                builder.add_tool_result(tool_call_id, part.text)
            else:
                _add_media(builder, part, tool_call_id)


def _add_media(builder: ThreadBuilder, part: Part, tool_call_id: str = "") -> None:
    """A trajectory only names the file, so its size is unknown."""
    builder.add_unseen(
        Kind.IMAGE if part.type == "image" else Kind.DOCUMENT, builder.tool_call(tool_call_id).tool
    )


def _parts(content: list[Part] | str | None) -> list[Part]:
    return ([Part(text=content)] if isinstance(content, str) else content) if content else []


def _name_of(tool: dict[str, Any]) -> str:
    function = tool.get("function")
    return str((function if isinstance(function, dict) else tool).get("name", ""))
