"""The direct saving: what each call would have cost with the removed tokens still in it, less what it did."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from turnmeter.clients.plugin.records import Action, Event
from turnmeter.engine.cache.compactions import CompactionStats
from turnmeter.model.cost import Money
from turnmeter.model.thread import Call
from turnmeter.rules.prices.lookup import Prices
from turnmeter.rules.prices.rates import Rates

_MOST: Final = 0.9  # of the previous prompt: less read is a cache miss, and less sent is a compaction


def direct_saving(calls: Sequence[Call], events: Iterable[Event], prices: Prices) -> Money:
    """Of one thread. Each rewrite is charged, and so is each call that asked for a fetch."""
    untouched = _Untouched()
    saving = extra_cost = 0
    for call, since_last in _with_events([call for call in calls if call.is_step], events):
        if any(event.action is Action.FETCHED for event in since_last):
            saving -= extra_cost
        rates = prices.of(call)
        other = untouched.version_of(call, since_last, rates.window)
        saving += prices.of(other).cost(other) - rates.cost(call)
        saving += untouched.summary_cost(rates)
        # Without this call, the next would still write what it wrote, but it would be read once less.
        extra_cost = other.prompt * rates.cache_read + call.output * rates.output
    return saving


def _with_events(calls: Sequence[Call], events: Iterable[Event]) -> Iterator[tuple[Call, list[Event]]]:
    waiting = deque(sorted(events, key=lambda event: event.time))
    for call in calls:
        since_last = []
        while waiting and waiting[0].time <= (call.time or 0):
            since_last.append(waiting.popleft())
        yield call, since_last


class _Untouched:
    """The same thread as it would have run without the plugin, call by call."""

    def __init__(self) -> None:
        self._deferred = 0  # tokens of tool definitions, which stand before the history
        self._removed = 0  # tokens of the history
        self._compacts_at = 0
        self._floor = 0
        self._previous_prompt = 0
        self._summarised = 0  # the size of the context, if it was summarised before the latest call

    def version_of(self, call: Call, events: list[Event], window: int) -> Call:
        self._floor = self._floor or call.prompt
        self._summarised = 0
        trims = [event for event in events if event.action is Action.TRIMMED]
        if not trims and call.prompt < _MOST * self._previous_prompt:
            self._removed = 0  # the client summarised or rewound, as it would have anyway
        read = call.cache_read
        if trims and not trims[0].was_cold:
            read = self._previous_prompt + self._removed
        elif self._previous_prompt and read >= _MOST * self._previous_prompt:
            read += self._removed
        self._note(events, call.prompt)
        if call.prompt + self._removed > (self._compacts_at or window or float("inf")):
            read = self._compact(call)
        self._previous_prompt = call.prompt
        cached = call.prompt - call.input + self._removed + self._deferred
        read = min(cached, read + self._deferred) if read else 0
        written = cached - read
        return replace(
            call, cache_read=read, cache_write=written, long_write=written if call.long_write else 0
        )

    def summary_cost(self, rates: Rates) -> Money:
        """Of the summary that came before the latest call, if one did."""
        if not self._summarised:
            return 0
        return self._summarised * rates.cache_read + CompactionStats().summary * rates.output

    def _note(self, events: list[Event], prompt: int) -> None:
        for event in events:
            if event.action is Action.DEFERRED:
                self._deferred += event.tokens
            elif event.action is Action.TRIMMED:  # the next prompt measures what the record only estimates
                self._removed += event.size_before - prompt
            else:
                self._removed += -event.tokens if event.action is Action.FETCHED else event.tokens
            self._compacts_at = event.compacts_at or self._compacts_at

    def _compact(self, call: Call) -> int:
        """Without the plugin the client would have summarised here, which leaves less than a trim does."""
        typical = CompactionStats()
        self._summarised = call.prompt + self._removed
        self._removed = self._floor + typical.kept + typical.reread_tokens - call.prompt
        return self._floor
