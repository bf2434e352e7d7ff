"""Measures what a thread's set-up and habits cost. The patterns overlap, so their costs do not add up."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple, TypeAlias

from turnmeter.engine.attribution import Charge
from turnmeter.engine.cache.fixes import CODING_AGENTS
from turnmeter.engine.cache.misses import diagnose
from turnmeter.model.cost import Money
from turnmeter.model.thread import Block, Flag, Kind, Thread, Trait
from turnmeter.providers.tool_calls import SHELL_TOOLS
from turnmeter.query.selection import Scope
from turnmeter.rules.models import plain_name

LARGE_RESULT: Final = 5000  # tokens
LARGE_CONTEXT: Final = 30_000
_LARGE_FORK: Final = 50_000
_MEMORY_FILES: Final = ("instructions", "nested_memory", "AGENTS.md")
_ERRANDS: Final = {"polling": Trait.POLLING, "todo_updates": Trait.PLANS, "commits": Trait.COMMITS}


class Waste(NamedTuple):
    pattern: str
    name: str  # of the program, file, hook, model or cause
    fix: str = ""  # only a cache miss brings its own


Found: TypeAlias = Iterator[tuple[Waste, Money]]


def waste_in(thread: Thread, scope: Scope, charges: list[Charge], costs: list[Money]) -> Found:
    """`costs` has one entry for each call, which is zero where the call is not selected."""
    yield from _carried(charges, thread.agent in CODING_AGENTS)
    yield from _small_steps(thread, costs)
    if thread.subagent:
        yield from _subagent(thread, costs)
    elif thread.agent not in CODING_AGENTS and any(block.image for block in thread.blocks):
        yield Waste("image_model", plain_name(thread.calls[0].setup.model)), sum(costs)
    for miss in diagnose(thread, scope):
        if miss.fix.changes == "habit":  # lifetimes are priced as options
            yield Waste("cache_misses", miss.reason, miss.fix.text), miss.cost


def _carried(charges: list[Charge], is_coding_agent: bool) -> Found:
    """Blocks, at what they cost in every call that carried them."""
    result, base = Kind.TOOL_RESULT, Kind.BASE
    for charge in charges:
        block = charge.block
        if block.kind is result:
            if charge.tokens > LARGE_RESULT:
                yield Waste("large_results", _producer_of(block)), charge.cost
        elif block.via == "hook":
            yield Waste("hooks", block.target), charge.cost
        elif (
            block.via in _MEMORY_FILES and block.target != "instructions"
        ):  # that is the client's own heading
            yield Waste("memory_files", block.target), charge.cost
        elif block.kind is base and is_coding_agent:
            yield Waste("base_prompt", ""), charge.cost


def _producer_of(block: Block) -> str:
    """The program of a shell command, or else the tool."""
    if block.tool.lower() not in SHELL_TOOLS:
        return block.tool
    return (block.via if block.traits & (Trait.READS | Trait.EDITS) else block.target) or block.tool


def _small_steps(thread: Thread, costs: list[Money]) -> Found:
    """Whole calls that carried a large context only to run an errand, to look, or to fail."""
    results = defaultdict[int, list[Block]](list)
    for block in thread.blocks:
        if block.tool_call_id and block.kind is not Kind.TOOL_CALL:
            results[block.enters].append(block)
    asker = None
    for index, call in enumerate(thread.calls):
        if (
            asker is not None
            and index in results
            and costs[asker]
            and (waste := _purpose(thread, asker, results[index]))
        ):
            yield waste, costs[asker]
        if call.is_step:
            asker = index if call.prompt >= LARGE_CONTEXT else None


def _purpose(thread: Thread, asker: int, results: list[Block]) -> Waste | None:
    shared = ~0
    for result in results:
        shared &= result.traits
    for pattern, trait in _ERRANDS.items():
        if shared & trait:
            return Waste(pattern, _producer_of(results[0]))
    failed = {result.tool_call_id for result in results if result.traits & Trait.ERROR}
    if failed and all(result.tool_call_id in failed for result in results):
        return Waste("failed_tools", _producer_of(results[0]))
    if shared & Trait.READS and not thread.subagent:
        return Waste("reading_model", plain_name(thread.calls[asker].setup.model))
    return None


def _subagent(thread: Thread, costs: list[Money]) -> Found:
    first = next((index for index, cost in enumerate(costs) if cost and thread.calls[index].is_step), None)
    if first is None:
        return
    yield Waste("subagent_model", plain_name(thread.calls[first].setup.model)), sum(costs)
    if _is_large_fork(thread):
        yield Waste("forks", thread.subagent), sum(costs)


def _is_large_fork(thread: Thread) -> bool:
    """Whether its first call of its own already held a long history."""
    first = next(
        (at for at, call in enumerate(thread.calls) if call.is_step and not call.flags & Flag.COPY), 0
    )
    inherited = (Kind.HISTORY, Kind.TEXT, Kind.TOOL_CALL)
    has_history = any(block.enters <= first and block.kind in inherited for block in thread.blocks)
    return has_history and thread.calls[first].prompt >= _LARGE_FORK
