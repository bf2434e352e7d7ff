"""The lines of a recording. Users keep these files: add a field with a default, or else raise `FORMAT`.

Every request repeats an earlier one, so a prompt is written as runs copied from earlier prompts.
"""

from array import array
from collections.abc import Mapping
from itertools import compress, count, islice
from operator import attrgetter, ne
from typing import Final, TypeAlias

from msgspec import Struct

from turnmeter.model.thread import Attempt, Block, Call, Record
from turnmeter.providers.blocks import call_key
from turnmeter.providers.exchange import Exchange

FORMAT: Final = 2  # format 1 has the same lines, but any argument of a tool may stand in it as a target

_REMEMBERED_PROMPTS: Final = 512
_identity: Final = attrgetter("kind", "fingerprint", "tool_call_id", "traits", "image")


class _Line(Struct, tag_field="turnmeter", tag=str.lower, omit_defaults=True, gc=False):
    pass


class Header(_Line, tag="recording"):
    """The first line."""

    format: int
    id: str
    agent: str
    project: str = ""


class Tried(_Line):
    """An attempt as it stands. The last such line wins."""

    attempt: Attempt
    started: float


class Fee(_Line):
    """What a paid tool charged."""

    attempt: str
    call: Call


class Sent(_Line):
    """Written before the request leaves. If no answer follows, its cost is unknown."""

    number: int
    call: Call
    attempt: str = ""
    retry_group: str = ""


class Run(Record):
    """`length` blocks from `start` in the prompt of answer `base`, and then some new ones."""

    base: int = 0
    start: int = 0
    length: int = 0
    new: list[Block] = []


class Answered(_Line):
    """A request and its answer. It replaces the `Sent` line with the same number."""

    number: int
    exchange: Exchange  # without its prompt
    prompt: list[Run] = []
    attempt: str = ""
    retry_group: str = ""
    subagent: str = ""  # the name of the `turnmeter.subagent` that made the call


Line: TypeAlias = Header | Tried | Fee | Sent | Answered


def request_key(line: Answered, place: int = 0) -> int:
    """A key made from the line alone, equal before and after the answer. Its parts have places above 0."""
    return call_key(f"{line.retry_group} {line.number} {line.exchange.calls[-1].start}", place)


class Packer:
    """Writes a prompt as runs copied from recent ones, whichever conversations they belong to."""

    def __init__(self) -> None:
        self._prompts: dict[int, array[int]] = {}
        self._latest_with: dict[int, int] = {}  # for each block, the last prompt that held it

    def pack(self, number: int, blocks: list[Block]) -> list[Run]:
        keys = list(map(hash, map(_identity, blocks)))
        runs: list[Run] = []
        at = 0
        while at < len(keys):
            base = self._latest_with.get(keys[at], 0)
            if earlier := self._prompts.get(base):
                start = earlier.index(keys[at])
                differences = compress(count(), map(ne, earlier[start:], islice(keys, at, None)))
                runs.append(Run(base, start, next(differences, min(len(earlier) - start, len(keys) - at))))
                at += runs[-1].length
            else:
                runs = runs or [Run()]
                runs[-1].new.append(blocks[at])
                at += 1
        self._remember(number, keys)
        return runs

    def _remember(self, number: int, keys: list[int]) -> None:
        self._prompts[number] = array("q", keys)
        self._latest_with.update(dict.fromkeys(keys, number))
        if len(self._prompts) > 2 * _REMEMBERED_PROMPTS:
            self._prompts = dict(islice(self._prompts.items(), _REMEMBERED_PROMPTS, None))
            self._latest_with = {key: at for key, at in self._latest_with.items() if at in self._prompts}


def unpacked(runs: list[Run], prompts: Mapping[int, list[Block]]) -> list[Block]:
    """Raises KeyError if a prompt that it copies from is unknown."""
    blocks: list[Block] = []
    for run in runs:
        if run.length:
            blocks += prompts[run.base][run.start : run.start + run.length]
        blocks += run.new
    return blocks
