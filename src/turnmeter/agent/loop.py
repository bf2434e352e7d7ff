"""The tool loop: asks the model, runs the functions that it calls, and goes on until it has answered."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Final, NamedTuple, TypeAlias

from turnmeter.agent.tools import Tool, ToolCall
from turnmeter.agent.transcript import Transcript
from turnmeter.agent.transcript.api import is_async
from turnmeter.agent.transcript.sending import OnEvent, awaited, send, send_async
from turnmeter.capture.tasks import Span
from turnmeter.errors import TurnmeterError

OnSafetyCheck: TypeAlias = Callable[[ToolCall], object]

MAX_STEPS: Final = 200
_SUBAGENT_SYSTEM: Final = (
    "You do one errand for another agent, which sees nothing but your last message. "
    "Put all that it needs in that message, and keep it short."
)
_SUBAGENT_DESCRIPTION: Final = (
    "Hands an errand that needs much reading to a helper, and returns only its answer. "
    "The helper sees nothing of this conversation, so say all that it must know."
)


class Answer(NamedTuple):
    """What `run_tools` returns: the model's last text, why it stopped, and how many requests that took."""

    text: str
    stop: str  # end_turn, refusal, max_tokens, max_steps, safety_check, or another of the API's reasons
    steps: int  # requests sent


def run_tools(
    client: Any,
    transcript: Transcript,
    prompt: Any = None,
    *,
    max_steps: int = MAX_STEPS,
    workers: int = 1,
    on_event: OnEvent | None = None,
    on_safety_check: OnSafetyCheck | None = None,
) -> Answer:
    """Runs the model and its tools until it has answered. With no prompt, it resumes the transcript.

    `workers` calls of a reply run at once. `on_event` is given each event of the SDK's stream.
    A call that OpenAI flagged stops the loop, unless `on_safety_check` returns True for it.
    """
    has_async_callback = any(map(inspect.iscoroutinefunction, (on_event, on_safety_check)))
    if is_async(client) or has_async_callback or any(tool.is_async for tool in transcript.tools):
        raise TurnmeterError("an async client, tool or callback needs `await turnmeter.run_tools_async(...)`")
    _begin(client, transcript, prompt, max_steps, workers)
    steps = 0
    with ThreadPoolExecutor(workers) as pool:
        while True:
            for call in _flagged(transcript):
                if on_safety_check is None or on_safety_check(call) is not True:
                    return Answer(transcript.text, "safety_check", steps)
                transcript.acknowledge(call)
            calls = transcript.calls
            each = pool.map if workers > 1 and not any(call.toolset for call in calls) else map
            for call, (content, failed) in zip(calls, each(transcript.outcome_of, calls), strict=True):
                transcript.result(call, content, error=failed)
            if not transcript.unfinished or steps == max_steps:
                return _answer(transcript, steps)
            transcript.add(send(transcript.api, client, transcript.request(), on_event))
            steps += 1


async def run_tools_async(
    client: Any,
    transcript: Transcript,
    prompt: Any = None,
    *,
    max_steps: int = MAX_STEPS,
    workers: int = 1,
    on_event: OnEvent | None = None,
    on_safety_check: OnSafetyCheck | None = None,
) -> Answer:
    """`run_tools` for an async client. Callbacks may be async, and tools that are not run in threads."""
    if not is_async(client):
        raise TurnmeterError("run_tools_async needs an async client")
    _begin(client, transcript, prompt, max_steps, workers)
    steps = 0
    while True:
        for call in _flagged(transcript):
            if on_safety_check is None or await awaited(on_safety_check(call)) is not True:
                return Answer(transcript.text, "safety_check", steps)
            transcript.acknowledge(call)
        await _run_calls_async(transcript, workers)
        if not transcript.unfinished or steps == max_steps:
            return _answer(transcript, steps)
        transcript.add(await send_async(transcript.api, client, transcript.request(), on_event))
        steps += 1


def subagent(
    client: Any,
    model: str,
    tools: Iterable[object],
    *,
    name: str = "delegate",
    description: str = _SUBAGENT_DESCRIPTION,
    system: str = _SUBAGENT_SYSTEM,
    max_steps: int = MAX_STEPS,
    on_safety_check: OnSafetyCheck | None = None,
    **options: Any,
) -> Tool:
    """A tool that runs an errand in a fresh `Transcript` with these options.

    Its calls belong to the current task, and stand under `name` as a subagent and as a span.
    """
    own = list(map(Tool.of, tools))

    def fresh() -> Transcript:
        return Transcript(model, system=system, tools=own, **options)

    def delegate(errand: str) -> str:
        with Span(name, is_subagent=True), fresh() as transcript:
            return _finished(
                run_tools(client, transcript, errand, max_steps=max_steps, on_safety_check=on_safety_check)
            )

    async def delegate_async(errand: str) -> str:
        with Span(name, is_subagent=True), fresh() as transcript:
            return _finished(
                await run_tools_async(
                    client, transcript, errand, max_steps=max_steps, on_safety_check=on_safety_check
                )
            )

    fresh().api.check_client(client)  # what is wrong with the options shows now, and not to the model
    function = delegate_async if is_async(client) else delegate
    # A program waits only a few minutes for a tool.
    return Tool(function, name=name, description=description, allowed_callers=["direct"])


def _begin(client: Any, transcript: Transcript, prompt: Any, max_steps: int, workers: int) -> None:
    if min(max_steps, workers) < 1:
        raise TurnmeterError("max_steps and workers must be at least 1")
    transcript.api.check_client(client)
    if prompt is not None:
        transcript.user(prompt)


def _flagged(transcript: Transcript) -> list[ToolCall]:
    return [call for call in transcript.calls if call.needs_approval]


async def _run_calls_async(transcript: Transcript, workers: int) -> None:
    free_workers = asyncio.Semaphore(workers)

    async def answer(call: ToolCall) -> None:
        async with free_workers:
            content, failed = await asyncio.to_thread(transcript.outcome_of, call)
            try:
                content = await awaited(content)
            except Exception as error:
                content, failed = transcript.failure(error)
            transcript.result(call, content, error=failed)

    for batch in _batches(transcript.calls):
        # All end before any error is raised, so that none goes on behind the caller's back.
        for error in filter(None, await asyncio.gather(*map(answer, batch), return_exceptions=True)):
            raise error


def _batches(calls: list[ToolCall]) -> Iterator[list[ToolCall]]:
    """Actions on a screen keep their order."""
    return ([call] for call in calls) if any(call.toolset for call in calls) else iter([calls])


def _answer(transcript: Transcript, steps: int) -> Answer:
    return Answer(transcript.text, "max_steps" if transcript.unfinished else transcript.stop, steps)


def _finished(answer: Answer) -> str:
    if answer.stop != "end_turn":
        raise TurnmeterError(f"the helper stopped early ({answer.stop}). {answer.text}".strip())
    return answer.text
