"""The tool loop: asks the model, runs the functions that it calls, and goes on until it has answered."""

import asyncio
import inspect
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Final, NamedTuple

from turnmeter.agent.tools import Tool, ToolCall
from turnmeter.agent.transcript import Transcript
from turnmeter.agent.transcript.api import is_async
from turnmeter.capture.tasks import Span
from turnmeter.errors import TurnmeterError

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
    stop: str  # end_turn, refusal, max_tokens, max_steps, or another of the API's reasons
    steps: int  # requests sent


def run_tools(
    client: Any, transcript: Transcript, prompt: Any = None, *, max_steps: int = MAX_STEPS, workers: int = 1
) -> Answer:
    """With no prompt, it goes on where the transcript stands. `workers` calls of a reply run at once."""
    if is_async(client) or any(tool.is_async for tool in transcript.tools):
        raise TurnmeterError("an async client or tool needs `await turnmeter.run_tools_async(...)`")
    _begin(client, transcript, prompt, max_steps, workers)
    steps = 0
    with ThreadPoolExecutor(workers) as pool:
        while True:
            calls = transcript.calls
            each = pool.map if workers > 1 and not any(call.toolset for call in calls) else map
            for call, (content, failed) in zip(calls, each(transcript.outcome_of, calls), strict=True):
                transcript.result(call, content, error=failed)
            if not transcript.unfinished or steps == max_steps:
                return _answer(transcript, steps)
            transcript.add(transcript.api.create(client)(**transcript.request()))
            steps += 1


async def run_tools_async(
    client: Any, transcript: Transcript, prompt: Any = None, *, max_steps: int = MAX_STEPS, workers: int = 1
) -> Answer:
    """`run_tools` for an async client. Tools that are not async run in threads."""
    if not is_async(client):
        raise TurnmeterError("run_tools_async needs an async client")
    _begin(client, transcript, prompt, max_steps, workers)
    steps, turns = 0, asyncio.Semaphore(workers)

    async def answer(call: ToolCall) -> None:
        async with turns:
            content, failed = await asyncio.to_thread(transcript.outcome_of, call)
            try:
                content = await content if inspect.isawaitable(content) else content
            except Exception as error:
                content, failed = transcript.failure(error)
            transcript.result(call, content, error=failed)

    while True:
        for batch in _batches(transcript.calls):
            # All end before any error is raised, so that none goes on behind the caller's back.
            for error in filter(None, await asyncio.gather(*map(answer, batch), return_exceptions=True)):
                raise error
        if not transcript.unfinished or steps == max_steps:
            return _answer(transcript, steps)
        transcript.add(await transcript.api.create(client)(**transcript.request()))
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
            return _finished(run_tools(client, transcript, errand, max_steps=max_steps))

    async def delegate_async(errand: str) -> str:
        with Span(name, is_subagent=True), fresh() as transcript:
            return _finished(await run_tools_async(client, transcript, errand, max_steps=max_steps))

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


def _batches(calls: list[ToolCall]) -> Iterator[list[ToolCall]]:
    """Actions on a screen keep their order."""
    return ([call] for call in calls) if any(call.toolset for call in calls) else iter([calls])


def _answer(transcript: Transcript, steps: int) -> Answer:
    return Answer(transcript.text, "max_steps" if transcript.unfinished else transcript.stop, steps)


def _finished(answer: Answer) -> str:
    if answer.stop != "end_turn":
        raise TurnmeterError(f"the helper stopped early ({answer.stop}). {answer.text}".strip())
    return answer.text
