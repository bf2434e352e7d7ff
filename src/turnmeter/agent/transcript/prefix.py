"""Says at once when a request will miss the cache because its beginning changed, or is too short for it."""

import warnings
from inspect import currentframe
from pathlib import Path
from typing import Final

from msgspec import Struct

from turnmeter.agent.transcript.api import Api, Reply
from turnmeter.engine.cache.differences import describe
from turnmeter.errors import TurnmeterError
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.providers.wire import Json
from turnmeter.rules.caching.diff import changed_parameters, hunks

_RUNTIME: Final = str(Path(__file__).parents[1])


class CacheWarning(UserWarning):
    """A request costs more than it needs to, or holds less than it was given."""


def warn(message: str) -> None:
    """Points at the caller's own line."""
    frame, level = currentframe(), 1
    while frame and frame.f_code.co_filename.startswith(_RUNTIME):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CacheWarning, stacklevel=level)


class Prefix(Struct):
    """Fingerprints of a request's tools, system prompt and parameters."""

    blocks: list[Block]
    parameters: dict[str, int]


class PrefixChecker:
    def __init__(self, api: Api) -> None:
        self._api = api
        self.last: Prefix | None = None
        self._was_short = False

    def check(self, preamble: Json, refuses_edits: bool) -> None:
        """With `refuses_edits`, the history holds thinking that is tied to the tools and system prompt."""
        policy = self._api.policy
        prompt = self._api.prompt_of(preamble)
        prefix = Prefix(prompt.as_read()[0], prompt.parameters)
        if self.last is None:
            clocks = (block for block in prefix.blocks if block.traits & Trait.CLOCK)
            if policy.stable_prefix and (clock := next(clocks, None)):
                warn(f"Conversations share no cache if this differs between them: {describe(clock)}.")
        elif change := _first_change(self.last.blocks, prefix.blocks):
            if policy.stable_prefix or refuses_edits:
                who = "the policy's stable_prefix" if policy.stable_prefix else self._api.setup.model
                raise TurnmeterError(f"{change}, which {who} does not allow; say what is new in a message")
            self._lost(f"{change}, so the cache is lost from there on.")
        else:
            rules = self._api.rules
            for name in changed_parameters(rules, self.last.parameters, prompt.parameters):
                part = rules.breakers[name]
                self._lost(f"The parameter {name} changed, so the cache is lost from the {part} on.")
        self.last = prefix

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


def _first_change(before: list[Block], after: list[Block]) -> str:
    """Empty if there is none."""
    for gone, inserted in hunks(*([block.fingerprint for block in side] for side in (before, after))):
        old = _name_of(before, gone.start) if before[gone] else ""
        new = _name_of(after, inserted.start) if after[inserted] else ""
        if old and old == new:
            has_clock = after[inserted.start].traits & Trait.CLOCK
            return f"The {old} changed" + (" (it holds a clock)" if has_clock else "")
        if old or new:
            return f"The {old} was removed" if old else f"The {new} was added"
    return ""


def _name_of(blocks: list[Block], index: int) -> str:
    if blocks[index].kind is Kind.TOOL_DEFINITION:
        return f"definition of '{blocks[index].tool}'"
    number = sum(block.kind is not Kind.TOOL_DEFINITION for block in blocks[: index + 1])
    return f"system prompt's block {number}"
