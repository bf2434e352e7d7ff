"""Token sums over calls that share their day and their rates. A tally is stored by position."""

from turnmeter.model.cost import Money
from turnmeter.model.thread import Meter, Record, Setup


class Tally(Record):
    time: float | None  # of its first call
    setup: Setup
    smallest: int  # prompt
    largest: int = 0
    peak: int = 0  # the largest prompt that was a thread's context
    calls: int = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    long_write: int = 0
    reasoning: int | None = None
    prompts: int = 0
    failed: int = 0
    output_at_least: int = 0  # calls
    no_usage: int = 0  # calls
    cache_unknown: int = 0  # tokens
    lifetime_unknown: int = 0  # tokens
    meters: dict[Meter, int] | None = None
    recorded_cost: Money | None = None  # what the source states; calls that state none have their own tally
