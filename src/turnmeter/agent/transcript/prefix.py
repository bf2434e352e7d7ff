"""Says at once when a request will miss the cache because its beginning changed, or is too short for it."""

import warnings
from collections.abc import Iterator
from inspect import currentframe
from itertools import zip_longest
from pathlib import Path
from typing import Final

from turnmeter.agent.transcript.api import Api, Reply
from turnmeter.engine.cache.differences import describe
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.prompt import Prompt
from turnmeter.providers.wire import Json

_RUNTIME: Final = str(Path(__file__).parents[1])


class CacheWarning(UserWarning):
    """A request costs more than it needs to, or holds less than it was given."""


def warn(message: str) -> None:
    """Points at the caller's own line."""
    frame, level = currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(_RUNTIME):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CacheWarning, stacklevel=level)


class PrefixWatch:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._last: Prompt | None = None
        self._was_short = False

    def check(self, preamble: Json, is_bound: bool) -> None:
        """`is_bound` says that the history holds thinking, which the model ties to its tools and system."""
        prompt, policy = self._api.prompt_of(preamble), self._api.policy
        if self._last is None:
            clocks = (block for block in _blocks(prompt) if block.traits & Trait.CLOCK)
            if policy.stable_prefix and (clock := next(clocks, None)):
                warn(f"Conversations share no cache if this differs between them: {describe(clock)}.")
        elif change := next(_changed_blocks(_blocks(self._last), _blocks(prompt)), ""):
            if policy.stable_prefix or is_bound:
                who = "the policy's stable_prefix" if policy.stable_prefix else self._api.setup.model
                raise TurnmeterError(f"{change}, which {who} does not allow; say what is new in a message")
            self._lost(f"{change}, so the cache is lost from there on.")
        else:
            for name, part in self._api.rules.breakers.items():
                if prompt.parameters.get(name) != self._last.parameters.get(name):
                    self._lost(f"The parameter {name} changed, so the cache is lost from the {part} on.")
        self._last = prompt

    def answered(self, reply: Reply) -> None:
        """Only the provider's count shows this for certain: it adds text of its own to a prompt."""
        api = self._api
        if reply.prompt and not reply.cached and not self._was_short:
            self._was_short = reply.prompt < api.rules.minimum or api.policy.cache == "prefix"
            what = "The prefix" if api.policy.cache == "prefix" else f"This prompt of {reply.prompt:,} tokens"
            if self._was_short:
                self._lost(f"{what} is too short to cache: {api.setup.model} needs {api.rules.minimum:,}.")

    def _lost(self, message: str) -> None:
        if self._api.policy.cache != "none":
            warn(message)


def _blocks(prompt: Prompt) -> list[Block]:
    return prompt.as_read()[0]


def _changed_blocks(before: list[Block], after: list[Block]) -> Iterator[str]:
    old, new = _by_name(before), _by_name(after)
    for names in zip_longest(old, new):
        for name in filter(None, names):
            if name not in old or name not in new:
                yield f"The {name} was {'added' if name in new else 'removed'}"
            elif old[name].fingerprint != new[name].fingerprint:
                yield f"The {name} changed" + " (it holds a clock)" * bool(new[name].traits & Trait.CLOCK)


def _by_name(blocks: list[Block]) -> dict[str, Block]:
    tools = {f"definition of '{x.tool}'": x for x in blocks if x.kind is Kind.TOOL_DEFINITION}
    system = [block for block in blocks if block.kind is not Kind.TOOL_DEFINITION]
    return tools | {f"system prompt's block {number}": block for number, block in enumerate(system, 1)}
