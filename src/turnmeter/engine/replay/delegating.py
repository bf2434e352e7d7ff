"""Replays keeping runs of tool calls out of the main context: in a subagent, or in a script."""

from collections.abc import Callable, Hashable, Iterator
from itertools import groupby
from typing import Final

from msgspec.structs import replace

from turnmeter.engine.cache.compactions import is_reading
from turnmeter.engine.replay.assumptions import Assumptions
from turnmeter.engine.replay.editing import made_up, with_steps
from turnmeter.engine.replay.script import Script, Step
from turnmeter.model.thread import Block, Kind, Meter, Trait
from turnmeter.policy.settings import Policy
from turnmeter.rules.prices.lookup import Prices

SHORTEST_RUN: Final = 3
CODE_TOOL_TOKENS: Final = 2500
_LONGEST_DIGEST: Final = 4000  # that a subagent writes
_LEAST_CONTAINER_SECONDS: Final = 300
_SHELLS: Final = frozenset(
    ("bash", "shell", "exec", "exec_command", "run_shell_command", "computer", "write_stdin")
)


def _results(step: Step) -> list[Block]:
    if step.new_prompt or step.compaction or step.dropped or step.growth <= 0:
        return []
    return [item.block for item in step.entering if item.block.kind is Kind.TOOL_RESULT]


def _runs(steps: list[Step], kind_of: Callable[[Step], Hashable]) -> Iterator[tuple[bool, list[Step]]]:
    """Stretches of steps, each marked if it is a long enough run of one kind. The first step never is."""
    yield False, steps[:1]
    for kind, grouped in groupby(steps[1:], kind_of):
        run = list(grouped)
        yield bool(kind) and len(run) >= SHORTEST_RUN, run


def _closing(run: list[Step], growth: int) -> Step:
    """The main thread's step once the digest is back. It keeps any miss that the run had."""
    missed = next((step for step in run if step.evidence.read_at_most is not None), run[-1])
    return replace(missed, time=run[-1].time, growth=growth, output=run[-1].output, entering=())


def _only_reads(step: Step) -> bool:
    results = _results(step)
    return bool(results) and all(map(is_reading, results))


def delegate_reading(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    """The subagent pays for its own prefix, and writes a summary."""
    steps: list[Step] = []
    for is_run, run in _runs(script.steps, _only_reads):
        read = sum(step.growth for step in run)
        if not is_run or read < (policy.delegate_reading or 0):
            steps += run
            continue
        asking = steps.pop()
        digest = min(_LONGEST_DIGEST, round(read * assumed.digest_share))
        errand = [made_up(asking, script.floor + assumed.brief, asking.output)]
        errand += [made_up(step, step.growth, step.output, step.entering) for step in run]
        errand[-1].output = digest
        steps += [
            replace(asking, output=assumed.brief),
            replace(_closing(run, assumed.brief + digest), detour=tuple(errand)),
        ]
    return with_steps(script, steps)


def _scriptable(step: Step) -> str:
    """Calls of one tool that changes nothing are taken to be independent. A log cannot show that they are."""
    results = _results(step)
    tools = {block.tool for block in results}
    is_safe = all(
        not x.traits & (Trait.EDITS | Trait.POLLING) and x.tool.lower() not in _SHELLS for x in results
    )
    has_images = any(item.block.image for item in step.entering)
    return (
        tools.pop()
        if len(tools) == 1 and is_safe and not has_images and step.caching.rules.calls_from_code
        else ""
    )


def call_from_code(script: Script, policy: Policy, prices: Prices, assumed: Assumptions) -> Script:
    if not script.steps or not script.steps[0].caching.rules.calls_from_code:
        return script
    steps: list[Step] = []
    paid_until = float("-inf")
    for is_run, run in _runs(script.steps, _scriptable):
        if not is_run:
            steps += run
            continue
        asking, *run = run  # the first result, often a list, decides what the script asks for
        digest = round(sum(step.growth for step in run) * assumed.digest_share)
        closing = _closing(run, assumed.brief + digest)
        if asking.time > paid_until:
            closing.fee = _LEAST_CONTAINER_SECONDS * asking.pricing.rates.fees.get(Meter.CONTAINER_SECONDS, 0)
            paid_until = asking.time + _LEAST_CONTAINER_SECONDS
        steps += [replace(asking, output=assumed.brief), closing]
    steps[0] = replace(steps[0], growth=steps[0].growth + CODE_TOOL_TOKENS)
    return with_steps(script, steps, script.prefix + CODE_TOOL_TOKENS, script.floor + CODE_TOOL_TOKENS)
