"""How much of what is set aside the model needs again. `bench/cuts.py` measures the rates."""

from collections.abc import Sequence
from typing import Final, Literal, NamedTuple, Protocol, TypeAlias

from turnmeter.engine.replay.script import Step
from turnmeter.policy.decision import Edit

Cut: TypeAlias = Literal["trimmed", "shortened", "limited"]


class FetchRate(NamedTuple):
    tokens: float  # that come back, for each one in the items that were cut
    calls: float  # extra ones, for each item that was cut
    pace: float  # of what is still to be fetched, the share that each step fetches


FETCH_RATES: Final[dict[Cut, FetchRate]] = {
    "trimmed": FetchRate(0.25, 0.05, 0.05),
    "shortened": FetchRate(0.25, 0.25, 0.3),
    "limited": FetchRate(0.25, 0.25, 0.3),
}


class Fetcher(Protocol):
    """Says when the model fetches text back."""

    def set_aside(self, edits: Sequence[Edit], cut: Cut) -> None: ...

    def fetch_before(self, step: Step) -> Sequence[int]:
        """The sizes of the results that one extra call brings before this step can be answered."""


class TypicalFetcher:
    """Fetches at the measured rates. Fractions of a call add up until they round to one."""

    def __init__(self, factor: float) -> None:
        self._factor = factor
        self._coming: dict[Cut, tuple[float, float]] = {}  # tokens and calls
        self._tokens_due = 0.0
        self._calls_due = 0.0

    def set_aside(self, edits: Sequence[Edit], cut: Cut) -> None:
        rate = FETCH_RATES[cut]
        tokens, calls = self._coming.get(cut, (0, 0))
        self._coming[cut] = (
            tokens + self._factor * rate.tokens * sum([edit.item.tokens for edit in edits]),
            calls + self._factor * rate.calls * len(edits),
        )

    def fetch_before(self, step: Step) -> Sequence[int]:
        for cut, (tokens, calls) in self._coming.items():
            pace = FETCH_RATES[cut].pace
            self._tokens_due += pace * tokens
            self._calls_due += pace * calls
            self._coming[cut] = (1 - pace) * tokens, (1 - pace) * calls
        if self._calls_due < 0.5:
            return ()
        fetched = round(self._tokens_due)
        self._tokens_due = 0
        self._calls_due -= 1
        return (fetched,)
