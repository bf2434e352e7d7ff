"""How much of what is set aside the model needs again. `bench/cuts.py` measures the rates."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Final, Literal, NamedTuple, Protocol, TypeAlias

from msgspec import Struct

from turnmeter.engine.replay.script import Step
from turnmeter.model.thread import Block, Kind, Trait
from turnmeter.policy.decision import Edit, Item
from turnmeter.policy.trimming import is_folded

Cut: TypeAlias = Literal["trimmed", "shortened", "limited"]


_SMALL_ITEM: Final = 200  # tokens: a pointer, or what was too small to become one
FIRST_FETCH_ID: Final = 10**9  # beyond the ids of a thread's own blocks


class FetchRate(NamedTuple):
    tokens: float  # that come back, for each one that was removed
    calls: float  # extra ones, for each item that was cut
    pace: float  # of what is still to be fetched, the share that each step fetches


FETCH_RATES: Final = {
    "trimmed files": FetchRate(0.61, 0.126, 0.04),
    "trimmed thinking": FetchRate(0.05, 0.009, 0.09),
    "trimmed others": FetchRate(0.41, 0.087, 0.03),
    "folded": FetchRate(0.04, 0.022, 0.02),
    "shortened": FetchRate(0.46, 0.259, 0.5),
    "limited": FetchRate(0.27, 0.151, 0.06),
}


def rate_name(edit: Edit, cut: Cut) -> str:
    block = edit.item.block
    if cut != "trimmed":
        return cut
    if is_folded(edit) and edit.item.tokens <= _SMALL_ITEM:
        return "folded"
    if block.kind is Kind.THINKING:
        return "trimmed thinking"
    return "trimmed files" if block.traits & (Trait.READS | Trait.EDITS) else "trimmed others"


class Fetcher(Protocol):
    """Says when the model fetches text back."""

    def set_aside(self, edits: Sequence[Edit], cut: Cut) -> None: ...

    def fetch_before(self, step: Step) -> Sequence[Item]:
        """The results that one extra call brings before this step can be answered."""


class _Coming(Struct, gc=False):
    """What is still to be fetched at one rate."""

    pace: float
    tokens: float = 0
    calls: float = 0


class TypicalFetcher:
    """Fetches at the measured rates. Fractions of a call add up until they round to one."""

    def __init__(self, factor: float) -> None:
        self._factor = factor
        self._coming: dict[str, _Coming] = {}  # by the rate's name
        self._tokens_due = 0.0
        self._calls_due = 0.0
        self._ids = count(FIRST_FETCH_ID)

    def set_aside(self, edits: Sequence[Edit], cut: Cut) -> None:
        if not self._factor:
            return
        sizes = defaultdict[str, list[int]](list)
        for edit in edits:
            sizes[rate_name(edit, cut)].append(edit.item.tokens - edit.tokens)
        for name, removed in sizes.items():
            rate = FETCH_RATES[name]
            coming = self._coming.setdefault(name, _Coming(rate.pace))
            coming.tokens += min(1, self._factor * rate.tokens) * sum(removed)
            coming.calls += self._factor * rate.calls * len(removed)

    def fetch_before(self, step: Step) -> Sequence[Item]:
        for coming in self._coming.values():
            pace = coming.pace
            self._tokens_due += pace * coming.tokens
            self._calls_due += pace * coming.calls
            coming.tokens *= 1 - pace
            coming.calls *= 1 - pace
        if self._calls_due < 0.5:
            return ()
        fetched = round(self._tokens_due)
        self._tokens_due = 0
        self._calls_due -= 1
        number = next(self._ids)
        enters = step.entering[-1].block.enters if step.entering else 0
        block = Block(Kind.TOOL_RESULT, enters, traits=Trait.READS, tool_call_id=str(number))
        return (Item(number, block, fetched),)
