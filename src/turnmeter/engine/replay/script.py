"""A thread as work to be done again: what each step added to the context, whatever it was billed."""

from typing import Final, NamedTuple

from msgspec import Struct

from turnmeter.model.cost import Money
from turnmeter.model.thread import Setup
from turnmeter.policy.decision import Item
from turnmeter.rules.caching.table import CacheRules
from turnmeter.rules.prices.rates import Rates


class Pricing(Struct, gc=False):
    """What a call's price depends on."""

    setup: Setup
    rates: Rates
    rated_size: int  # the prompt size for which `rates` were looked up
    is_billed: bool = True  # otherwise it is outside the selection, and only shapes the context
    is_dated: bool = True


class Caching(Struct, gc=False):
    """How the client had a call cached."""

    rules: CacheRules
    lifetime: int
    mode: str = "all"  # or prefix, none or unknown
    tail: int = 0  # tokens after the last marker


class Evidence(Struct, gc=False):
    """What the provider's counts showed of the cache, which the cache model could not have known."""

    is_shown: bool = True  # the call ran with a cache, so its counts tell what could be read
    previous_size: int = 0  # of the prompt before, as it ran
    read: int = 0
    read_at_most: int | None = None  # the client changed its prompt there
    read_short_by: int = 0
    warm: int = 0  # read although this thread's own entry could not be
    expired: bool = False
    changed: str = ""  # the first part that differed: model, settings, tools, system or messages


class Resize(NamedTuple):
    """An item that the client, or a new tokenizer, made smaller or larger."""

    id: int
    before: int
    after: int


class Step(Struct, gc=False):
    """One call, and what happened to the context before it."""

    time: float
    pricing: Pricing
    caching: Caching
    evidence: Evidence
    growth: int  # negative when the client shortened the context
    output: int
    entering: tuple[Item, ...] = ()
    dropped: tuple[Item, ...] = ()  # by the client
    resized: tuple[Resize, ...] = ()
    compaction: str = ""  # the client compacted before this call: "manual" or "auto"
    new_prompt: bool = False
    is_summed: bool = False  # its prompt adds up several passes, and is larger than the context
    detour: "tuple[Step, ...]" = ()  # a subagent's steps, before this one
    fee: Money = 0

    @property
    def date(self) -> float | None:
        """The time for dated prices and rules."""
        return self.time if self.pricing.is_dated else None


class Neighbours(NamedTuple):
    """Seconds before a thread's start since another sent its prefix; None if none is known to have."""

    same: float | None = None  # proven by the requests
    but_for_a_clock: float | None = None
    alike: float | None = None  # the same agent, project and model, whose prefix a log does not show


ALONE: Final = Neighbours()


class Script(Struct):
    steps: list[Step]
    prefix: int  # the tools and system prompt
    floor: int  # the smallest context that a fresh start has
    is_main: bool = True
    neighbours: Neighbours = ALONE
    unmarked_prefix: int = 0  # the end of the prefix that the counts show to be lost with the history
    called_tools: frozenset[str] = frozenset()
